"""Users and items that share ids stay apart, in Python and on the command line."""

import pickle
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import torch

from fastppr import Graph, own, top_pagerank
from fastppr.cli import main

ROWS = [(1, 1, 5), (1, 2, 1), (2, 2, 4), (2, 3, 2), (3, 3, 3), (3, 4, 5), (3, 1, 1)]
RATINGS = pd.DataFrame(ROWS, columns=["userId", "movieId", "rating"]).assign(timestamp=10**9)
APART = nx.Graph([(("source", u), ("target", i), {"weight": w}) for u, i, w in ROWS])


def wanted(seed_side="source", result_side="target", neighbours=False):
    rows = []
    for seed in sorted(node for node in APART if node[0] == seed_side):
        scores = nx.pagerank(APART, personalization={seed: 1}, tol=1e-12, max_iter=999)
        new = [n for n in scores if n[0] == result_side and n != seed]
        new = [n for n in new if neighbours or n not in APART[seed]]
        rows += [
            (seed[1], n[1], pytest.approx(scores[n], abs=1e-4))
            for n in sorted(new, key=scores.get)[::-1]
        ]
    return rows


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RATINGS.to_csv("ratings.csv", index=False)


def rank(*flags, edges="ratings.csv"):
    assert main(["rank", "--edges", edges, "--top", "9", "--out", "out.csv", *flags]) == 0
    return list(pd.read_csv("out.csv").drop(columns="rank").itertuples(index=False, name=None))


def top(graph, ids, seeds=None, **options):
    scores, names = top_pagerank(graph, seeds, **options)
    rows = zip(ids, names, scores.tolist(), strict=True)
    return [(s, n, x) for s, nodes, xs in rows for n, x in zip(nodes, xs, strict=True) if x]


def test_users_get_the_items_that_they_lack():
    assert rank("--bipartite") == wanted()
    changed = Graph(ROWS[:3], bipartite=True).with_edges([*ROWS[3:], (9, 1, 1)])
    changed = pickle.loads(pickle.dumps(changed.without_nodes([("source", 9)])))
    for graph in (Graph(RATINGS, bipartite=True), changed):
        assert top(graph, [1, 2, 3]) == wanted()
        assert ("target", 4) in graph and ("source", 4) not in graph


def test_items_get_items_and_neighbours_can_be_listed():
    graph, items = Graph(ROWS, bipartite=True), [1, 2, 3, 4]
    related = wanted("target")
    assert rank("--bipartite", "--seed-side", "target") == related
    assert top(graph, items, items, seed_side="target") == related
    assert rank("--bipartite", "--result-side", "source") == wanted(result_side="source")
    assert rank("--bipartite", "--no-exclude-neighbours") == wanted(neighbours=True)
    assert top(graph, [1, 2, 3], exclude="nothing") == wanted(neighbours=True)


def test_lists_name_the_nodes_of_their_own_side():
    Path("seeds.txt").write_text("2\n")
    Path("among.txt").write_text("4\n2\n")
    only = [row for row in wanted() if row[:2] == (2, 4)]
    assert rank("--bipartite", "--seeds", "seeds.txt", "--among", "among.txt") == only
    assert top(Graph(ROWS, bipartite=True), [2], [2], among=[4, 2, 1], exclude=[[1]]) == only


def test_files_that_declare_two_kinds_need_no_flag():
    lines = "".join(f"{u} {i} {w}\n" for u, i, w in ROWS)
    Path("out.konect").write_text("% bip posweighted\n% 7 3 4\n" + lines)
    users, items, weights = zip(*ROWS, strict=True)
    scipy.io.mmwrite("m.mtx", sp.coo_array((weights, (users, items))).tocsr()[1:, 1:])
    assert rank(edges="out.konect") == rank(edges="m.mtx") == wanted()


def test_each_side_keeps_its_type_and_spelling():
    pd.DataFrame({"user": [1, 2, 2], "item": ["1", "1", "2"]}).to_parquet("in.parquet")
    assert main(["rank", "--edges=in.parquet", "--bipartite", "--top=1", "--out=o.parquet"]) == 0
    assert pd.read_parquet("o.parquet")[["seed", "node"]].to_numpy().tolist() == [[1, "2"]]
    assert own.load([("Rose", "rose")], bipartite=True).num_nodes == 2


def test_shared_ids_under_the_names_of_two_kinds_stop_the_run(capsys):
    assert main(["rank", "--edges", "ratings.csv", "--top", "2", "--out", "out.csv"]) == 2
    assert "pass --bipartite to keep them apart, or --no-bipartite" in capsys.readouterr().err
    assert len(rank("--no-bipartite")) == 16
    with pytest.raises(ValueError, match="pass bipartite=True"):
        Graph(RATINGS)
    with pytest.raises(ValueError, match="give each kind ids of its own"):
        own.load(RATINGS, {1: "a", 2: "b"}, bipartite=True)
    assert Graph(RATINGS.assign(movieId=RATINGS.movieId + 9)).num_nodes == 7
    for names in (["user_id", "friend_id"], ["User", "users"]):
        assert Graph(RATINGS.iloc[:, :2].set_axis(names, axis=1)).num_nodes == 4


def test_an_item_that_was_rated_zero_is_not_recommended():
    ratings = pd.DataFrame([*ROWS, (1, 3, 0)], columns=["userId", "movieId", "rating"])
    ratings.to_csv("ratings.csv", index=False)
    others = [row for row in wanted() if row[:2] != (1, 3)]
    assert rank("--bipartite") == others
    assert top(Graph(ratings, bipartite=True), [1, 2, 3]) == others


def test_a_pickle_has_a_format_of_its_own_which_keeps_opening():
    assert Graph(ROWS, bipartite=True).__getstate__()["format"] == 3  # 0.2.0 reads up to 2
    graph = torch.load(Path(__file__).parent / "bipartite_format_3.pt", weights_only=True)
    assert top(graph.with_edges(ROWS[-1:]), [1, 2, 3]) == wanted()
