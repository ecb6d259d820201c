"""Regression, several labels for a node, the refusals without a task, and the evidence."""

import json
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from own_examples import EDGES, IDS, LABELS, planted
from sklearn import metrics

from fastppr import own
from fastppr.data import Split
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


@pytest.mark.parametrize("given_split", [False, True])
@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
def test_test_labels_change_no_scored_prediction_of_any_candidate(task, given_split, monkeypatch):
    test = np.arange(160, 200)
    monkeypatch.setattr("fastppr.own.holdout.hold_out", lambda *_: test)
    monkeypatch.setattr("fastppr.own.learn.search.shows_promise", lambda *_: True)
    for name, value in {
        "holdout.ENOUGH_TO_VALIDATE": 1,
        "holdout.ENOUGH_RARE": 1,
        "learn.blend.NEGLIGIBLE": 0,
        "learn.descent.FIXED_EPOCHS": 4,
        "learn.portfolio.MOST_LABELS_TO_SOLVE": 99,
        "learn.portfolio.FEWEST_LABELS_TO_BOOST": 99,
        "learn.trust.MOST_THINNINGS": 2,
    }.items():
        monkeypatch.setattr(f"fastppr.own.{name}", value)

    def train(targets):
        graph = own.load(EDGE_LIST[:600] % 200, targets, VALUES[:200], task=task)
        split = Split(np.arange(120), np.arange(120, 160), test) if given_split else None
        return own.fit(replace(graph, split=split))

    targets = {"classification": GROUPS, "regression": NUMBERS, "multilabel": MARKS}[task][:200]
    changed = targets.copy()
    changed[test] = 1
    honest, misled = train(targets), train(changed)
    assert {"deep", "hops", "forest", "linear"} < {m.kind for m in honest.model.members}
    assert honest.held_out != misled.held_out
    for name in ("tested", "probabilities", "low", "high"):
        if (scored := getattr(honest.predictions, name)) is not None:
            assert scored[test].tolist() == getattr(misled.predictions, name)[test].tolist()


def test_a_heavy_tail_gives_no_negative_value_and_spoils_no_other():
    views = np.exp((NUMBERS - 1e9) / 30)
    found = own.train(EDGE_LIST, dict(enumerate(views[:300])), task="regression").predictions
    low, value, high, views = (
        column[300:] for column in (found.low, found.value, found.high, views)
    )
    assert low.min() >= 0
    assert 0.85 < np.mean((low <= views) & (views <= high)) < 0.96
    assert np.median(value[GROUPS[300:] == 0]) < 0.1 * np.median(value[GROUPS[300:] == 2])
    assert np.median(high[GROUPS[300:] == 0]) < np.median(views[GROUPS[300:] == 2])


def test_the_interval_covers_few_values_that_have_little_noise():
    groups = np.arange(150) % 3
    values = groups + np.random.default_rng(0).normal(size=150) / 1000
    labels = dict(zip(IDS[:30], values, strict=False))
    found = own.train(EDGES, labels, task="regression", K=9).predictions
    assert np.mean(((found.low <= values) & (values <= found.high))[30:]) > 0.8


def test_an_odd_node_gets_a_value_among_the_known_ones(numbers):
    odd = VALUES.copy()
    odd[-1, 0] = 1e9
    assert own.predict(numbers.model, EDGE_LIST, odd).value[-1] < NUMBERS[:KNOWN].max() + 1


def test_too_few_validation_values_for_an_interval_are_refused():
    graph = own.load(RING, np.arange(60.0), task="regression")
    with pytest.raises(ValueError, match="needs 10 validation values"):
        own.fit(replace(graph, split=Split(*np.split(np.arange(60), [47, 50]))))


def test_todays_values_in_another_unit_are_refused(numbers):
    with pytest.raises(ValueError, match="in the same unit"):
        own.predict(numbers.model, EDGE_LIST, VALUES, labels=dict(enumerate(NUMBERS[:50] / 365)))


@pytest.mark.parametrize("form", ["file", "frame"])
def test_a_column_for_each_tag_also_says_which_nodes_have_none(form, tmp_path):
    labels = tmp_path / "tags.csv"
    labels.write_text("node,old,big\n0,1,0\n1,0,0\n2,,\n3,1,1\n")
    if form == "frame":
        labels = pd.read_csv(labels, index_col="node").astype("boolean")
    graph = own.load(RING, labels, task="multilabel")
    assert graph.class_names.tolist() == ["big", "old"]
    assert graph.labels[:5].tolist() == [0, 1, -1, 2, -1]
    assert graph.targets.tolist() == [[False, True], [False, False], [True, True]]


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
