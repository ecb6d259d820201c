"""The default model is accurate and calibrated on graphs of several kinds, and leaks no label."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from own_examples import accuracy, by_node, first, many_words, planted

from fastppr import own
from fastppr.data import Split
from fastppr.models import small
from fastppr.own import holdout
from fastppr.own.learn import search
from fastppr.training.metrics import calibration_error


@pytest.fixture(scope="module")
def large():
    edges, truth, values = planted(9000, alike=0.5)
    return own.train(edges, first(truth, 6300), values), truth


def test_the_blend_is_no_worse_than_any_candidate(large):
    result, truth = large
    names = " ".join(candidate.name for candidate in result.compared)
    assert all(name in names for name in ("label propagation", "APPNP", "hops"))
    assert sum(candidate.share for candidate in result.compared) == pytest.approx(1)
    best = max(candidate.accuracy or 0 for candidate in result.compared)
    assert accuracy(result.predictions, truth, slice(6300, None)) > best - 0.01


def test_confidences_are_calibrated(large):
    result, truth = large
    probabilities = result.predictions.probabilities
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert 0.6 < result.predictions.confidence[6300:].mean() < 0.95
    assert calibration_error(probabilities[6300:], truth[6300:]) < 0.03


def test_the_marked_rows_give_the_reported_accuracy(large):
    result, truth = large
    marked = result.predictions.held_out
    assert marked.sum() == result.held_out.count == 1260
    assert (
        np.mean(result.predictions.tested[marked].astype(int) == truth[marked])
        == result.held_out.accuracy
        < 1
    )
    assert accuracy(result.predictions, truth, slice(6300)) == 1


def test_neighbours_that_differ_need_no_features():
    edges, truth, _ = planted(1500, alike=1, step=1)
    labels, rest = first(truth, 1200), slice(1200, None)
    assert accuracy(own.train(edges, labels).predictions, truth, rest) > 0.9
    assert accuracy(own.train(edges, labels, K=1).predictions, truth, rest) < 0.2


def test_useless_features_do_no_harm():
    edges, truth, noise = planted(1500, signal=0)
    labels, rest = first(truth, 150), slice(150, None)
    spread = accuracy(own.train(edges, labels, model="label-propagation").predictions, truth, rest)
    assert accuracy(own.train(edges, labels, noise).predictions, truth, rest) > spread - 0.01 > 0.8


@pytest.mark.parametrize("settings", [{}, {"model": "appnp", "max_epochs": 100}])
def test_small_classes_survive_a_large_vocabulary(settings):
    graph, _ = many_words()
    assert own.fit(graph, **settings).held_out.balanced_accuracy > 0.95


@pytest.mark.parametrize("settings", [{}, {"K": 2}, {"directed": True}])
def test_labels_reach_every_node_however_far(settings):
    edges = [(node, node + 1) for node in range(999)] + [(n, n + 1) for n in range(2000, 2005)]
    labels = dict.fromkeys(range(5), "left") | dict.fromkeys(range(2000, 2006), "commoner")
    found = by_node(own.train(edges, labels, **settings).predictions)
    assert {found[str(node)] for node in range(1000)} == {"left"}


def test_a_far_node_takes_the_nearer_label():
    labels = dict.fromkeys(range(5), "left") | dict.fromkeys(range(394, 400), "right")
    found = by_node(own.train([(node, node + 1) for node in range(399)], labels).predictions)
    assert [found[str(node)] for node in (60, 190, 210, 340)] == ["left", "left", "right", "right"]


@pytest.mark.parametrize("nodes", [600, 1500])
def test_shuffled_labels_are_predicted_by_chance(nodes):
    """In pairs, two hops lead straight back, so a node that saw its own label would score 100%."""
    rng = np.random.default_rng(0)
    labels, values = rng.permutation(nodes) % 2, rng.normal(size=(nodes, 10))
    result = own.train(np.arange(nodes).reshape(-1, 2), labels, values)
    assert max(candidate.accuracy or 0 for candidate in result.compared) < 0.58
    assert result.held_out.accuracy < 0.62
    assert result.predictions.probabilities[result.predictions.held_out].max(1).mean() < 0.62


def test_no_node_is_trained_or_stopped_on_while_its_label_is_shown(monkeypatch):
    overlaps, forward = [], small.Hops.forward

    def watched(self, x, means, log_degree, shown, classes, rows=None):
        if rows is not None:
            overlaps.append(torch.isin(rows, shown).sum())
        return forward(self, x, means, log_degree, shown, classes, rows)

    monkeypatch.setattr(small.Hops, "forward", watched)
    own.train(*planted(1000)[:2])
    assert len(overlaps) > 50
    assert sum(overlaps) == 0


def shuffled(graph, nodes):
    labels = graph.labels.copy()
    labels[nodes] = np.random.default_rng(0).permutation(labels[nodes])
    return replace(graph, labels=labels)


@pytest.mark.parametrize("settings", [{}, {"K": 9}, {"model": "label-propagation"}])
def test_held_out_labels_change_no_prediction_that_is_scored(settings, monkeypatch):
    graph = own.load(*planted(300))
    settings = settings | {"max_epochs": 20} if "K" in settings else settings
    honest = own.fit(graph, **settings)
    test = np.flatnonzero(honest.predictions.held_out)
    monkeypatch.setattr(holdout, "hold_out", lambda *_: test)
    misled = own.fit(shuffled(graph, test), **settings)
    assert honest.held_out.accuracy > 0.7 > 0.5 > misled.held_out.accuracy
    assert misled.compared == honest.compared
    np.testing.assert_array_equal(
        misled.predictions.probabilities[test], honest.predictions.probabilities[test]
    )


@pytest.mark.parametrize("validation", [0, 50])
def test_the_test_labels_of_a_given_split_reach_no_node_and_no_model(validation):
    edges, truth, values = planted(300)
    split = Split(*np.split(np.arange(250), [150 - validation, 150]))
    graph = replace(own.load(edges, first(truth, 250), values), split=split)
    honest, misled = own.fit(graph), own.fit(shuffled(graph, split.test))
    assert honest.held_out.accuracy > 0.7 > 0.5 > misled.held_out.accuracy
    assert list(honest.model.labels) == [str(node) for node in split.train]
    np.testing.assert_array_equal(
        misled.predictions.probabilities, honest.predictions.probabilities
    )


def test_a_seed_repeats_its_result_and_leaves_torch_as_it_was():
    graph, state = own.load(*planted(200)[:2]), torch.get_rng_state()
    with torch.no_grad():
        one, same, other = (own.fit(graph, seed=seed).predictions for seed in (1, 1, 2))
    np.testing.assert_array_equal(one.probabilities, same.probabilities)
    assert (one.held_out != other.held_out).any()
    assert torch.equal(torch.get_rng_state(), state)


def test_the_time_limit_bounds_the_work(monkeypatch):
    """The clock here advances by a second for each epoch."""
    edges, truth, values = planted(1500)
    graph, epochs = own.load(edges, truth, values), itertools.count(1)
    clock = [0]
    monkeypatch.setattr(search.time, "monotonic", lambda: clock[0])
    result = own.fit(graph, time_limit=40, on_epoch=lambda: clock.__setitem__(0, next(epochs)))
    assert 20 < clock[0] <= 45
    assert result.held_out.accuracy > 0.9


def test_an_exact_solve_is_given_up_at_the_time_limit(monkeypatch):
    """The clock here advances by a second whenever it is read, and the solve needs 13 looks."""
    clock = itertools.count()
    monkeypatch.setattr(search.time, "monotonic", lambda: next(clock))
    result = own.train(*planted(800), time_limit=36)
    untried = [candidate.name for candidate in result.compared if candidate.accuracy is None]
    assert "linear on PageRank means" in untried
    assert result.held_out.accuracy > 0.9


def test_with_no_time_labels_are_still_propagated():
    result = own.train(*planted(300), time_limit=1e-9)
    assert result.held_out.accuracy > 0.8
    assert [c.remark for c in result.compared[1:]] == ["not tried in the time limit"] * 9


def test_torchs_default_type_does_not_matter():
    torch.set_default_dtype(torch.float64)
    try:
        assert own.train(*planted(100)).held_out.accuracy > 0.7
    finally:
        torch.set_default_dtype(torch.float32)


def test_every_candidate_learns_on_a_gpu(machine, monkeypatch):
    for name in ("get_rng_state", "set_rng_state"):  # The pretend GPU has no generator of its own.
        monkeypatch.setattr(torch.cuda, name, lambda *_: None)
    monkeypatch.setattr(holdout, "ENOUGH_TO_VALIDATE", 1)
    monkeypatch.setattr("fastppr.own.learn.descent.FEWEST_TO_STOP_BY", 1)
    monkeypatch.setattr("fastppr.own.learn.descent.MOST_EPOCHS", 8)
    result = own.train(*planted(100, signal=3), device="cuda")
    assert min(candidate.accuracy for candidate in result.compared[3:]) > 0.7


def test_a_progress_bar_names_the_candidate(capsys):
    own.train(*planted(60)[:2], progress=True)
    assert "hops kept apart" in capsys.readouterr().err


def test_lastfm_is_labelled_well(data_dir):
    folder = data_dir / "formats/lastfm"
    held_out = own.train(folder / "edges.csv", folder / "target.csv").held_out
    assert held_out.count == 1525
    assert held_out.accuracy > 0.86
