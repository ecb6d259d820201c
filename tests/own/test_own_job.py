"""Training, predicting and saving, from Python and from the command line."""

import gzip
import json
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from own_examples import EDGES, IDS, LABELS, QUICK, SIZE, TRUTH, by_node, features
from pyarrow import parquet

from fastppr import own
from fastppr.settings import OWN_MODELS, PROPAGATION


@pytest.mark.parametrize("name", ["out.xlsx", "out.PARQUET.gz", "out.tsv.gz"])
def test_csv_is_not_written_under_another_formats_name(cli, name):
    code, _, err = cli(f"train --edges e.csv --labels l.csv --predictions {name}")
    assert code == 2
    assert "a CSV or Parquet file" in err
    assert "distinct edges" not in err
    with pytest.raises(ValueError, match="a CSV or Parquet file"):
        own.train(EDGES, LABELS, model=PROPAGATION).predictions.write(name)
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("epochs", "did you mean max_epochs"),
        ("timelimit", "did you mean time_limit"),
        ("label_column", "did you mean label_columns"),
        ("runs", "call fit once for each seed"),
        ("probabilities", "pass it to the predictions' to_pandas"),
    ],
)
def test_a_wrong_keyword_gets_advice_before_any_file_is_read(keyword, advice):
    with pytest.raises(TypeError, match=f"{keyword} is not a keyword here; {advice}"):
        own.train("no such file.csv", **{keyword: 2})


def test_the_summary_names_the_chosen_setting_and_only_the_scaling_in_use(cli):
    err = cli("train --edges e.csv --labels l.csv --features f.csv --model mlp --epochs 2")[2]
    assert err.count(", chosen") == 1
    assert "blend" not in err
    assert "of the features, 3 are standardised\n" in err


@pytest.mark.parametrize("model", ["", *OWN_MODELS])
def test_train_save_and_predict_agree(cli, model):
    flags = "" if model in ("", PROPAGATION) else "--features f.csv"
    settings = f"--model {model}" * bool(model)
    settings += " --epochs 50 --lr 0.05 --dropout 0" * (model not in ("", "auto", PROPAGATION))
    files = f"--edges e.csv {flags} --probabilities --predictions"
    code, out, err = cli(f"train --labels l.csv {settings} --save model {files} a.csv")
    assert code == 0
    assert out.startswith((model or "auto").replace(PROPAGATION, "label propagation"))
    assert "accuracy 100.0% on 15 held-out labels" in out
    assert "150 nodes and 450 distinct edges" in err
    assert cli(f"predict model {files} b.csv")[0] == 0
    trained, again = (pd.read_csv(name, dtype=str, na_filter=False) for name in ("a.csv", "b.csv"))
    classes = ["probability_NA", "probability_007", "probability_=1+1"]
    assert trained.columns.tolist() == [
        "node",
        "label",
        "confidence",
        "held_out",
        "tested",
        *classes,
    ]
    assert trained.label.tolist() == [label.replace("=", "'=") for label in TRUTH.values()]
    rest = trained.pop("held_out") == "false"
    assert rest.sum() == SIZE - 15
    assert trained.pop("tested").equals(trained.label.mask(rest, ""))
    assert trained.confidence[rest].equals(trained[classes].max(axis=1)[rest])
    assert set(trained.confidence[:75]) == {"1.0000"}
    if model not in ("", "auto", PROPAGATION):  # A named model holds no labels.
        rest[:75] = False
    pd.testing.assert_frame_equal(trained[rest], again[rest])


def test_runs_hold_out_other_labels_and_write_the_first(cli):
    Path("l.csv").write_text("node,label\n" + "".join(f"{n},{int(n) % 7 < 3}\n" for n in IDS))
    train = f"train --edges e.csv --labels l.csv --model {PROPAGATION}"
    report = json.loads(cli(f"{train} --runs 3 --json --predictions a.csv")[1])
    single = [json.loads(cli(f"{train} --seed {n} --json --predictions {n}")[1]) for n in range(3)]
    assert report["results"] == [run["held_out"] for run in single]
    assert report["auc"] == pytest.approx(np.mean([run["auc"] for run in single]))
    assert report["accuracy_interval"][0] < report["accuracy"] < report["accuracy_interval"][1]
    assert Path("a.csv").read_bytes() == Path("0").read_bytes() != Path("1").read_bytes()
    assert f"mean accuracy {report['accuracy']:.1%} in 3 runs" in cli(f"{train} --runs 3")[1]


def test_a_split_column_names_the_held_out_rows(cli):
    parts = ["train"] * 40 + ["validation"] * 11 + ["test"] * 24
    pd.DataFrame({"node": IDS[:75], "label": LABELS.values(), "part": parts}).to_csv("l.csv")
    _, out, err = cli("train --edges e.csv --labels l.csv --split-column part --predictions a.csv")
    assert "on 24 held-out labels" in out
    assert "on 11 validation labels" in err
    assert np.flatnonzero(pd.read_csv("a.csv").held_out).tolist() == list(range(51, 75))


def test_benchmark_compares_models_on_own_files_and_resumes(cli, monkeypatch):
    files = "benchmark --edges e.csv --labels l.csv --features f.csv --out out"
    command = f"{files} --models appnp gcn {PROPAGATION} --runs 2 gcn=1 --epochs 9 -K 3"
    code, out, _ = cli(command)
    assert code == 0
    assert "p against appnp" in out
    rows = json.loads(Path("out/benchmark.json").read_text())["rows"]
    assert [(row["model"], row["runs"]) for row in rows] == [
        ("appnp", 2),
        ("gcn", 1),
        (PROPAGATION, 2),
    ]
    direct = own.train("e.csv", "l.csv", "f.csv", K=3, max_epochs=9, seed=1).held_out
    assert rows[0]["results"][1]["calibration_error"] == direct.calibration_error
    monkeypatch.setattr("fastppr.own.comparison.fit", lambda *_, **__: 1 / 0)
    assert cli(command)[1] == out
    with pytest.raises(ZeroDivisionError):
        cli(command + " --directed")


def test_json_report(cli):
    report = json.loads(cli("train --edges e.csv --labels l.csv --directed --json")[1])
    assert (report["format_version"], report["model"]) == (1, "auto")
    assert (report["directed"], report["held_out"]["count"]) == (True, 15)
    assert report["accuracy"] == report["held_out"]["accuracy"]


def test_predictions_named_gz_are_compressed(cli):
    for name in ("a.csv", "a.csv.gz"):
        cli(f"train --edges e.csv --labels l.csv --predictions {name}")
    assert gzip.decompress(Path("a.csv.gz").read_bytes()) == Path("a.csv").read_bytes()


def test_numpy_scalars_serve_as_settings_and_can_be_saved(tmp_path):
    own.train(EDGES, LABELS, K=np.int64(3), alpha=np.float32(0.25)).model.save(tmp_path / "model")
    model = own.Model.load(tmp_path / "model")
    assert model.members[0].settings == {"K": 3, "alpha": 0.25}


def test_an_error_of_torch_is_one_line(cli):
    code, _, err = cli(f"train --edges e.csv --labels l.csv --features f.csv --hidden {10**20}")
    assert code == 2
    assert err.splitlines()[-1].startswith("fastppr: error:")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --labels l.csv", "--labels needs --edges"),
        ("train demo --edges e.csv", "not both"),
        ("train --edges e.csv", "without labels; pass --labels"),
        ("train --edges absent.csv", "No such file"),
        ("train demo --model auto", "auto is for your own files"),
        ("train demo --time-limit 5", "--time-limit needs --edges"),
        ("train --edges e.csv --labels l.csv --time-limit 0", "positive number of seconds"),
        ("train --edges e.csv --labels l.csv --time-limit 5 -K 3", "--time-limit is for auto"),
        ("train --edges e.csv --labels l.csv --model auto -K 3", "chooses its own settings"),
        ("train --edges e.csv --labels l.csv --probabilities", "needs --predictions"),
        ("benchmark --models auto", "auto is for your own files"),
        ("benchmark --edges e.csv --labels l.csv --paper", "either --paper or --edges"),
        ("benchmark --edges e.csv --labels l.csv --hidden 8", "hidden is not a setting of"),
        ("benchmark --edges e.csv --labels l.csv --models gcn", "gcn needs --features"),
        ("train --edges e.csv --labels l.csv --label-rate 0.1", "--label-rate is for named"),
        ("train --edges e.csv --labels l.csv --hidden 8", "hidden needs --features"),
        ("train --edges e.csv --labels l.csv --ignore-columns age", "there are no features"),
        ("train --edges e.csv --labels l.csv --model gat", "gat needs --features"),
        ("train --edges e.csv --labels l.csv --device cuda:99", "not available"),
        ("train --edges e.csv --labels l.csv --predictions ./l.csv", "replace the input l.csv"),
        ("train --edges e.csv --labels l.csv --save link", "replace the input e.csv"),
        ("train --edges e.csv --labels l.csv --save a --predictions ./a", "the same file"),
        ("train --edges e.csv --labels l.csv --predictions a --save no/model", "does not exist"),
        ("train --edges e.csv --labels l.csv --save new/", "not a folder"),
        ("train demo --label-rate 0.1 --patience 5", "patience has no effect"),
        ("predict model --edges e.csv --predictions model", "replace the input model"),
        ("predict model --edges e.csv --features f.csv --predictions a", "without features"),
        ("predict e.csv --edges e.csv --predictions a", "not a saved model"),
        ("predict model --edges e.csv", "needs --edges and --predictions"),
    ],
)
def test_a_bad_command_gets_a_message_and_changes_no_file(cli, command, message):
    own.train(EDGES, LABELS, K=1).model.save("model")
    Path("link").symlink_to("e.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, err = cli(command)
    assert code == 2
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "gcn"}, "gcn needs features="),
        ({"hidden": 8}, "hidden needs features="),
        ({"time_limit": 0}, "time_limit= must be"),
        ({"time_limit": 1, "K": 2}, "time_limit= is for auto"),
        ({"seed": 1.5}, "seed must be a whole number"),
    ],
)
def test_in_python_an_error_names_the_keyword(keywords, message):
    with pytest.raises(ValueError, match=message):
        own.train(EDGES, LABELS, **keywords)


def test_python_never_writes_over_an_input(cli):
    result = own.train("e.csv", "l.csv")
    for write in (result.predictions.write, result.model.save):
        with pytest.raises(ValueError, match="replace the input"):
            write("l.csv")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    nodes = ["=A1", "+x", "-2+3", "@x", "-1", 'a,"b"', "a\r=1", "\t=1"]
    labels = np.array(["x"] * len(nodes))
    own.Predictions(np.array(nodes), labels, np.ones(len(nodes))).write(tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv").node.tolist()
    assert written == ["'=A1", "'+x", "'-2+3", "'@x", "-1", 'a,"b"', "a\r=1", "'\t=1"]


@pytest.mark.parametrize(
    ("ids", "classes"),
    [
        (["@ann", "=1", "007", "7"], ["-x", "+y"]),
        ([2**60 + 1, 2**60, 10, 9], [True, False]),
        ([0.5, 1.0, 2.0, 3.0], [3, 10]),
        ([date(2024, 1, day) for day in (1, 2, 3, 4)], [date(2020, 1, 1), date(2021, 1, 1)]),
        ([UUID(int=2**127 + at) for at in range(4)], [0.5, 2.0]),
        ([(0, 0), (0, 1), (1, 0), (1, 1)], ["a", "b"]),
        ([1, 2, 3, 4], [Decimal("1.5"), Decimal("2.5")]),
        ([1, 2, 3, 4], [pd.Timestamp(year, 1, 1, tz="UTC") for year in (2020, 2021)]),
    ],
)
def test_ids_and_labels_come_back_as_they_came(tmp_path, ids, classes):
    edges = [(ids[0], ids[1]), (ids[2], ids[3])]
    result = own.train(edges, dict(zip(ids[::2], classes, strict=True)), model=PROPAGATION)
    result.model.save(tmp_path / "model")
    expected = {node: classes[at // 2] for at, node in enumerate(ids)}
    for predictions in (result.predictions, own.predict(tmp_path / "model", edges)):
        frame = predictions.to_pandas()
        assert dict(zip(frame.node, frame.label, strict=True)) == expected
        assert {type(label) for label in frame.label} == {type(classes[0])}
        predictions.write(tmp_path / "out.parquet")
        written = parquet.read_table(tmp_path / "out.parquet").to_pydict()
        assert written["label"] == frame.label.tolist()
        assert written["confidence"] == frame.confidence.tolist()
        if not isinstance(ids[0], UUID | tuple):  # Parquet has them as text or bytes, and lists
            assert written["node"] == frame.node.tolist()


def test_a_frames_ids_give_their_type_to_those_of_a_text_file_if_all_fit(tmp_path):
    for text, nodes in (("1,2\n3,4\n", [1, 2, 3, 4]), ("1,2\n3,04\n", ["1", "2", "3", "04"])):
        (tmp_path / "e.csv").write_text(text)
        result = own.train(tmp_path / "e.csv", pd.Series({1: "a", 3: "b"}), model=PROPAGATION)
        assert result.predictions.to_pandas().node.tolist() == nodes


def test_the_commands_write_parquet_and_report_the_model(cli):
    assert cli("train --edges e.csv --labels l.csv -K 9 --save m --predictions a.parquet")[0] == 0
    code, _, err = cli("predict m --edges e.csv --predictions b.parquet --probabilities")
    assert (code, "m: a model of label propagation, with 3 classes" in err) == (0, True)
    for name in ("a.parquet", "b.parquet"):
        assert pd.read_parquet(name).set_index("node").label.to_dict() == TRUTH


def test_the_test_labels_of_a_pyg_data_are_never_learned():
    import torch
    from torch_geometric.data import Data

    # Nodes 4 and 5 are joined only to each other, and only they are tested.
    edges, tested = torch.tensor([[0, 2, 4], [1, 3, 5]]), torch.arange(6) > 3
    data = Data(edge_index=edges, y=torch.tensor([0, 0, 1, 1, 1, 1]), num_nodes=6)
    data.train_mask, data.test_mask = ~tested, tested
    result = own.train(data, model=PROPAGATION)
    assert result.predictions.held_out.tolist() == tested.tolist()
    assert set(result.model.labels) == set("0123")


def test_every_node_gets_a_label_and_a_class_may_have_one_member():
    labels = {"a": "x", "b": "x", "c": "x", "hub": "rare", "lone": None}
    result = own.train([("a", "b"), ("b", "c"), ("hub", "leaf"), ("p", "q")], labels)
    frame = result.predictions.to_pandas().set_index("node")
    assert frame.label.to_dict() == dict.fromkeys([*"abcpq", "lone"], "x") | {
        "hub": "rare",
        "leaf": "rare",
    }
    assert frame.confidence["hub"] == 1
    assert 0.5 < frame.confidence["lone"] < 0.95
    assert "3 nodes are reached by no label" in result.predictions.notes[-1]


@pytest.mark.parametrize("settings", [{}, QUICK])
def test_one_label_for_each_class_trains_and_claims_no_accuracy(settings):
    result = own.train(EDGES, dict(list(LABELS.items())[:3]), features(), **settings)
    assert result.held_out is None
    assert by_node(result.predictions) == TRUTH


def test_direction_and_weights_decide_where_labels_flow():
    labels = {"a": "x", "b": "y"}
    assert by_node(own.train([("a", "m", 1), ("b", "m", 9)], labels).predictions)["m"] == "y"
    edges = [("a", "m", 1), ("m", "b", 9)]
    model = own.train(edges, labels, directed=True).model
    assert by_node(own.predict(model, edges))["m"] == "x"


@pytest.mark.parametrize("table", [None, features()])
def test_the_unit_of_the_weights_changes_nothing(table):
    def confidence(unit):
        edges = [(*edge, unit * (1 + at % 3)) for at, edge in enumerate(EDGES)]
        settings = {} if table is None else QUICK
        result = own.train(edges, LABELS, table, **settings)
        return result.predictions.confidence, own.predict(result.model, edges, table).confidence

    for unit in (2**-10, 2**10):
        np.testing.assert_array_equal(confidence(unit), confidence(1))


def test_the_origin_of_a_measurement_among_counts_changes_nothing(tmp_path):
    def confidence(origin):
        frame = features()[["age", "constant"]].round() + origin
        frame = frame.join(pd.DataFrame(np.eye(SIZE, 60), frame.index).add_prefix("city_"))
        result = own.train(EDGES, LABELS, frame, **QUICK)
        assert "60 are scaled as counts" in "".join(result.predictions.notes)
        result.model.save(tmp_path / "model")
        return result.predictions.confidence[75:], own.predict(
            tmp_path / "model", EDGES, frame
        ).confidence[75:]

    trained, saved = confidence(100)
    np.testing.assert_array_equal(saved, trained)
    np.testing.assert_allclose(confidence(10_000)[0], trained, atol=1e-4)


def test_a_repeated_edge_of_an_npz_counts_once(tmp_path):
    np.savez(tmp_path / "graph.npz", edges=np.array([[0, 1], [0, 1], [1, 2]]))
    assert own.load(tmp_path / "graph.npz").adjacency.data.tolist() == [1] * 4


def test_predict_finds_feature_columns_by_name():
    frame = features()
    result = own.train(EDGES, LABELS, frame, **QUICK)
    shuffled = frame.assign(note="text")[["note", "constant", "age", "income"]][::-1]
    again = own.predict(result.model, EDGES, shuffled.rename(columns=str.upper))
    np.testing.assert_array_equal(again.confidence[75:], result.predictions.confidence[75:])
    for other, message in (
        (frame.drop(columns="age"), "no column 'age'"),
        (None, "pass features="),
    ):
        with pytest.raises(ValueError, match=message):
            own.predict(result.model, EDGES, other)
    with pytest.raises(ValueError, match="no_header='features'"):
        own.predict(result.model, [(0, 3)], frame.to_numpy())
    unnamed = own.predict(result.model, [(0, 3)], frame.to_numpy(), no_header="features")
    assert by_node(unnamed)["3"] == TRUTH["003"]


def test_a_propagation_model_needs_its_nodes():
    with pytest.raises(ValueError, match="has none of them"):
        own.predict(own.train(EDGES, LABELS).model, [("p", "q")])


def test_the_manuals_example_runs(cli):
    for name in ("edges", "labels", "features", "new_edges", "new_features"):
        Path(f"{name}.csv").symlink_to(name.removeprefix("new_")[0] + ".csv")
    page = (Path(__file__).parents[2] / "docs/own-graphs.md").read_text("utf-8")
    names = {}
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert by_node(names["predictions"]) == TRUTH
