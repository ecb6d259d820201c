"""A Graph keeps its nodes' names, and PageRank takes and returns them."""

import io
from pathlib import Path
from uuid import UUID

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from fastppr import Graph, own, personalized_pagerank, top_pagerank

LINKS = [("b", "a", 2.0), ("a", "c", 1.0), ("c", "b", 0.5), ("a", "b", 3.0), ("c", "d", 1.0)]
FRAME = pd.DataFrame(LINKS, columns=["source", "target", "weight"])
NETWORKX = nx.DiGraph([(u, v, {"weight": w}) for u, v, w in LINKS])
NUMBERED = pd.DataFrame({"source": [0, 1], "target": [1, 7]})
FORMS = {
    "networkx": NETWORKX,
    "igraph": igraph.Graph.TupleList(LINKS, directed=True, weights=True),
    "triples": LINKS,
    "frame": FRAME[["weight", "target", "source"]].assign(year=2020),
    "other columns": FRAME.set_axis(["from", "to", "weight"], axis=1).astype({"to": "category"}),
    "capitals": FRAME[["target", "source", "weight"]].rename(columns=str.title),
    "arrow": pa.table(FRAME),
    "names of a file": FRAME[["target", "source", "weight"]].set_axis(
        ["receiver_id", "sender_id", "score"], axis=1
    ),
    "from STRING": FRAME.set_axis(["#node1", "node2", "combined_score"], axis=1),
    "no names": pd.DataFrame(LINKS),
    "letters": FRAME.set_axis(["v", "w", "weight"], axis=1),
    "an index": FRAME.set_index("source"),
    "lists": [list(link) for link in LINKS],
}


@pytest.mark.parametrize("eps", [None, 1e-8])
@pytest.mark.parametrize("form", FORMS)
def test_names_go_in_and_come_out(form, eps):
    wanted = nx.pagerank(NETWORKX, personalization={"a": 1, "c": 3}, tol=1e-12, max_iter=999)
    scores, names = top_pagerank(Graph(FORMS[form]), [{"a": 1, "c": 3}, "d"], 4, eps=eps)
    assert dict(zip(names[0], scores[0].tolist(), strict=True)) == pytest.approx(wanted, abs=1e-5)
    assert names[1] == ["d", None, None, None]
    chosen = top_pagerank(FORMS[form], "a", 2, eps=eps, among=["b", "d"], exclude=[["b"]])
    assert chosen[1] == [["d", None]]


@pytest.mark.parametrize("form", FORMS)
def test_graph_and_load_find_the_same_edges(form):
    graph, loaded = Graph(FORMS[form]), own.load(FORMS[form], directed=True)
    ends = np.array(graph.names)[graph.edges.numpy()]
    assert set(zip(*ends, graph.edge_weight.tolist(), strict=True)) == set(LINKS)
    entries, names = loaded.adjacency.tocoo(), loaded.node_names
    assert set(zip(names[entries.row], names[entries.col], entries.data, strict=True)) == set(LINKS)


def test_the_caller_can_choose_the_columns_and_the_weights():
    frame = FRAME.rename(columns={"weight": "score"})
    assert Graph(frame, edge_weight=[7] * 5).edge_weight.tolist() == [7] * 5
    backwards = Graph(frame, edge_columns=["target", "source"])
    assert (backwards.names[:2], backwards.edge_weight) == (("a", "b"), None)


def test_a_frame_of_two_columns_is_read_whatever_its_index_is_called():
    frame = FRAME.set_axis(["a", "b", "weight"], axis=1).rename_axis("edge")
    assert Graph(frame).edges.tolist() == Graph(FRAME).edges.tolist()


def test_a_score_that_is_no_weight_is_named_with_the_remedy():
    frame = FRAME[["source", "target"]].assign(score=[1, 1, -0.5, 1, 1])
    with pytest.raises(ValueError, match=r"row 3: '-0.5' in column 'score' .* edge_columns="):
        Graph(frame)


def test_two_rows_of_integers_that_can_mean_only_one_thing_are_read():
    assert Graph([[0, 1], [1, 0]]).edges.tolist() == [[0, 1], [1, 0]]
    assert Graph([(0, 1), (1, 2)]).edges.T.tolist() == [[0, 1], [1, 2]]
    assert Graph([[0, 1, 1], [1, 0, 2]]).num_edges == 3
    assert Graph(torch.tensor([(0, 1), (2, 3)])).edges.T.tolist() == [[0, 2], [1, 3]]
    assert Graph(pd.DataFrame([(0, 1), (2, 3)])).edges.T.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("names", [("7", 7), ((0, 1), (1, 0)), (UUID(int=2), UUID(int=1))])
def test_names_keep_their_types(names):
    frame = pd.DataFrame([names], columns=["source", "target"])
    for edges in ([names], frame, frame.astype("category")):
        assert Graph(edges).names == names


def test_integer_names_are_never_taken_for_positions():
    club = nx.relabel_nodes(nx.karate_club_graph(), lambda node: node + 1)
    wanted = nx.pagerank(club, personalization={34: 1})
    best = sorted(wanted, key=wanted.get, reverse=True)[:3]
    assert top_pagerank(club, torch.tensor([34]), 3)[1] == [best]
    assert (top_pagerank(Graph(club).without_names(), [33], 3)[1] + 1).tolist() == [best]
    frame = pd.DataFrame({"a": np.array([2**63 + 1, 5], np.uint64), "b": [5, -2]})
    assert Graph(frame).names == (-2, 5, 2**63 + 1)
    assert Graph(nx.karate_club_graph()).names is None


def test_an_undirected_igraph_graph_with_a_loop_matches_igraph():
    graph = igraph.Graph([(0, 1), (1, 1), (1, 2), (1, 2)], n=4)
    wanted = graph.personalized_pagerank(reset_vertices=[0])
    assert personalized_pagerank(graph, 0)[0].tolist() == pytest.approx(wanted, abs=1e-5)


def test_the_attribute_that_holds_weights_can_be_chosen():
    rows = [(u, v, {"weight": 1, "flow": w}) for u, v, w in LINKS]
    wanted = top_pagerank(LINKS, "a")[0]
    other = igraph.Graph.TupleList(LINKS, directed=True, edge_attrs="flow")
    for graph in (nx.DiGraph(rows), other):
        torch.testing.assert_close(
            top_pagerank(Graph(graph, weight_attribute="flow"), "a")[0], wanted
        )
        with pytest.raises(ValueError, match="no edge has the attribute 'flux'"):
            Graph(graph, weight_attribute="flux")
    assert Graph(NETWORKX, weight_attribute=None).edge_weight.tolist() == [1] * 5


def test_undirected_adds_reverses_but_no_second_loop():
    graph = Graph([("a", "b", 2), ("b", "b", 3)], undirected=True)
    assert (graph.edges.tolist(), graph.edge_weight.tolist()) == ([[0, 1, 1], [1, 1, 0]], [2, 3, 2])


def test_names_survive_saving():
    names = [np.str_("a"), np.int64(7), (np.int32(1), "b"), 2.5]
    torch.save(Graph([[0, 2], [2, 1]], names=names), file := io.BytesIO())
    pinned = Path(__file__).with_name("graph_format_2.pt")
    for source in (io.BytesIO(file.getvalue()), pinned):
        graph = torch.load(source, weights_only=True)
        assert graph.names == ("a", 7, (1, "b"), 2.5)
        assert top_pagerank(graph, ["a"], 3)[1] == [["a", (1, "b"), 7]]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("seeds has 0, which is not a node", lambda: top_pagerank(LINKS, [0], 1)),
        ("2 nodes are called 'a'", lambda: Graph([[0], [1]], names=["a", "a"])),
        ("2 names for 3 nodes", lambda: Graph([[0], [1]], 3, names=["a", "b"])),
        ("node id 2", lambda: Graph([[0], [2]], names=["a", "b"])),
        ("names cannot be given", lambda: Graph(LINKS, names=list("wxyz"))),
        ("edge_weight cannot be given", lambda: Graph(FRAME, edge_weight=[1] * 5)),
        ("row 2: column 'target' has no node id", lambda: Graph([("a", "b"), ("a", None)])),
        ("all be pairs", lambda: Graph([("a", "b"), ("a", "c", 1)])),
        ("or an edge_index", lambda: Graph([["a", "b", "c"], ["b", "c", "a"]])),
        ("row 1: 'c' .* not a number", lambda: Graph([("a", "b", "c")])),
        ("pass edge_columns=", lambda: Graph(FRAME.set_axis(list("abc"), axis=1))),
        ("is for a data frame", lambda: Graph([[0], [1]], edge_columns=[1, 2])),
        ("DataFrame.* or torch.tensor", lambda: Graph([(0, 1), (2, 3)])),
        ("DataFrame.* or torch.tensor", lambda: Graph([[0, 1], [2, 3]])),
        ("DataFrame.* or torch.tensor", lambda: Graph([(0, 1, 5), (1, 2, 3)])),
        ("not a data frame", lambda: Graph.from_interactions(NUMBERED)),
        ("not booleans", lambda: top_pagerank(NUMBERED, np.array([True, False, True]), 1)),
        ("dict of weights as seeds", lambda: top_pagerank(LINKS, k=1, reset={"a": 1})),
        ("items of a user", lambda: top_pagerank(LINKS, "a", 1, exclude=np.ones((1, 2), bool))),
        ("must be finite", lambda: Graph(FRAME.assign(weight=np.nan))),
    ],
)
def test_bad_names_are_refused_with_their_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_tuple_that_names_a_node_is_one_query():
    grid = nx.grid_2d_graph(2, 2)
    assert top_pagerank(grid, (0, 1), 1)[1] == [[(0, 1)]]
    assert top_pagerank(grid, ((0, 1), (1, 1)), 1)[1] == [[(0, 1)], [(1, 1)]]


def test_the_node_view_of_networkx_is_a_list_of_queries():
    scores = personalized_pagerank(NETWORKX, NETWORKX.nodes)
    assert torch.equal(scores, personalized_pagerank(NETWORKX))


def test_a_list_of_numpy_booleans_is_a_mask():
    assert top_pagerank(NUMBERED, 0, 2, among=list(np.array([0, 1, 7]) > 1))[1] == [[7, None]]


def test_pandas_labels_are_never_read_in_another_order():
    graph, mask = Graph(LINKS), pd.Series({"d": True, "c": False, "b": False, "a": False})
    for query in ({"reset": mask}, {"reset": mask.to_frame().T}, {"seeds": "a", "among": mask}):
        with pytest.raises(ValueError, match="not the graph's nodes in order"):
            top_pagerank(graph, k=1, **query)
    mask = mask.reindex(graph.names)
    assert top_pagerank(graph, k=1, reset=mask)[1] == [["d"]]
    assert top_pagerank(graph, "a", 1, among=mask)[1] == [["d"]]
