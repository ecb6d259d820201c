"""A saved model on later data: other edges, drifted features, other nodes, other labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from own_examples import EDGES, IDS, LABELS, TRUTH, accuracy, by_node, first, planted

from fastppr import own
from fastppr.training.metrics import calibration_error

NODES, KNOWN = 3000, 1500
EDGE_LIST, CLASSES, VALUES = planted(NODES, alike=0.7, signal=0.5)


@pytest.fixture(scope="module")
def model():
    return own.train(EDGE_LIST, first(CLASSES, KNOWN), VALUES, seed=2).model


def test_labels_outlast_a_drift_and_some_changed_edges(model):
    predictions = own.predict(
        model, EDGE_LIST[np.arange(3 * NODES) % 5 > 0], VALUES + np.eye(6)[5] * 2
    )
    assert "1,500 of the model's 1,500 labels are used" in predictions.notes
    assert accuracy(predictions, CLASSES, slice(KNOWN)) == 1
    assert accuracy(predictions, CLASSES, slice(KNOWN, None)) > 0.8


@pytest.mark.parametrize("changed", ["edges", "features"])
def test_the_same_ids_on_an_unrelated_graph_stop_the_run(model, changed):
    edges, _, values = planted(NODES, seed=1)
    graph = (edges, VALUES) if changed == "edges" else (EDGE_LIST, values)
    with pytest.raises(ValueError, match=f"unrelated.*their {changed}.*labels=.*new_ids=True"):
        own.predict(model, *graph)


def test_ids_of_which_a_quarter_were_reused_stop_the_run(model):
    ids = np.arange(NODES)
    ids[::4] = np.roll(ids[::4], 1)
    with pytest.raises(ValueError, match="many of their edges have changed"):
        own.predict(model, ids[EDGE_LIST], VALUES[np.argsort(ids)])


def test_one_shared_id_without_edges_is_no_evidence():
    model = own.train([(1, 2), (3, 4)], {1: "a", 4: "b", 9: "b"}).model
    with pytest.raises(ValueError, match="may be unrelated"):
        own.predict(model, [(9, 10), (10, 11)])


def test_a_list_of_one_class_is_not_taken_for_todays_labels(model):
    with pytest.raises(ValueError, match=r"labels are all '1', but 3.% were in training"):
        own.predict(model, EDGE_LIST, VALUES, labels=np.where(CLASSES == 1, 1, -1), unlabelled=[-1])


def test_todays_labels_leave_out_the_test_mask(model):
    import torch
    from torch_geometric.data import Data

    data = Data(torch.tensor(VALUES), torch.tensor(EDGE_LIST.T), y=torch.tensor(CLASSES))
    data.test_mask = torch.arange(NODES) >= KNOWN
    found, stored = own.predict(model, data, labels=data), own.predict(model, data)
    np.testing.assert_array_equal(found.probabilities, stored.probabilities)


@pytest.mark.parametrize("change", [{"town": "band_Rome"}, {"size": np.nan}])
def test_a_column_whose_values_are_all_new_or_lost_stops_the_run(change):
    folder = Path(__file__).parent / "version_2"
    graph = folder / "edges.csv", pd.read_csv(folder / "features.csv").assign(**change)
    with pytest.raises(ValueError, match=f"100% of the column '{min(change)}'.*as_typed=True"):
        own.predict(folder / "gcn.safetensors", *graph)
    assert len(own.predict(folder / "gcn.safetensors", *graph, as_typed=True).label) == 48


def test_booleans_are_the_same_labels_after_pandas_wrote_them(tmp_path):
    edges, labels = [(0, 1), (2, 3)], pd.Series({0: True, 3: False}, name="label")
    labels.rename_axis("node").to_csv(path := tmp_path / "labels.csv")
    for trained, today in ((labels, path), (path, labels)):
        found = own.predict(own.train(edges, trained).model, edges, labels=today).label
        assert [label.lower() for label in found] == ["true", "true", "false", "false"]


def test_without_features_a_tenth_of_the_labels_stays_calibrated():
    edges, truth, _ = planted(1500, alike=0.7)
    model, rng = own.train(edges, first(truth, 1000), K=20).model, np.random.default_rng(0)
    shown = [rng.choice(1000, 100, replace=False).tolist() for _ in range(10)]
    found = [own.predict(model, edges, labels={n: truth[n] for n in nodes}) for nodes in shown]
    chances = np.concatenate([each.probabilities[1000:] for each in found])
    assert calibration_error(chances, np.tile(truth[1000:], 10)) < 0.05


def test_without_features_the_edges_tell():
    with pytest.raises(ValueError, match="may be unrelated"):
        own.predict(own.train(EDGE_LIST, CLASSES, K=5).model, planted(NODES, seed=1)[0])


@pytest.mark.parametrize("count", [1, 3, 30, 100, 300, 2000])
def test_any_share_of_labels_does_no_harm_and_stays_calibrated(model, count):
    edges, truth, values = planted(NODES, alike=0.7, signal=0.5, seed=1)
    rest, alone = slice(count, None), own.predict(model, edges, values, new_ids=True)
    found = own.predict(model, edges, values, labels=dict(enumerate(truth[:count])))
    gain = accuracy(found, truth, rest) - accuracy(alone, truth, rest)
    assert gain > (0.05 if count == 2000 else -0.01)
    assert accuracy(found, truth, slice(count)) == 1
    for predictions in (alone, found):
        assert calibration_error(predictions.probabilities[rest], truth[rest]) < 0.05


def test_labels_in_another_component_change_nothing(model):
    edges, _, values = planted(500, seed=1)
    both = own.predict(model, np.vstack([EDGE_LIST, edges + NODES]), np.vstack([VALUES, values]))
    alone = own.predict(model, edges, values, new_ids=True)
    np.testing.assert_allclose(both.probabilities[NODES:], alone.probabilities, atol=1e-4)


def test_an_older_model_is_not_flooded_by_a_few_labels(model):
    older = replace(model, calibration=None, witnesses=None)
    with pytest.raises(ValueError, match="needs half of its 1,500 labels or none, but 3 are"):
        own.predict(older, EDGE_LIST, VALUES, labels=first(CLASSES, 3))


def test_todays_labels_replace_the_stored_ones(cli):
    cli("train --edges e.csv --labels l.csv --save m")
    Path("today.csv").write_text("node,label\n000,007\n001,NA\n002,NA\n")
    assert cli("predict m --edges e.csv --labels today.csv --predictions a.parquet")[0] == 0
    assert pd.read_parquet("a.parquet").label.tolist() == ["007", "NA", "NA"] * 50
    Path("today.csv").write_text("node,label\n000,fresh\n")
    for flags, message in (
        ("--labels today.csv --predictions a", "does not know the labels 'fresh'"),
        ("--labels today.csv --predictions today.csv", "replace the input"),
        ("--new-ids --predictions a", "--new-ids leaves none of them; pass --labels"),
    ):
        code, _, err = cli(f"predict m --edges e.csv {flags}")
        assert (code, message in err) == (2, True)


@pytest.mark.parametrize("settings", [{}, {"model": "label-propagation"}])
def test_a_node_that_no_label_reaches_gets_the_shares_of_the_classes(settings):
    edges = [(f"{side}{at}", f"{side}{at + 1}") for side in "ab" for at in range(30)]
    labels = {f"a{at}": "red" for at in range(15)} | {f"b{at}": "blue" for at in range(5)}
    frame = own.train([*edges, ("x", "y")], labels, **settings).predictions.to_pandas()
    assert 0.6 < frame.set_index("node").confidence["x"] < 0.76


def test_four_labels_of_noise_give_no_confidence():
    edges, _, values = planted(300, alike=0, signal=0)
    confidence = own.train(edges, first(np.arange(300) % 2, 4), values).predictions.confidence
    assert confidence[4:].mean() < 0.6


def test_runs_on_a_fixed_split_give_an_interval_over_its_labels(cli):
    rows = {"node": IDS, "label": np.arange(150) % 7 < 3, "part": ["train"] * 120 + ["test"] * 30}
    pd.DataFrame(rows).to_csv("l.csv", index=False)
    command = "train --edges e.csv --labels l.csv --split-column part --alpha 0.1 --runs 3"
    report = json.loads(cli(f"{command} --json")[1])
    low, high = report["label_interval"]
    assert [low, high] == pytest.approx(report["held_out"]["interval"])
    assert f"over one run's 30 labels {low:.1%} to {high:.1%}" in cli(command)[1]


def test_a_result_prints_in_a_few_lines():
    result = own.train(EDGES, LABELS)
    assert by_node(result.predictions) == TRUTH
    assert len(repr(result).splitlines()) == 3
    assert len(repr(result)) < 400
