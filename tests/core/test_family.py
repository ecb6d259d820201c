"""The relatives of APPNP, against PyG, networkx and the dense oracle."""

import networkx as nx
import pytest
import torch
import torch_geometric.nn as pyg
from support import assert_matches, dense, error, random_edges

import fastppr
from fastppr import Graph

N = 40


@pytest.mark.parametrize("coefficients", [[2.0], [0, 1], [0.5, 0, -1, 0], [0.1] * 11])
def test_propagate_is_a_polynomial(device, coefficients):
    edges = random_edges(N, 150, device)
    graph, matrix = Graph(edges, N), dense(edges, N)
    h, tensor = torch.randn(N, 3, device=device), torch.tensor(coefficients, device=device).float()

    def oracle(h, terms=coefficients):
        return sum(c * matrix.matrix_power(k) @ h for k, c in enumerate(terms))

    assert_matches(lambda h: fastppr.propagate(h, graph, coefficients), oracle, h)
    assert_matches(lambda h, c: fastppr.propagate(h, graph, c), oracle, h, tensor)


@pytest.mark.parametrize("gamma", [0.5, 1.0])
@pytest.mark.parametrize("rule", ["symmetric", "target"])
def test_smoothing_and_its_limit_in_each_component(gamma, rule):
    club = nx.karate_club_graph()
    edges = Graph(nx.disjoint_union(club, nx.path_graph(4))).edges
    graph, matrix = Graph(edges, normalize=rule), dense(edges, 38, normalize=rule)
    h = torch.randn(38, 2).double()
    step = torch.eye(38) - gamma * (torch.eye(38) - matrix)
    assert error(fastppr.smooth(h, graph, 3, gamma), step.matrix_power(3) @ h) < 1e-12
    limit = fastppr.smooth(h, graph, 1000, gamma)
    if rule == "symmetric":
        limit = limit / (edges[0].bincount()[:, None] + 1.0).double().sqrt()
    assert limit[:34].std(0).max() < 1e-10 and limit[34:].std(0).max() < 1e-10
    assert (limit[0] - limit[-1]).abs().min() > 1e-3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["bool", "ids", "scores", "all"])
def test_label_propagation_matches_pyg(device, weighted, form):
    edges, y = random_edges(N, 80, symmetric=True), torch.randint(4, (N,))
    weight = torch.rand(160) / 2 if weighted else None
    mask = {"bool": torch.rand(N) < 0.6, "all": None}.get(form, torch.arange(0, N, 2))
    y = torch.rand(N, 4) if form == "scores" else y
    wanted = pyg.LabelPropagation(20, 0.9)(y, edges, mask, weight)
    graph = Graph(
        edges, N, weight, self_loops="none", normalize="none" if weighted else "symmetric"
    ).to(device)
    got = fastppr.label_propagation(y.to(device), graph, mask, 20, 0.9, clamp=True)
    assert error(got, wanted) < 1e-5


@pytest.mark.parametrize("scale", [None, 0.7])
def test_correct_and_smooth_matches_pyg(device, scale):
    edges, soft = random_edges(N, 80, symmetric=True), torch.randn(N, 4).softmax(1)
    mask = torch.rand(N) < 0.3
    y = torch.randint(4, (int(mask.sum()),))
    theirs = pyg.CorrectAndSmooth(20, 0.9, 30, 0.7, autoscale=scale is None, scale=scale or 1)
    settings = {"correct_steps": 20, "correct_beta": 0.9, "smooth_steps": 30, "smooth_beta": 0.7}
    graph = Graph(edges.to(device), N, self_loops="none")
    got = fastppr.correct_and_smooth(
        soft.to(device), y, mask, graph, scale=scale, clamp=True, **settings
    )
    assert error(got, theirs(soft, y, mask, edges)) < 1e-5


def test_correct_and_smooth_reads_its_mask_once_and_refuses_logits_before_any_step(machine):
    graph, mask = Graph(random_edges(N, 80, "cuda"), N), torch.arange(N, device="cuda") < 5
    logits, y = torch.randn(N, 4, device="cuda"), torch.zeros(5, dtype=torch.long, device="cuda")
    machine.reset_counts()
    with pytest.raises(ValueError, match="must sum to 1"):
        fastppr.correct_and_smooth(logits, y, mask, graph)
    assert "chain" not in machine.launches
    machine.reset_counts()
    fastppr.correct_and_smooth(logits.softmax(1), y, mask, graph, correct_steps=1, smooth_steps=1)
    assert machine.launches.count("aten::nonzero") == 1


@pytest.mark.parametrize("directed", [False, True])
def test_pagerank_matches_networkx(device, directed):
    graph = nx.gnm_random_graph(90, 170, seed=0, directed=directed)  # with sinks
    graph.add_edge(3, 3)
    for u, v in graph.edges:
        graph[u][v]["weight"] = float(torch.rand(())) + 0.1
    rows = [nx.pagerank(graph, 0.8, {seed: 1}, 1000, 1e-13).values() for seed in range(70)]
    wanted, prepared = torch.tensor([list(row) for row in rows]), Graph(graph).to(device)
    assert error(fastppr.personalized_pagerank(graph, range(70), 0.2), wanted) < 1e-5
    scores, nodes = fastppr.top_pagerank(prepared, range(70), 3, 0.2)
    assert error(scores, wanted.topk(3).values) < 1e-5
    assert error(scores, wanted.gather(1, nodes.cpu().clamp(min=0)) * (nodes.cpu() >= 0)) < 1e-5


def test_networkx_seeds_are_its_nodes():
    numbered = nx.Graph([(2, 0), (0, 1), (1, 3)])
    for graph, seed, order in (
        (numbered, 2, range(4)),
        (nx.Graph([(9, "a"), ("a", 0)]), 0, (9, "a", 0)),
    ):
        wanted = nx.pagerank(graph, 0.85, {seed: 1}, 1000, 1e-13)
        got = fastppr.personalized_pagerank(graph, [seed])[0]
        assert got.tolist() == pytest.approx([wanted[node] for node in order], abs=1e-5)
    with pytest.raises(ValueError, match="seeds has node id 7"):
        fastppr.personalized_pagerank(numbered, [7])


def test_the_evidence_at_a_hub_is_not_clamped_away():
    leaves = torch.arange(1, 81)
    star = Graph(
        torch.stack([torch.cat([0 * leaves, leaves]), torch.cat([leaves, 0 * leaves])]),
        self_loops="none",
    )
    y = (torch.arange(81) > 20).long()  # 20 leaves of one class and 60 of the other
    hub = fastppr.label_propagation(y, star, leaves, K=51)[0]
    assert hub[1] / hub[0] == pytest.approx(3, rel=1e-4)
    hub = fastppr.correct_and_smooth(torch.full((81, 2), 0.5), y[1:], leaves, star)[0]
    assert hub[1] > 2 * hub[0]


@pytest.mark.parametrize("K", [1, 3])
def test_labels_are_clamped_even_if_nothing_spreads(K):
    y, graph = 3 * torch.randn(N, 2), Graph(random_edges(N, 80), N)
    assert torch.equal(fastppr.label_propagation(y, graph, K=K, beta=0, clamp=True), y.clamp(0, 1))
