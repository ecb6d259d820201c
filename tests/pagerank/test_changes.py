"""A changed Graph equals one that was built afresh."""

import pickle

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from fastppr import Graph, appnp, personalized_pagerank, top_pagerank

LINKS = [("a", "b", 2.0), ("b", "c", 1.0), ("c", "c", 4.0), ("c", "a", 0.5), ("b", "c", 3.0)]
NEW = [("d", "a", 1.5), ("e", "e", 1.0), ("a", "b", 1.0), ("e", "c", 7.0)]


def assert_same(graph, afresh):
    assert graph.names == afresh.names
    assert torch.equal(graph.edges, afresh.edges)
    assert torch.equal(personalized_pagerank(graph), personalized_pagerank(afresh))
    h = torch.eye(graph.num_nodes)
    assert torch.equal(appnp(h, graph), appnp(h, afresh))


def pairs(graph):
    return sorted(map(tuple, graph.edges.T.tolist()))


@pytest.mark.parametrize("asked_before", [False, True])
@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("undirected", [False, True])
def test_each_change_gives_the_graph_built_afresh(undirected, width, asked_before):
    links, new = ([row[:width] for row in rows] for rows in (LINKS, NEW))
    options = {"undirected": undirected, "normalize": "target", "self_loops": "add"}
    first = Graph(links, **options)
    if asked_before:
        top_pagerank(first, "a")
    graph = first.with_edges(new[:2]).with_edges([]).with_edges(pd.DataFrame(new[2:]))
    assert_same(graph, Graph(links + new, **options))
    assert_same(first, Graph(links, **options))

    graph = pickle.loads(pickle.dumps(graph.without_edges([("b", "c")])))
    rows = [row for row in links + new if row[:2] != ("b", "c")] + links[:1]
    assert_same(graph := graph.with_edges(links[:1]), Graph(rows, **options))
    assert_same(graph.without_nodes({"d"}), Graph([r for r in rows if "d" not in r], **options))
    assert "d" in graph and "d" not in graph.without_nodes(["d"])


def test_an_empty_graph_takes_the_names_of_its_first_edges():
    for empty in (Graph([], undirected=True), Graph(nx.Graph())):
        assert_same(empty.with_edges(LINKS), Graph(LINKS, undirected=True))
    assert pairs(Graph([[0], [1]]).with_edges([])) == [(0, 1)]


def test_a_missing_weight_is_one_and_no_weight_is_rounded():
    assert Graph([("a", "b")]).with_edges([("b", "a", 0.1)]).edge_weight.tolist() == [1, 0.1]
    counted = Graph([[0], [1]], edge_weight=[300]).with_edges([(1, 0)])
    assert counted.with_edges([(1, 1)], [0.1]).edge_weight.tolist() == [300, 1, 0.1]
    narrow = Graph([[0], [1]], edge_weight=torch.ones(1).bfloat16())
    assert narrow.with_edges([(1, 0)], [257]).edge_weight.tolist() == [1, 257]


def test_a_graph_keeps_its_direction():
    both = [(0, 1), (1, 0), (1, 2), (2, 1)]
    symmetric = torch.tensor([[0, 1], [1, 0]])
    for source in (nx.path_graph(2), igraph.Graph([(0, 1)]), symmetric):
        assert pairs(Graph(source).with_edges([(1, 2)])) == both
        emptied = Graph(source).without_edges([(1, 0)])
        assert pairs(emptied.with_edges([(1, 2)])) == both[2:]
    assert pairs(Graph(symmetric).with_edges(symmetric + 1)) == both
    for graph in (
        Graph(nx.DiGraph(both[:2])),
        Graph(symmetric, undirected=False),
        Graph([[0], [1]]).with_edges([(1, 0)]),
    ):
        assert pairs(graph.with_edges([(1, 2)])) == both[:3]


def test_integer_names_stay_names_and_ids_stay_ids():
    named = Graph(pd.DataFrame({"source": [10], "target": [20]}))
    for edges in ([(0, 10), (20, 1)], np.array([[0, 20], [10, 1]])):
        graph = named.with_edges(edges)
        assert (graph.names, pairs(graph)) == ((10, 20, 0, 1), [(0, 1), (1, 3), (2, 0)])
    graph = Graph([[0], [1]]).with_edges([(1, 4), (2, 4)]).without_nodes([1])
    assert (graph.num_nodes, pairs(graph)) == (5, [(2, 4)])


def test_a_large_changed_graph_agrees_within_the_tolerance():
    edges = torch.randint(5000, (2, 60_000), generator=torch.Generator().manual_seed(0))
    changed = Graph(edges[:, :-9], 5000, undirected=True).with_edges(edges[:, -9:])
    scores = (personalized_pagerank(g, 0) for g in (changed, Graph(edges, undirected=True)))
    torch.testing.assert_close(*scores, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("no edge from 'b' to 'a'", lambda: Graph(LINKS).without_edges([("a", "b"), ("b", "a")])),
        ("'x', which is not a node", lambda: Graph(LINKS).without_edges([("a", "x")])),
        ("'x', which is not a node", lambda: Graph(LINKS).without_nodes(["x"])),
        ("must be a list", lambda: Graph(LINKS).without_nodes("ab")),
        ("is ambiguous", lambda: Graph([[0], [3]]).without_nodes([0, 0, 1, 0])),
        ("not a whole graph", lambda: Graph(LINKS).with_edges(nx.Graph([("a", "x")]))),
        ("not a whole graph", lambda: Graph([[0], [1]]).with_edges(torch.eye(2).to_sparse())),
        ("must be finite", lambda: Graph(LINKS).with_edges([("a", "b")], [np.nan])),
        ("have only ids", lambda: Graph([[0], [1]]).with_edges([("a", "b")])),
        ("negative node id", lambda: Graph([[0], [1]]).with_edges([(0, -1)])),
        ("out of range", lambda: Graph([[0], [1]]).without_edges([(0, 5)])),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(message, change):
    with pytest.raises((ValueError, TypeError), match=message):
        change()


def test_saying_undirected_of_an_undirected_graph_changes_nothing():
    for source in (nx.path_graph(2), igraph.Graph([(0, 1)])):
        changed = Graph(source, undirected=True).with_edges([(1, 2)])
        assert pairs(changed) == [(0, 1), (1, 0), (1, 2), (2, 1)]
