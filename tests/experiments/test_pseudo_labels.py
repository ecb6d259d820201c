import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from fastppr import data, training
from fastppr.cli import main
from fastppr.settings import MODELS, PSEUDO_LABELS, settings_for
from fastppr.training.pseudo_labels import ABSORPTION, absorption, enlarge, quotas

SETTINGS = settings_for("vanilla-gcn", stopping="none", max_epochs=60)


@pytest.fixture(scope="module")
def problem():
    return training.Problem(data.load("demo"))


@pytest.fixture(scope="module")
def split(problem):
    return data.paper_split(problem.dataset, per_class=5)


@pytest.fixture(scope="module")
def added(problem, split):
    """For each method, the new labels by node."""
    result = {}
    for method in PSEUDO_LABELS:
        larger, labels = enlarge(problem, SETTINGS, split, method)
        result[method] = {node: labels[node] for node in larger.train[len(split.train) :]}
    return result


def graph_of(pairs, n):
    return data.undirected(sp.csr_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(n, n)))


def test_absorption_matches_a_dense_solve_across_components_and_isolated_nodes():
    random = np.random.default_rng(0)
    adjacency = graph_of(random.integers(120, size=(110, 2)), 120)
    seeds = np.eye(3)[random.integers(3, size=120)] * (random.random((120, 1)) < 0.1)
    dense = adjacency.toarray().astype(np.float64)
    expected = np.linalg.solve(np.diag(dense.sum(1) + ABSORPTION) - dense, seeds)
    scores = absorption(adjacency, seeds)
    np.testing.assert_allclose(scores, expected, rtol=1e-8, atol=1e-12)
    # The ranking rests on differences some million times smaller than the scores.
    source, target = adjacency.nonzero()
    np.testing.assert_allclose(
        scores[source] - scores[target], expected[source] - expected[target], atol=1e-7
    )


def test_quotas_share_three_eta_by_the_real_labels():
    ring = graph_of([(i, (i + 1) % 40) for i in range(40)], 40)  # η = 40 / 2² = 10
    assert quotas(ring, np.array([1, 3, 0])).tolist() == [7, 22, 0]


def test_co_training_labels_the_near_ends_of_a_path_and_nothing_unreachable():
    adjacency = graph_of([(i, i + 1) for i in range(39)], 41)
    dataset = data.Dataset("path", adjacency, np.eye(41), np.arange(41) // 20 % 2)
    split = data.Split(np.array([0, 39]), np.array([], int), np.arange(1, 39))
    _, labels = enlarge(training.Problem(dataset), SETTINGS, split, "co-training")
    assert labels.tolist() == [0] * 17 + [-1] * 6 + [1] * 17 + [-1]


@pytest.mark.parametrize("method", PSEUDO_LABELS)
def test_new_labels_beat_chance_and_spare_the_known_nodes(problem, split, added, method):
    nodes, labels = map(np.array, zip(*added[method].items(), strict=True))
    assert not np.isin(nodes, [*split.train, *split.stopping]).any()
    assert np.mean(labels == problem.labels[nodes]) > 0.5  # chance is 0.2


def test_union_and_intersection_combine_the_two_selections(added):
    walks, model = added["co-training"].items(), added["self-training"].items()
    assert walks & model <= added["intersection"].items() <= model
    disputed = {node for node, label in walks if added["self-training"].get(node, label) != label}
    assert not disputed & added["union"].keys()
    assert {pair for pair in walks if pair[0] not in disputed} <= added["union"].items()
    assert added["union"].items() <= walks | model


def test_no_label_outside_the_split_is_read(problem, split):
    hidden = np.setdiff1d(np.arange(len(problem.labels)), [*split.train, *split.stopping])
    changed = problem.labels.copy()
    changed[hidden] = 0
    other = training.Problem(replace(problem.dataset, labels=changed))
    first, second = (enlarge(p, SETTINGS, split, "union")[1] for p in (problem, other))
    np.testing.assert_array_equal(first, second)


def test_unknown_method_and_edgeless_graph_are_refused(problem, split):
    with pytest.raises(ValueError, match="one of co-training"):
        enlarge(problem, SETTINGS, split, "guessing")
    with pytest.raises(ValueError, match="graph with edges"):
        quotas(sp.csr_array((4, 4)), np.array([1, 1]))


@pytest.mark.parametrize("model", MODELS)
def test_train_command_uses_them_with_any_model(model, monkeypatch, capsys):
    sizes, real = [], training.train_and_test

    def counted(problem, settings, split, seed, *, labels, on_epoch):
        sizes.append((len(split.train), np.sum(labels >= 0)))
        return real(problem, settings, split, seed, labels=labels)

    monkeypatch.setattr("fastppr.experiments.trials.train_and_test", counted)
    flags = f"--model {model} --label-rate 0.01 --epochs 3 --pseudo-labels union --json"
    assert main(["train", "demo", *flags.split()]) == 0
    assert json.loads(capsys.readouterr().out)["pseudo_labels"] == "union"
    ((nodes, labels),) = sizes
    assert nodes == labels > 100  # 25 are real
