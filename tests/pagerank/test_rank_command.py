"""`fastppr rank` from files to a file."""

import csv
import gzip
import os
import signal
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from fastppr._pagerank.request import Request
from fastppr.cli import main

EDGES = 'source,target,weight\n007,=1+2,2\n=1+2,"a,b",1\n"a,b",007,4\n"a,b",zoë,1\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text(EDGES, "utf-8")
    (tmp_path / "seeds.txt").write_text("zoë\n007\n", "utf-8")


def rank(*flags, out="out.csv"):
    assert main(["rank", "--edges", "edges.csv", "--out", out, *flags]) == 0
    with (gzip.open if out.lower().endswith(".gz") else open)(out, "rt", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["seed", "rank", "node", "score"]
    return rows


@pytest.mark.parametrize("accuracy", ["--exact", "--eps=1e-7"])
def test_scores_match_networkx_and_names_stay_text(accuracy):
    rows = rank("--top", "9", "--seeds", "seeds.txt", "--directed", "--alpha", "0.3", accuracy)
    graph = nx.DiGraph([(u, v, {"weight": float(w)}) for u, v, w in csv.reader(EDGES.split()[1:])])
    wanted = nx.pagerank(graph, 0.7, {"007": 1}, tol=1e-12)
    assert [row[:3] for row in rows] == [
        ["zoë", "1", "zoë"],
        ["007", "1", "007"],
        ["007", "2", "'=1+2"],
        ["007", "3", "a,b"],
        ["007", "4", "zoë"],
    ]
    scores = [float(row[3]) for row in rows[1:]]
    assert scores == pytest.approx(sorted(wanted.values(), reverse=True), abs=1e-5)


def test_every_node_is_a_seed_by_default():
    assert len({row[0] for row in rank("--top", "2", out="OUT.CSV.GZ")}) == 4
    rows = rank("--top", "2", "--among", "seeds.txt", "--exclude-neighbours")
    assert rows == rank("--top", "2", "--among", "seeds.txt", "--exclude-neighbors")
    assert sorted((row[0], row[2]) for row in rows) == [
        ("'=1+2", "zoë"),
        ("007", "zoë"),
        ("zoë", "007"),
    ]


def test_parquet_has_the_same_rows_with_the_ids_unchanged():
    rows = rank("--top", "2")
    assert main(["rank", "--edges", "edges.csv", "--top", "2", "--out", "out.parquet"]) == 0
    frame = pd.read_parquet("out.parquet")
    assert frame.node.tolist() == [row[2].removeprefix("'") for row in rows]
    assert "=1+2" in frame.seed.tolist()
    assert frame.score.tolist() == pytest.approx([float(row[3]) for row in rows])


@pytest.mark.parametrize(("out", "read"), [("o.csv", pd.read_csv), ("o.PQ", pd.read_parquet)])
def test_many_batches_make_one_table_whose_ids_keep_their_type(out, read):
    ids = range(2**60, 2**60 + 200)
    pd.DataFrame({"source": ids[1:], "target": ids[:-1]}).to_parquet("edges.parquet")
    assert main(["rank", "--edges", "edges.parquet", "--top", "2", "--exact", "--out", out]) == 0
    assert read(out).seed.tolist() == [node for node in ids for _ in range(2)]


def test_every_file_that_is_read_is_reported(capsys):
    Path("among.txt").write_text("node\n007\n")
    rank("--top", "2", "--seeds", "seeds.txt", "--among", "among.txt")
    said = capsys.readouterr().err
    for note in ("edges.csv: 4 rows", "seeds.txt: 2 rows, no header", "among.txt: 1 rows; id in"):
        assert note in said


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("query,node\nz,007\na,zoë\nz,zoë\nz,007\n", {"007": 1, "zoë": 1}),
        ("Weight;Node;Query\n0,5;007;z\n2;zoë;a\n3;zoë;z\n0,5;007;z\n", {"007": 1, "zoë": 3}),
        ("z\t007\t1\nz\tann\t5\nlost\tbob\t1\na\tzoë\t1\nz\tzoë\t3\n", {"007": 1, "zoë": 3}),
    ],
)
def test_a_query_is_a_set_of_seeds(capsys, text, query):
    Path("sets.csv").write_text(text, "utf-8")
    flags = ["--queries=sets.csv", "--exclude-seeds", "--skip-unknown", "--degree-power=0.5"]
    assert main(["rank", "--edges=edges.csv", "--top=9", "--out=o.parquet", *flags]) == 0
    graph = nx.Graph([(u, v, {"weight": float(w)}) for u, v, w in csv.reader(EDGES.split()[1:])])
    scores, found = nx.pagerank(graph, 0.85, query, tol=1e-9), pd.read_parquet("o.parquet")
    wanted = {n: scores[n] / graph.degree(n, "weight") ** 0.5 for n in graph if n not in query}
    assert found.iloc[:, 0].name == "query" and found["query"].tolist() == [*"zzaaa"]
    assert found[:2].set_index("node").score.to_dict() == pytest.approx(wanted, abs=1e-5)
    said = capsys.readouterr().err
    assert ("skipped 2 of 5 ids" in said) == ("known node: 'lost'" in said) == ("ann" in text)


def test_the_default_is_accurate_where_a_fixed_eps_is_not(capsys):
    rng, popular = np.random.default_rng(0), 1 / (np.arange(1500) + 30)
    items = rng.choice(1500, 30_000, p=popular / popular.sum())
    pd.DataFrame({"user": rng.integers(200, size=30_000), "item": items}).to_csv("edges.csv")
    default, loose, exact = (
        {(row[0], row[2]) for row in rank("--top=10", "--bipartite", *flags)}
        for flags in ([], ["--eps=1e-4"], ["--exact"])
    )
    assert len(default & exact) >= 0.95 * len(exact) > len(loose & exact)
    assert capsys.readouterr().err.count("of the exact top 10") == 1


def interrupt_after_a_batch(monkeypatch, act):
    in_batches = Request.in_batches

    def interrupted(self, progress):
        yield from in_batches(self, progress)
        assert len(list(Path().glob(".partial-*"))) == 1
        act()

    monkeypatch.setattr(Request, "in_batches", interrupted)


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_no_partial_file_and_no_handler(monkeypatch, number, out):
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    before, files = signal.signal(number, usual), set(os.listdir())

    def send():
        assert callable(signal.getsignal(number))  # or it would end the tests
        signal.raise_signal(number)

    interrupt_after_a_batch(monkeypatch, send)
    try:
        assert main(["rank", "--edges", "edges.csv", "--top", "2", "--out", out]) == 128 + number
    finally:
        assert signal.signal(number, before) == usual
    assert set(os.listdir()) == files


def test_a_hangup_that_nohup_ignores_stays_ignored(monkeypatch):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    interrupt_after_a_batch(monkeypatch, lambda: signal.raise_signal(signal.SIGHUP))
    try:
        assert len(rank("--top", "1")) == 4
    finally:
        signal.signal(signal.SIGHUP, before)


def test_an_unexpected_error_says_how_to_see_its_traceback(monkeypatch, capsys):
    interrupt_after_a_batch(monkeypatch, lambda: len(3))
    command = ["rank", "--edges", "edges.csv", "--top", "2", "--out", "out.csv"]
    assert main(command) == 2
    assert capsys.readouterr().err.endswith("has no len() (--traceback shows where)\n")
    with pytest.raises(TypeError, match="has no len"):
        main([*command, "--traceback"])


@pytest.mark.parametrize(
    ("message", "flags"),
    [
        ("would replace the input", ["--out", "edges.csv"]),
        ("would replace the input", ["--out", "seeds.txt", "--seeds", "seeds.txt"]),
        ("strangers.txt, line 2: 'ann'", ["--out", "out.csv", "--seeds", "strangers.txt"]),
        ("--skip-unknown leaves", ["--out", "out.csv", "--among", "strangers.txt"]),
        ("columns query, node and", ["--out", "out.csv", "--queries", "seeds.txt"]),
        ("would replace the input", ["--out", "seeds.txt", "--queries", "seeds.txt"]),
        ("need --bipartite", ["--out", "out.csv", "--seed-side", "target"]),
        ("no walk could leave", ["--out", "out.csv", "--bipartite", "--directed"]),
        ("a CSV or Parquet file", ["--out", "out.xlsx"]),
        ("a CSV or Parquet file", ["--out", "out.tsv.gz"]),
        ("a CSV or Parquet file", ["--out", "-"]),
        ("take only edges", ["--out", "out.csv", "--header", "labels"]),
        ("--top must be at least 1", ["--out", "out.csv", "--top", "0"]),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, capsys, message, flags):
    (tmp_path / "strangers.txt").write_text("007\nann\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["rank", "--edges", "edges.csv", "--top", "2", *flags]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
