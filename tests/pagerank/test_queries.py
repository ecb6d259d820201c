"""Each way of asking gives networkx's scores, exactly and by local push."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from fastppr import (
    Graph,
    SparseFeatures,
    models,
    pagerank_batches,
    pagerank_matrix,
    personalized_pagerank,
    top_pagerank,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")
NONE = -(2**31)
EITHER = pytest.mark.parametrize("eps", [None, 1e-8])
WEB = nx.gnm_random_graph(40, 90, seed=1, directed=True)  # it has sinks
QUERIES = [{7: 0.5, 3: 2, 11: 0}, 5, {0: 1e308, 39: 1e308}]
RESET = np.zeros((3, 40))
RESET[[0, 0, 1, 2, 2], [7, 3, 5, 0, 39]] = 1, 4, 1, 2, 2


def networkx_scores(graph, reset):
    found = [nx.pagerank(graph, 0.85, dict(enumerate(row)), 1000, 1e-13) for row in reset]
    return torch.tensor([[scores[node] for node in sorted(graph)] for scores in found])


@EITHER
def test_dicts_and_every_kind_of_matrix_ask_the_same(eps):
    scores = pagerank_matrix(WEB, QUERIES, eps=eps).to_dense()
    torch.testing.assert_close(scores, networkx_scores(WEB, RESET), atol=1e-5, rtol=0)
    dense = torch.tensor(RESET, requires_grad=True)
    twice = sp.coo_array(([1, 2, 2, 1, 2, 2], ([0, 0, 0, 1, 2, 2], [7, 3, 3, 5, 0, 39])))
    forms = (RESET, RESET.tolist(), twice, dense, dense.bfloat16(), dense.to_sparse_csr())
    for reset in (*forms, SparseFeatures(dense.detach().float())):
        assert torch.equal(pagerank_matrix(WEB, reset=reset, eps=eps).to_dense(), scores)
    for one in ({"seeds": QUERIES[0]}, {"reset": RESET[0]}, {"reset": dense[0].to_sparse()}):
        assert torch.equal(pagerank_matrix(WEB, eps=eps, **one).to_dense(), scores[:1])


def test_all_scores_in_float64_and_against_the_edges():
    scores = personalized_pagerank(WEB, reset=RESET, dtype=torch.float64, reverse=True)
    wanted = networkx_scores(WEB.reverse(), RESET)
    torch.testing.assert_close(scores.float(), wanted, atol=1e-7, rtol=0)
    assert (scores.sum(1) - 1).abs().max() < 1e-14


@EITHER
def test_only_reachable_nodes_are_listed(eps):
    chain = Graph([[0, 1], [1, 2]], 4)
    scores, nodes = top_pagerank(chain, [1, 3], 3, alpha=0.5, eps=eps, dtype=torch.float16)
    assert nodes.tolist() == [[1, 2, NONE], [3, NONE, NONE]]
    with pytest.raises(IndexError):
        torch.zeros(4)[nodes]
    torch.testing.assert_close(scores, torch.tensor([[2 / 3, 1 / 3, 0], [1, 0, 0]]).half())


@EITHER
def test_among_and_exclude_choose_nodes_without_changing_scores(eps):
    whole = pagerank_matrix(WEB, QUERIES, eps=eps).to_dense()
    among, left_out = torch.arange(40) % 3 > 0, torch.zeros(3, 40, dtype=torch.bool)
    left_out[[0, 0, 2], [7, 8, 1]] = True
    wanted = (whole * among * ~left_out).topk(6).values
    for allowed, exclude in (
        (among, [[7, 8, 7], [], {1}]),
        (among.tolist(), left_out),
        (set(among.nonzero()[:, 0].tolist()), sp.csr_array(left_out.numpy())),
    ):
        scores, nodes = top_pagerank(WEB, QUERIES, 6, eps=eps, among=allowed, exclude=exclude)
        assert torch.equal(scores, wanted)
        assert torch.equal(whole.gather(1, nodes.clamp(min=0)) * (nodes >= 0), wanted)


@EITHER
def test_a_user_is_recommended_only_items_that_they_lack(eps):
    ratings = sp.random_array((30, 20), density=0.2, rng=0).tocsr()
    graph = Graph.from_interactions(ratings)
    whole = sp.block_array([[None, ratings], [ratings.T, None]])
    for same in (torch.tensor(ratings.toarray()).to_sparse_csc(), ratings.toarray()):
        assert torch.equal(Graph.from_interactions(same).edges, graph.edges)
    wanted = networkx_scores(nx.from_scipy_sparse_array(whole), np.eye(30, 50))
    wanted[:, :30] = 0
    wanted[:, 30:][torch.tensor(ratings.toarray() > 0)] = 0
    found = pagerank_matrix(graph, range(30), eps=eps, among=range(30, 50), exclude="neighbours")
    torch.testing.assert_close(found.to_dense(), wanted, atol=1e-5, rtol=0)


@EITHER
def test_neighbours_of_a_query_are_those_of_all_its_nodes(eps):
    path = Graph([[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]])
    nodes = top_pagerank(path, [{0: 1, 3: 1}, 5, 2], 3, eps=eps, exclude="neighbours")[1]
    assert nodes.tolist() == [[5, 2, NONE], [NONE] * 3, [4, 5, NONE]]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("seeds has node id 40", {"seeds": [{40: 1}]}),
        ("seeds has the negative node id", {"seeds": [-1]}),
        ("nodes have no names", {"seeds": ["a"]}),
        ("list of node ids", {"seeds": [0.5]}),
        ("list of node ids", {"seeds": [[0, 1], [2]]}),
        ("pass a matrix of weights as reset", {"seeds": RESET}),
        ("query 1 has no node with a weight", {"seeds": [0, {1: 0}]}),
        ("query 0 has -1", {"seeds": {0: 2, 1: -1}}),
        ("query 0 has nan", {"reset": np.full(40, np.nan)}),
        ("must be numbers, got a str", {"seeds": {0: "1"}}),
        ("not both", {"seeds": [0], "reset": RESET}),
        (r"shape \[queries, 40\]", {"reset": RESET.T}),
        ("a list of nodes for each query", {"seeds": [0, 1], "exclude": [2, 3]}),
        ("exclude has 1 rows, but there are 2", {"seeds": [0, 1], "exclude": [[2]]}),
        ("exclude has node id 40", {"seeds": [0], "exclude": [[40]]}),
        ("mask of 40 nodes", {"seeds": [0], "among": [True, False]}),
        ("seeds is a set", {"seeds": {3, 7}}),
        ("lists a node twice", {"seeds": [set(torch.tensor([3, 3, 7]))]}),
        ("seeds is ambiguous", {"seeds": np.eye(40, dtype=int)[3]}),
        ("exclude is ambiguous", {"seeds": [0], "exclude": torch.eye(40, dtype=torch.uint8)[:1]}),
        ("exclude is ambiguous", {"seeds": [0], "exclude": [[0, 1] * 20]}),
        ("tolist.* or its to_dict", {"seeds": pd.Series({7: 1, 9: 3})}),
        ("tolist.* or its to_dict", {"seeds": pd.Series([1, 3], np.array([0, 1]))}),
        ("list of node ids", {"seeds": pd.Series([1.0, 3.0])}),
        ("lists a node twice", {"seeds": pd.Series([0.5, 0.5], [7, 7])}),
        ("degree_power must be between", {"degree_power": -1}),
        ("seed_side is for a Graph", {"seed_side": "target"}),
        ("among is ambiguous", {"seeds": [0], "among": [0, 1] * 20}),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(message, options):
    with pytest.raises((ValueError, TypeError), match=message):
        top_pagerank(WEB, k=3, eps=1e-3, **options)


def test_k_is_ten_by_default_and_at_most_the_number_of_nodes():
    assert top_pagerank(WEB, 0)[0].shape == (1, 10)
    assert torch.equal(top_pagerank(WEB, 0, 10**12)[1], top_pagerank(WEB, 0, 40)[1])


@EITHER
def test_batches_list_the_rows_of_the_top(eps):
    seeds = list(range(40)) * 3
    batches = list(pagerank_batches(WEB, seeds, 5, eps=eps, among=range(30)))
    table = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    scores, nodes = top_pagerank(WEB, seeds, 5, eps=eps, among=range(30))
    assert len(batches) > 1 and len(table["node"]) == (scores > 0).sum()
    assert np.array_equal(nodes[table["query"], table["rank"] - 1], table["node"])
    assert np.array_equal(scores[table["query"], table["rank"] - 1], table["score"])


def test_a_series_of_weights_is_one_query_and_a_column_of_nodes_is_many():
    named = Graph(nx.relabel_nodes(WEB, str))
    wanted = personalized_pagerank(WEB, {7: 1, 9: 3})
    for graph, weights in (
        (WEB, pd.Series({7: 1.0, 9: 3.0})),
        (WEB, pd.Series({9: 300, 7: 100})),
        (WEB, [pd.Series({7: 1, 9: 3})]),
        (named, pd.Series(["9", "7", "9", "9"]).value_counts()),
    ):
        assert torch.equal(personalized_pagerank(graph, weights), wanted)
    wanted = personalized_pagerank(WEB, [1, 3])
    for graph, column in (
        (WEB, pd.Series([1, 3])),
        (WEB, pd.Series([1, 3], [70, 90])),
        (named, pd.Series(["1", "3"], ["7", "9"])),
    ):
        assert torch.equal(personalized_pagerank(graph, column), wanted)


@EITHER
def test_a_set_is_a_query_whose_seeds_can_be_left_out(eps):
    sets, others = [{3, 7}, {5}], [[0], [1, 2]]
    wanted = pagerank_matrix(WEB, [{3: 1, 7: 1}, 5], eps=eps).to_dense()
    wanted[[0, 0, 1, 0, 1, 1], [3, 7, 5, 0, 1, 2]] = 0
    found = pagerank_matrix(WEB, sets, eps=eps, exclude_seeds=True, exclude=others)
    assert torch.equal(found.to_dense(), wanted)


@EITHER
@pytest.mark.parametrize("name", [int, str])
def test_unknown_nodes_are_skipped_and_counted_and_rows_keep_their_places(eps, name):
    graph = Graph(nx.relabel_nodes(WEB, name))
    a, b, x, y = map(name, (3, 7, 40, -1))
    assert a in graph and x not in graph and y not in graph and [a] not in graph
    wanted = pagerank_matrix(graph, [{a: 1, b: 3}, a], eps=eps).to_dense()
    for seeds, counts, rows in (
        ([{a: 1, x: 9, b: 3}, {x, y}, a], "3 of 6", [0, 2]),
        ([x, a, y], "2 of 3", [1]),
    ):
        with pytest.warns(UserWarning, match=f"skipped {counts} nodes in seeds"):
            found = pagerank_matrix(graph, seeds, eps=eps, skip_unknown=True).to_dense()
        torch.testing.assert_close(found[rows], wanted[-len(rows) :])
        assert found.sum() == pytest.approx(len(rows), abs=1e-4)
    with pytest.warns(UserWarning, match="among"), pytest.warns(UserWarning, match="exclude"):
        options = {"among": [a, x, b], "exclude": [[y, b]], "skip_unknown": True}
        assert pagerank_matrix(graph, [a], eps=eps, **options).col_indices().tolist() == [3]
    with pytest.warns(UserWarning, match="1 of 1"):
        assert not personalized_pagerank(graph, x, skip_unknown=True).any()


@EITHER
@pytest.mark.parametrize("reverse", [False, True])
def test_degree_power_divides_by_the_weight_that_leads_to_a_node(
    skewed, dense_pagerank, eps, reverse
):
    edges, weight = skewed(directed=True, weighted=True)
    graph, followed = Graph(edges, 300, weight / 100), edges.flip(0) if reverse else edges
    degrees = torch.bincount(followed[1], weight / 100, 300)
    wanted = dense_pagerank(followed, weight, 300, 0.15) / degrees.where(degrees > 0, 1) ** 0.6
    options = {"degree_power": 0.6, "reverse": reverse}
    close = {"atol": 1e-4, "rtol": 1e-3, "check_dtype": False}
    torch.testing.assert_close(personalized_pagerank(graph, **options), wanted, **close)
    best = top_pagerank(graph, k=5, eps=eps, **options)[0]
    torch.testing.assert_close(best, wanted.topk(5).values, **close)


@pytest.mark.parametrize("alpha", [0.1, 0.15, 0.5, 0.95])
@pytest.mark.parametrize("directed", [False, True])
def test_the_default_precision_holds_on_hubs_and_skewed_weights(skewed, directed, alpha):
    edges, weight = skewed(2000, 3000, directed, weighted=True)
    leaves = torch.arange(1, 2000)
    star = Graph(torch.stack([leaves // 500, leaves]), undirected=not directed)
    reset = np.vstack([np.ones(2000), np.eye(2000)[::97]])
    for graph in (star, Graph(edges, 2000, weight**4)):
        found = personalized_pagerank(graph, reset=reset, alpha=alpha)
        wanted = personalized_pagerank(graph, None, alpha, 1e-11, torch.float64, reset=reset)
        assert (found - wanted).abs().sum(1).max() < 1e-4


def test_pprgo_asks_for_a_prepared_graph():
    model, x, adjacency = models.PPRGo(models.MLP(2, 2)), torch.ones(3, 2), sp.eye_array(3)
    with pytest.raises(TypeError, match="second input must be"):
        model(x, adjacency)
    with pytest.raises(TypeError, match="second input must be"):
        model.mini_batches(x, adjacency, torch.arange(3))
