"""The trees and the deep network: what they learn, when they are tried, and how they are stored."""

import numpy as np
import pytest
import torch
from own_examples import accuracy, first, many_words, planted
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

from fastppr import own
from fastppr.own.learn import descent, trees
from fastppr.own.learn.tasks import Task


@pytest.mark.parametrize(
    ("grow", "learner", "classes"),
    [
        (trees.forest, ensemble.ExtraTreesRegressor, [0, 1, 2, 3]),
        (trees.boosted, ensemble.HistGradientBoostingClassifier, [0, 1, 3]),
        (trees.boosted, ensemble.HistGradientBoostingClassifier, [0, 2]),
    ],
)
def test_the_arrays_give_what_scikit_learn_does(grow, learner, classes, monkeypatch):
    grown, fit = [], learner.fit
    monkeypatch.setattr(learner, "fit", lambda *given: grown.append(fit(*given)) or grown[0])
    monkeypatch.setattr(trees, "PAIRS", 3000)
    table = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32).round(1)
    labels = np.array(classes)[table[:200, : len(classes)].argmax(1)]
    found = trees.result(grow(table[:200], labels, Task(list("abcd"))), table)
    if grow is trees.forest:
        np.testing.assert_allclose(found, grown[0].predict(table), atol=1e-5)
    else:
        chances = torch.tensor(found[:, classes]).softmax(1)
        np.testing.assert_allclose(chances, grown[0].predict_proba(table), atol=1e-5)


def test_trees_find_a_rule_of_thresholds_and_keep_it_when_saved(tmp_path):
    edges, _, values = planted(1500, signal=0)
    truth = (np.sin(5 * values[:, 0]) > 0).astype(int)
    result = own.train(edges, first(truth, 1300), values)
    assert "trees" in max(result.compared, key=lambda candidate: candidate.share).name
    assert "no promise" in result.compared[-1].remark
    assert accuracy(result.predictions, truth, slice(1300, None)) > 0.95
    result.model.save(tmp_path / "model")
    again = own.predict(tmp_path / "model", edges, values).probabilities
    np.testing.assert_array_equal(again[1300:], result.predictions.probabilities[1300:])


def test_no_time_goes_into_trees_where_words_do_well():
    compared = own.fit(many_words()[0]).compared
    assert {c.remark for c in compared if "trees" in c.name} == {
        "not tried, as it showed no promise"
    }


def test_a_rare_class_is_ranked_well_though_no_candidate_is_more_accurate(cli):
    edges, _, values = planted(3000, signal=0)
    truth = np.random.default_rng(1).random(3000) < 0.1 * (values[:, 0] > 1)
    result = own.train(edges, first(truth.astype(int), 2000), values)
    assert "on 1,600 validation labels" in "".join(result.predictions.notes)
    assert roc_auc_score(truth[2000:], result.predictions.probabilities[2000:, 1]) > 0.88
    assert (
        "'NA': precision 100.0%, recall 100.0% of 5" in cli("train --edges e.csv --labels l.csv")[1]
    )


def test_the_deep_network_sees_further_than_the_others(monkeypatch):
    """Along chains, a node's class is the sign of a feature three steps back."""
    monkeypatch.setattr(
        "fastppr.own.learn.search.shows_promise",
        lambda candidate, *_: "trees" not in candidate.name,
    )
    monkeypatch.setattr("fastppr.own.holdout.ENOUGH_TO_VALIDATE", 1)
    monkeypatch.setattr(descent, "DEEP_EPOCHS", 80)
    values = np.random.default_rng(0).choice([-1.0, 1.0], (1300, 1))
    truth, edges = np.roll(values[:, 0] > 0, 3).astype(int), [(n, n + 1) for n in range(1299)]
    result = own.train(edges, first(truth, 1100), values, directed=True)
    assert result.compared[-1].share > 0.8
    assert accuracy(result.predictions, truth, slice(1100, None)) > 0.9
