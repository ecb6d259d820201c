"""eps="auto" finds 95% of the exact top k, repeats its choice, and says what it found."""

import numpy as np
import pytest
import torch

from fastppr import Graph, pagerank_matrix, personalized_pagerank, top_pagerank
from fastppr._pagerank.queries import single_seeds
from fastppr._pagerank.walk import Walk

N = 3000


def share_found(exact, nodes):
    best = exact.topk(nodes.shape[1]).values
    scores = exact.gather(1, nodes.clamp(min=0)) * (nodes >= 0)
    return ((scores >= 0.9999 * best[:, -1:]) & (scores > 0)).sum() / (best > 0).sum()


@pytest.mark.parametrize("power", [0, 0.5])
@pytest.mark.parametrize("directed", [False, True])
def test_the_target_is_met_on_all_queries(skewed, directed, power):
    edges, weight = skewed(N, 4 * N, directed, weighted=True)
    graph, seeds, said = Graph(edges, N, weight), torch.arange(0, N, 3), []
    exact = personalized_pagerank(graph, seeds, degree_power=power)
    exact[torch.arange(len(seeds)), seeds] = exact[:, ::2] = 0
    options = {"degree_power": power, "exclude_seeds": True, "among": range(1, N, 2)}
    _, nodes = top_pagerank(graph, seeds, 5, eps="auto", report=said.append, **options)
    assert share_found(exact, nodes) >= 0.95
    assert share_found(exact, top_pagerank(graph, seeds, 5, eps=1e-3, **options)[1]) < 0.95
    assert "of the exact top 5" in said[0]


def test_a_sparse_graph_is_pushed_with_the_same_bits_on_any_threads(skewed, with_threads):
    graph, said, found = Graph(skewed(N, N)[0], N), [], []
    for threads in (1, 3):
        with_threads(threads)
        found.append(pagerank_matrix(graph, k=5, report=said.append).to_dense())
    assert torch.equal(*found)
    assert said[0] == said[1] and said[0].startswith("a local push with eps = ")
    assert share_found(personalized_pagerank(graph), found[0].topk(5).indices) >= 0.95


@pytest.mark.parametrize(("seeds", "alpha"), [(range(64), 0.15), (range(99), 1), ([], 0.15)])
def test_few_or_trivial_queries_are_solved_exactly(skewed, seeds, alpha):
    graph = Graph(skewed()[0])
    auto, exact = (top_pagerank(graph, seeds, 5, alpha, eps=eps) for eps in ("auto", None))
    assert all(map(torch.equal, auto, exact))


@pytest.mark.parametrize("weighted", [False, True])
def test_lacking_mass_goes_by_degree_and_the_best_nodes_take_one_more_step(skewed, weighted):
    edges, weight = skewed(N, 2 * N, weighted=weighted)
    graph, seeds, eps = Graph(edges, N, weight), np.arange(5, N, 37), 1e-2
    walk, factors = Walk(graph, 0.15, eps), (np.arange(N) % 3).astype(np.float32)
    matrix = torch.sparse_coo_tensor(
        edges, weight if weighted else 1.0 + 0 * edges[0], (N, N), check_invariants=True
    ).double()
    degrees = matrix.sum(0).to_dense()
    component = personalized_pagerank(graph, 0, 0.01, dtype=torch.float64)[0] > 0
    plain = pagerank_matrix(graph, seeds, eps=eps).to_dense().double()
    lacking = (1 - plain.sum(1, keepdim=True)) * component[seeds, None]
    topped = plain + lacking * degrees * component / degrees[component].sum()
    stepped = 0.85 * (topped / degrees.clamp(min=1e-9)) @ matrix + 0.15 * torch.eye(N)[seeds]

    excluded = single_seeds(np.ones_like(seeds))
    rows = walk.rows(single_seeds(seeds), 3, False, excluded, factors, walk.background(factors))
    places = np.arange(len(seeds)).repeat(rows.lengths), rows.nodes
    kept, again = (
        np.isclose(rows.scores / factors[rows.nodes], x[places], 1e-4, 0) for x in (topped, stepped)
    )
    assert (kept | again).all() and not kept.all() and 1 not in rows.nodes
    assert not component[seeds].all() and (plain[places] == 0).any()  # hubs that were not reached


def test_a_few_long_rows_among_many_short_ones_are_not_overlooked():
    rng, nodes = np.random.default_rng(1), 2000
    linking = np.arange(10, nodes, 80)  # the other nodes are sinks, whose rows hold only themselves
    sources = rng.choice(linking, nodes + 150)
    targets = np.append(np.arange(nodes), rng.choice(linking, 150))
    graph = Graph(np.stack([sources, targets]), nodes, rng.random(len(sources)) + 0.1)
    assert (
        share_found(personalized_pagerank(graph), top_pagerank(graph, k=400, eps="auto")[1]) > 0.95
    )


@pytest.mark.parametrize("growth", [1.15, 2, 3])
def test_exact_scores_hold_where_weights_drive_the_walk_one_way(dense_pagerank, growth):
    path = torch.stack([torch.arange(39), torch.arange(1, 40)])
    graph = Graph(path, 40, growth ** path[0].double(), undirected=True)
    wanted = dense_pagerank(graph.edges.long(), graph.edge_weight, 40, 0.15)
    assert (personalized_pagerank(graph) - wanted).abs().sum(1).max() < 1e-4
