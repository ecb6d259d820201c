"""`fastppr rank` from files to a file."""

import csv
import gzip

import networkx as nx
import pytest

from fastppr.cli import main

EDGES = 'source,target,weight\n007,=1+2,2\n=1+2,"a,b",1\n"a,b",007,4\n"a,b",zoë,1\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edges.csv").write_text(EDGES, "utf-8")
    (tmp_path / "seeds.txt").write_text("zoë\n007\n", "utf-8")


def rank(*flags, out="out.csv"):
    assert main(["rank", "--edges", "edges.csv", "--out", out, *flags]) == 0
    with (gzip.open if out.endswith(".gz") else open)(out, "rt", encoding="utf-8") as file:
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
    assert len({row[0] for row in rank("--top", "2", out="out.csv.gz")}) == 4
    rows = rank("--top", "2", "--among", "seeds.txt", "--exclude-neighbours")
    assert rows == rank("--top", "2", "--among", "seeds.txt", "--exclude-neighbors")
    assert sorted((row[0], row[2]) for row in rows) == [
        ("'=1+2", "zoë"),
        ("007", "zoë"),
        ("zoë", "007"),
    ]


@pytest.mark.parametrize(
    ("message", "flags"),
    [
        ("would replace the input", ["--out", "edges.csv"]),
        ("would replace the input", ["--out", "seeds.txt", "--seeds", "seeds.txt"]),
        ("strangers.txt, line 2: 'ann'", ["--out", "out.csv", "--seeds", "strangers.txt"]),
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
