"""Regression, several labels for a node, the refusals without a task, and the evidence."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from own_examples import EDGES, IDS, LABELS, planted
from sklearn import metrics

from fastppr import own
from fastppr.own import evidence
from fastppr.own.scores import of_tags

NODES, KNOWN = 1500, 900
EDGE_LIST, GROUPS, VALUES = planted(NODES, alike=0.9, signal=0)
# Far from 0 and 1, so that float32 or a forgotten unit would show.
NUMBERS = 1e9 + 50 * (2 * GROUPS + VALUES[:, 0] + np.random.default_rng(1).normal(size=NODES) / 2)
MARKS = np.column_stack([np.eye(3, dtype=bool)[GROUPS], VALUES[:, 0] > 0.5])
ROWS = pd.DataFrame(np.argwhere(MARKS[:KNOWN]), columns=["node", "label"])
RING = [(node, (node + 1) % 60) for node in range(60)]


@pytest.fixture(scope="module")
def numbers():
    return own.train(EDGE_LIST, dict(enumerate(NUMBERS[:KNOWN])), VALUES, task="regression")


@pytest.fixture(scope="module")
def tags():
    return own.train(EDGE_LIST, ROWS, VALUES, task="multilabel")


def covered(frame, rows):
    return np.mean(((frame.low <= NUMBERS) & (frame.high >= NUMBERS))[rows])


def test_numbers_come_from_the_graph_and_the_features_with_a_true_interval(numbers):
    frame, scores = numbers.predictions.to_pandas(), numbers.held_out
    assert frame.columns.tolist() == ["node", "value", "low", "high", "held_out", "tested"]
    assert frame.value[:KNOWN].tolist() == NUMBERS[:KNOWN].tolist()
    assert metrics.r2_score(NUMBERS[KNOWN:], frame.value[KNOWN:]) > 0.8
    assert 0.87 < covered(frame, slice(KNOWN, None)) < 0.94
    pair = NUMBERS[frame.held_out], frame.tested.dropna()
    assert scores.r2 == pytest.approx(metrics.r2_score(*pair))
    assert scores.mean_absolute_error == pytest.approx(metrics.mean_absolute_error(*pair))
    assert scores.coverage == covered(frame, frame.held_out)


@pytest.mark.parametrize("count", [0, 5, 100])
def test_with_fewer_values_the_interval_widens(numbers, count):
    labels = dict(enumerate(NUMBERS[:count])) or None
    found = own.predict(numbers.model, EDGE_LIST, VALUES, labels=labels, new_ids=True)
    assert 0.85 < covered(found, slice(KNOWN, None)) < 0.96


def test_tags_come_from_the_graph_and_the_features(tags):
    frame = tags.predictions.to_pandas(probabilities=True)
    assert frame.columns.tolist()[:5] == ["node", "label", "held_out", "tested", "probability_0"]
    right = [
        list(row) == np.flatnonzero(marks).tolist()
        for row, marks in zip(frame.label, MARKS, strict=True)
    ]
    assert all(right[:KNOWN])
    assert np.mean(right[KNOWN:]) > 0.85
    assert tags.held_out.micro_f1 > 0.9


def test_the_scores_of_tags_are_those_of_scikit_learn():
    chances = np.array([[0.9, 0.8, 0.1], [0.2, 0.3, 0.4], [0.6, 0.1, 0.2]])
    truth, chosen = (
        np.array([[1, 0, 0], [0, 1, 1], [1, 0, 0]], bool),
        [[1, 1, 0], [0, 0, 1], [1, 0, 0]],
    )
    found = of_tags(chances, truth, "abc")
    for kind in ("micro", "macro"):
        expected = metrics.f1_score(truth, chosen, average=kind)
        assert getattr(found, f"{kind}_f1") == pytest.approx(expected)
    assert (found.ranked_micro_f1, found.by_class["c"]["recall"]) == (1, 1)


@pytest.mark.parametrize("name", ["numbers", "tags"])
def test_a_saved_model_predicts_the_same(name, request, tmp_path):
    result = request.getfixturevalue(name)
    result.model.save(tmp_path / "model")
    again = own.predict(tmp_path / "model", EDGE_LIST, VALUES).to_pandas(name == "tags")
    before = result.predictions.to_pandas(name == "tags")
    pd.testing.assert_frame_equal(again[~before.held_out], before[again.columns][~before.held_out])


def test_todays_tags_may_be_only_some_of_the_models(tags):
    found = own.predict(tags.model, EDGE_LIST, VALUES, labels={0: [3], 1: [1, 3]})
    assert found.label[:2].tolist() == [["3"], ["1", "3"]]


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_held_out_targets_change_no_prediction_that_is_scored(task):
    def train(targets):
        return own.train(EDGE_LIST[:600] % 200, targets, task=task).predictions

    targets = (NUMBERS if task == "regression" else MARKS)[:200].copy()
    honest = train(targets)
    targets[honest.held_out] = 0 if task == "regression" else True
    assert (
        honest.tested[honest.held_out].tolist() == train(targets).tested[honest.held_out].tolist()
    )


@pytest.mark.parametrize(
    "labels",
    [
        [(0, "a"), (0, "b"), (0, "a"), (1, "b"), (2, "a"), (3, None)],
        {0: ["a", "b"], 1: ["b"], 2: {"a"}, 3: []},
        {0: "a|b", 1: "b", 2: "a", 3: ""},
        {0: "a, b", 1: "b", 2: "a"},
        {0: "['a', 'b']", 1: "['b']", 2: "['a']", 3: "[]"},
    ],
)
def test_every_form_of_list_reads_alike(labels):
    graph = own.load(RING, labels, task="multilabel")
    assert (graph.class_names.tolist(), graph.labels[:4].tolist()) == (["a", "b"], [0, 1, 2, -1])
    assert graph.targets.tolist() == [[True, True], [False, True], [True, False]]
    with pytest.raises(ValueError, match="task='multilabel'"):
        own.load(RING, labels)


def test_a_comma_inside_a_name_and_numbered_classes_are_no_other_task():
    places = {0: "Oslo, Norway", 1: "Bergen, Norway", 2: "Rome"}
    for task in (None, "multilabel"):
        assert len(own.load(RING, places, task=task).class_names) == 3
    assert len(own.load(RING, np.arange(60) % 30).class_names) == 30


@pytest.mark.parametrize("values", [np.arange(60) % 30 + 18, np.arange(60) % 15 / 7])
def test_measurements_stop_a_run_without_a_task(values):
    with pytest.raises(ValueError, match=r"measurements.*task='regression'.*'classification'"):
        own.load(RING, values)
    assert own.load(RING, values, task="classification").num_classes == len(set(values))


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ({0: 1.5, 1: "tall"}, {}, "'tall'.*is not a number"),
        ({0: 1.5, 1: np.inf}, {}, "too large"),
        ([(0, 1.5), (0, 2.5)], {}, "contradicts"),
        ({0: 1.5, 1: 2.5}, {}, "needs 20 known values, got 2"),
        (np.arange(60.0), {"model": "gcn", "features": VALUES[:60]}, "gcn only classifies"),
        (NUMBERS[:60], {"features": np.log(NUMBERS[:60, None] - 1e9 + 500)}, "can be read off"),
        (MARKS[:60], {"features": MARKS[:60, 3:], "task": "multilabel"}, "can be read off"),
        (MARKS[:60] * 2, {"task": "multilabel"}, "a matrix of 0 and 1"),
        (LABELS, {"task": "ranking"}, "task= takes classification"),
    ],
)
def test_bad_targets_are_refused(labels, keywords, message):
    with pytest.raises(ValueError, match=message):
        own.train(RING, labels, **{"task": "regression"} | keywords)


def test_minus_one_is_a_value_and_markers_are_unknown():
    graph = own.load(
        RING, {0: "-1", 1: "NA", 2: "1,200.5", 3: "-99"}, task="regression", unlabelled=["-99"]
    )
    assert (graph.labels[:4].tolist(), graph.targets.tolist()) == ([0, -1, 1, -1], [[-1], [1200.5]])


def test_the_commands_write_each_task(cli):
    train = "train --edges e.csv --labels l.csv --save m --predictions a.csv -K 9 --task"
    Path("l.csv").write_text("node,y\n" + "".join(f"{n},{int(n) % 3 - 1}e-7\n" for n in IDS[:75]))
    assert "R² 1.000 on 15 held-out values" in cli(f"{train} regression")[1]
    assert "mean of 2 runs: R² 1.000" in cli(f"{train} regression --runs 2")[1]
    assert cli("predict m --edges e.csv --predictions b.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("b.csv").value, [-1e-7, 0, 1e-7] * 50, atol=2e-9)
    Path("l.csv").write_text("node,y\n" + "".join(f"{n},=all|{int(n) % 3}\n" for n in IDS[:75]))
    assert "--task multilabel" in cli(train.removesuffix("--task"))[2]
    report = json.loads(cli(f"{train} multilabel --json --probabilities")[1])
    assert (report["task"], report["held_out"]["micro_f1"]) == ("multilabel", 1)
    written = pd.read_csv("a.csv")
    assert written.label.tolist() == ["0|=all", "1|=all", "2|=all"] * 50
    assert written.probability_1[76] > 0.9


@pytest.mark.parametrize("exact", [True, False])
def test_the_evidence_is_networkx_pagerank_against_the_edges(exact, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_EXACT_WORK", 1e10 * exact)
    edges = [*map(tuple, np.unique(EDGE_LIST[:180] % 60, axis=0).tolist()), (70, 71)]
    labels = dict(enumerate(GROUPS[:30].tolist()))
    result = own.train(edges, labels, directed=True, K=5, explain=2)
    assert "does not explain the whole model" in result.predictions.notes[-1]
    frame = result.predictions.to_pandas().set_index("node")
    again = own.predict(result.model, edges, explain=2).to_pandas().set_index("node")
    pd.testing.assert_frame_equal(again.filter(like="evidence"), frame.filter(like="evidence"))
    for node in (3, 40, 55):
        ranks = nx.pagerank(
            nx.DiGraph(edges).reverse(), personalization={node: 1}, tol=1e-10, max_iter=500
        )
        for rank, other in enumerate(sorted(labels.keys() - {node}, key=ranks.get)[:-3:-1], 1):
            found = frame.loc[node].filter(like=f"evidence_{rank}").tolist()
            assert found == [other, labels[other], pytest.approx(ranks[other], abs=1e-3)]
    assert frame.loc[71, ["evidence_1_node", "evidence_1_label"]].isna().all()


def test_the_evidence_never_shows_a_test_label_and_is_written_as_text(cli):
    parts = ["train"] * 45 + ["test"] * 30
    pd.DataFrame({"node": IDS[:75], "label": LABELS.values(), "part": parts}).to_csv("l.csv")
    cli("train --edges e.csv --labels l.csv --split-column part -K 5 --explain 1 --predictions a")
    written = pd.read_csv("a", dtype=str, na_filter=False)
    assert set(written.evidence_1_node) <= set(IDS[:45])
    assert written.evidence_1_label.equals(written.label)
    with pytest.raises(ValueError, match="explain= must be from 0 to 100"):
        own.train(EDGES, LABELS, explain=101)
