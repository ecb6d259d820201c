"""Frames, arrays, tensors and binary files give the same graph as text."""

import argparse
import bz2
import gzip
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
from samples import CLEAN, content, edges_of, labels_of, needs_workbooks

from fastppr import reading
from fastppr.cli import reading as flags


@pytest.mark.parametrize("index", [False, True])
def test_frames_and_parquet_give_the_same_graph(load, tmp_path, index):
    expected = content(load(**CLEAN))
    frames = {
        role: pd.read_csv(tmp_path / f"{role}.csv", keep_default_na=False, dtype={"node": str})
        for role in CLEAN
    }
    if index:
        frames |= {role: frames[role].set_index("node") for role in ("labels", "features")}
        frames["features"] = frames["features"].rename_axis(None)
    for role, frame in frames.items():
        frame.to_parquet(tmp_path / f"{role}.parquet")
        frame.to_csv(tmp_path / f"{role}.csv.gz")
    assert content(load(**frames)) == expected
    for suffix in ("parquet", "csv.gz"):
        assert content(load(*(tmp_path / f"{role}.{suffix}" for role in CLEAN))) == expected


def test_matrix_market_counts_from_one_and_keeps_isolated_nodes(load, tmp_path):
    scipy.io.mmwrite(tmp_path / "g.mtx", sp.coo_array(([2.0], ([0], [1])), (3, 3)))
    np.save(tmp_path / "x.npy", [[10], [20], [30]])
    graph = load(tmp_path / "g.mtx", "3 a\n1 b\n", tmp_path / "x.npy", directed=True)
    assert content(graph) == (
        ["1", "2", "3"],
        {("1", "2"): 2},
        {"1": "b", "3": "a"},
        [[10], [20], [30]],
    )
    with pytest.raises(ValueError, match=r"not nodes of .*g.mtx: '0'"):
        load(tmp_path / "g.mtx", "0 a\n1 b\n")


def test_arrays_tensors_and_pyg_data_agree(load):
    torch = pytest.importorskip("torch")
    geometric = pytest.importorskip("torch_geometric.data")
    ends = np.array([[0, 1, 2, 10, 0], [1, 2, 3, 2, 1]])
    x, y = np.arange(24.0).reshape(12, 2), np.array([0, 1, *[-1] * 9, 2])
    expected = content(load(ends, y, x, directed=True))
    assert expected[2:] == ({"0": "0", "1": "1", "11": "2"}, x.tolist())
    index, tx, ty = map(torch.from_numpy, (ends, x, y))
    by_target = torch.sparse_coo_tensor(
        index[:, :4].flip(0), torch.ones(4), (12, 12), check_invariants=True
    )
    for sources in (
        (ends.T, np.where(y < 0, np.nan, y), sp.csr_array(x)),
        (ends.T.tolist(), {0: 0, 1: 1, 11: 2}, pd.DataFrame(x)),
        (pd.DataFrame(ends.T), pd.Series({11: 2, 0: 0, 1: 1}), x),
        (index, ty, tx),
        (by_target, y.tolist(), tx.to_sparse()),
        (geometric.Data(tx, index, y=ty),),
    ):
        assert content(load(*sources, directed=True)) == expected
    for data, message in (
        (geometric.Data(edge_index=index, num_nodes=5), "ids from 0 to 4, got 0 to 10"),
        (geometric.HeteroData(), "HeteroData has no edge_index"),
    ):
        with pytest.raises(ValueError, match=message):
            load(data)


@pytest.mark.parametrize(
    "option", [{"ignore_columns": [1]}, {"feature_id": 1}, {"label_columns": [1, 2]}]
)
def test_a_choice_of_columns_is_not_ignored_for_an_array(load, option):
    with pytest.raises(ValueError, match=r"needs a table of \w+, but \w+ is an array"):
        load([(0, 1), (1, 2)], np.array([0, 1, 1]), np.eye(3), **option)


def test_a_choice_of_columns_is_not_ignored_for_an_adjacency_matrix(load):
    with pytest.raises(ValueError, match="edge_columns= needs a table of edges"):
        load(sp.eye_array(4), edge_columns=[1, 2])


def test_a_networkx_graph_keeps_its_names_and_weights(load):
    import networkx

    graph = networkx.DiGraph([("b", "a", {"weight": 2}), ("a", "c")])
    graph.add_node("lone")
    found = load(graph, {"a": "x", "lone": "y"}, directed=True)
    assert edges_of(found) == {("b", "a"): 2, ("a", "c"): 1}
    assert labels_of(found) == {"a": "x", "lone": "y"}


@needs_workbooks
def test_a_workbook_gives_each_role_its_sheet(load, tmp_path):
    path = tmp_path / "graph.xlsx"
    edges = pd.DataFrame({"source": [1, 123456789012345], "target": [2, 1], "weight": [1.125, 2]})
    with pd.ExcelWriter(path) as book:
        edges.to_excel(book, sheet_name="Edges", index=False, startrow=2, startcol=1)
        labels = pd.DataFrame({"node": [1, 2], "label": ["é", "b"]})
        labels.to_excel(book, sheet_name="labels", index=False)
    graph = load(path, path, directed=True)
    assert edges_of(graph) == {("1", "2"): 1.125, ("123456789012345", "1"): 2}
    assert labels_of(graph) == {"1": "é", "2": "b"}
    with pytest.raises(ValueError, match="name one of them 'features'"):
        load(path, path, path)
    edges.assign(source=[1, 12345678901234567]).to_excel(path, index=False)
    with pytest.raises(ValueError, match=r"line 3: .* rounded"):
        load(path)


def test_matrix_market_without_its_banner_is_told_which_line_to_add(tmp_path):
    (tmp_path / "g.mtx").write_text("2 2 1\n1 2 1\n")
    with pytest.raises(ValueError, match="%%MatrixMarket matrix coordinate real general"):
        reading.load(tmp_path / "g.mtx")


def test_reading_the_edges_alone_leaves_a_datasets_labels_alone(tmp_path):
    np.savez(tmp_path / "graph.npz", edges=[[0, 1]], labels=np.arange(30))
    graph = reading.join({"edges": tmp_path / "graph.npz"}, reading.Options())
    assert (graph.num_nodes, graph.adjacency.nnz, graph.labels) == (30, 2, None)


def test_the_flags_load_no_large_library_and_reading_loads_no_torch(tmp_path):
    script = tmp_path / "fastppr"  # only a program of this name puts off loading torch
    script.write_text(
        "import sys, fastppr.cli.reading\n"
        "assert not {'torch', 'numpy', 'pandas'} & {*sys.modules}\n"
        "import fastppr.reading\n"
        "fastppr.reading.load([(0, 1)], {0: 'a'}, [[1.0], [2.0]])\n"
        "assert not {'torch', 'sklearn'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, script], check=True)


def test_importing_fastppr_and_making_a_graph_of_ids_loads_no_tables():
    code = (
        "import sys, fastppr; fastppr.Graph([[0], [1]])\n"
        "assert not {'pandas', 'pyarrow'} & {*sys.modules}\n"
        "fastppr.Graph([('a', 'b')])\n"
        "assert 'fastppr.data' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_option_has_a_flag_that_reaches_it():
    parser = argparse.ArgumentParser()
    flags.add_arguments(parser)
    assert {*flags.FLAGS, "directed"} == set(vars(reading.Options()))
    args = parser.parse_args(["--header", "edges, labels", "--unlabelled=-1", "--as-typed"])
    expected = {"header": ["edges", "labels"], "unlabelled": ["-1"], "as_typed": True}
    assert flags.given(args) == expected


@pytest.mark.parametrize(
    "name",
    [
        "e.csv.gz",
        "e.mtx",
        "e.npy",
        "e.npz",
        "e.parquet",
        pytest.param("e.xlsx", marks=needs_workbooks),
    ],
)
def test_a_truncated_file_is_named(tmp_path, name):
    ends = np.random.default_rng(0).integers(0, 500, (400, 2))
    matrix = sp.csr_array((np.ones(400), tuple(ends.T)), (500, 500))
    frame, path = pd.DataFrame(ends, columns=["source", "target"]), tmp_path / name
    {
        ".gz": lambda: path.write_bytes(gzip.compress(frame.to_csv().encode())),
        ".mtx": lambda: scipy.io.mmwrite(path, matrix),
        ".npy": lambda: np.save(path, ends),
        ".npz": lambda: sp.save_npz(path, matrix),
        ".parquet": lambda: frame.to_parquet(path),
        ".xlsx": lambda: frame.to_excel(path, index=False),
    }[path.suffix]()
    assert reading.load(path, directed=True).adjacency.nnz == matrix.nnz
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=name):
        reading.load(path)


def test_without_its_library_a_workbook_gets_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ValueError, match=r"needs Python 3\.11 .* export it as CSV"):
        reading.load(workbook(tmp_path / "e.xlsx", [[1, 2]]))


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "e.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "e.pkl").write_bytes(b"")
    for name in ("e.npy", "e.pkl"):
        with pytest.raises(ValueError, match="can run code"):
            reading.load(tmp_path / name)


def test_published_files(data_dir, tmp_path):
    folder = data_dir / "formats"
    with zipfile.ZipFile(folder / "cora.zip") as archive:
        archive.extractall(tmp_path)
    cites, nodes = tmp_path / "cora/cora.cites", tmp_path / "cora/cora.content"
    for graph, expected in (
        (reading.load(folder / "chesapeake.mtx"), (39, 0, 0)),
        (reading.load(folder / "email-Eu-core.txt.gz"), (1005, 0, 0)),
        (reading.load(folder / "polblogs.npz"), (1490, 2, 0)),
        (reading.load(folder / "lastfm/edges.csv", folder / "lastfm/target.csv"), (7624, 18, 0)),
        (reading.load(cites, nodes, nodes, label_columns=[1, 1435]), (2708, 7, 1433)),
    ):
        assert (graph.num_nodes, graph.num_classes, graph.num_features) == expected
    for name, cause in (("cora.zip", "unpack"), ("cora_pickled.npz", "pickled")):
        with pytest.raises(ValueError, match=cause):
            reading.load(folder / name)


@pytest.mark.parametrize(
    ("name", "pack"), [("E.CSV.GZ", gzip.compress), ("e.TXT.Bz2", bz2.compress), ("E.MTX.GZ", None)]
)
def test_a_suffix_means_the_same_in_upper_case(tmp_path, name, pack):
    matrix = b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n"
    (tmp_path / name).write_bytes(pack(b"1,2\n") if pack else gzip.compress(matrix))
    assert edges_of(reading.load(tmp_path / name, directed=True)) == {("1", "2"): 1}


@pytest.mark.parametrize(
    ("field", "value", "meant"),
    [
        ("integer", "0.5", 0.5),
        ("integer", "1e3", 1000),
        ("real", ".25E+1", 2.5),
        *(("real", value, None) for value in ("2.5D+03", "0,5", "1.5-3", "1.2.3", "7kg")),
    ],
)
def test_a_matrix_market_value_is_read_whole_or_refused(tmp_path, field, value, meant):
    top = f"%%MatrixMarket matrix coordinate {field} general\n% 0,5 é\n3 3 2\n"
    (path := tmp_path / "g.mtx").write_bytes(f"{top}2 3 7\r\n1 2 {value}".encode("cp1252"))
    if meant is None:
        with pytest.raises(ValueError, match=re.escape(f"line 5: '1 2 {value}' is neither")):
            reading.load(path)
    else:
        assert edges_of(reading.load(path, directed=True)) == {("1", "2"): meant, ("2", "3"): 7}


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@needs_workbooks
def test_a_number_keeps_its_value_beside_text_with_a_decimal_comma(load, tmp_path):
    rows = [["id", "x"], ["a", 1.125], ["b", "2,5"], ["c", 3]]
    sheet = workbook(tmp_path / "x.xlsx", [["Export"], ["# by hand"], [], *rows])
    for table in (sheet, pd.DataFrame(rows[1:], columns=rows[0])):
        assert load([("a", "b"), ("b", "c")], None, table).features[:, 0].tolist() == [
            1.125,
            2.5,
            3,
        ]


@needs_workbooks
def test_a_failed_formula_is_not_an_empty_cell(load, tmp_path):
    rows = [["id", "x"], ["a", 1], ["b", "#DIV/0!"], ["c", "#REF!"]]  # openpyxl stores errors
    with pytest.raises(ValueError, match="line 3: '#DIV/0!' in column 'x' is not a number"):
        load([("a", "b"), ("b", "c")], None, workbook(tmp_path / "x.xlsx", rows))


@needs_workbooks
def test_an_id_is_one_node_whether_a_sheet_has_it_as_a_number_or_as_text(load, tmp_path):
    graph = load(workbook(tmp_path / "e.xlsx", [[1, 2], ["2", 3], [2, "4"]]), directed=True)
    assert set(edges_of(graph)) == {("1", "2"), ("2", "3"), ("2", "4")}


def test_views_of_strings_are_read_as_strings(load):
    ids = pa.array(["a", "b", "a"], pa.string_view())
    kinds = pa.DictionaryArray.from_arrays(pa.array([0, 1, 0], pa.uint32()), ids[:2])
    tags = pa.array([["x"], ["y"], ["x"]], pa.large_list(pa.string_view()))
    table = pa.table({"id": ids, "kind": kinds, "tags": tags})
    graph = load(pa.table({"source": ids, "target": kinds.take([1, 0, 1])}), None, table)
    assert edges_of(graph) == {("a", "b"): 1, ("b", "a"): 1}
    assert graph.features.toarray().tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


def test_repeats_in_a_multigraph_count_once_unless_they_have_weights(load):
    import igraph
    import networkx

    pairs, triples = [("a", "b")] * 2, [("a", "b", 2), ("a", "b", 3)]
    weighted = networkx.MultiGraph()
    weighted.add_weighted_edges_from(triples)
    for graph, weight in (
        (networkx.MultiGraph(pairs), 1),
        (igraph.Graph.TupleList(pairs), 1),
        (weighted, 5),
        (igraph.Graph.TupleList(triples, weights=True), 5),
    ):
        assert edges_of(load(graph)) == {("a", "b"): weight, ("b", "a"): weight}


def test_the_nodes_of_a_grid_meet_their_labels(load):
    import networkx

    assert labels_of(load(networkx.grid_2d_graph(2, 2), {(0, 1): "a"})) == {"(0, 1)": "a"}


def test_every_source_is_reported(tmp_path):
    paths = [tmp_path / f"{name}.npy" for name in ("edges", "labels", "features")]
    for path, array in zip(paths, ([[0, 1]], [0, 1], [[1.0], [1.0]]), strict=True):
        np.save(path, array)
    origins = {note.partition(": ")[0] for note in reading.load(*paths).notes}
    assert origins >= set(map(str, paths))
