import pytest
import torch
from support import assert_matches, dense, error, random_edges

import fastppr
from fastppr import Graph, appnp, ppnp, reference
from fastppr._core import native, solver


def residuals(z, h, matrix, alpha):
    z, h = z.double().cpu(), h.double().cpu()
    return (alpha * h + (1 - alpha) * matrix @ z - z).norm(dim=0) / (alpha * h).norm(dim=0)


def test_the_papers_path_of_seven_nodes(device):
    edges = torch.stack([torch.arange(6), torch.arange(1, 7)])
    edges = torch.cat([edges, edges.flip(0)], 1)
    graph, identity = Graph(edges.to(device)), torch.eye(7, device=device)
    limit = reference.ppnp(identity.double().cpu(), dense(edges, 7))
    assert limit[:, 0].tolist() == pytest.approx(
        [0.34, 0.24, 0.13, 0.08, 0.05, 0.03, 0.02], abs=0.005
    )
    assert error(ppnp(identity, graph), limit) < 1e-5
    gaps = [float((appnp(identity, graph, K).cpu() - limit).abs().max()) for K in (2, 10, 30, 200)]
    assert gaps[:2] == pytest.approx([0.143, 0.015], abs=0.0005)
    assert gaps[2] < 0.0005 and gaps[3] < 1e-6


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("rule", ["symmetric", "directed", "target", "source"])
@pytest.mark.parametrize("loops", ["keep", "none"])
def test_values_and_gradients(device, symmetric, rule, loops):
    edges, weight = random_edges(40, 90, device, symmetric), torch.rand(90).repeat(1 + symmetric)
    graph = Graph(edges, 40, weight.to(device), self_loops=loops, normalize=rule)
    matrix = dense(edges, 40, weight, self_loops=loops, normalize=rule)
    h = torch.randn(2, 40, 3, device=device)
    assert_matches(lambda h: ppnp(h, graph), lambda h: reference.ppnp(h, matrix), h)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.9, 1.0])
@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
def test_tol_bounds_each_columns_residual(symmetric, alpha, tol):
    edges = random_edges(60, 100, symmetric=symmetric)
    h = torch.randn(60, 3).double() * torch.tensor([1e-20, 1, 1e20])
    z = ppnp(h, Graph(edges, 60, self_loops="none"), alpha, tol)
    assert residuals(z, h, dense(edges, 60, self_loops="none"), alpha).max() <= tol


@pytest.mark.parametrize("nodes", [300, 513])
@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("rule", ["source", "symmetric"])
def test_tol_holds_where_a_hub_sums_equal_terms(device, nodes, undirected, rule):
    leaves = torch.arange(1, nodes)
    rules = {"normalize": rule, "self_loops": "none"}
    graph = Graph(torch.stack([leaves, 0 * leaves]), undirected=undirected, **rules)
    h, matrix = (1 + torch.rand(16)).expand(nodes, -1), dense(graph.edges, nodes, **rules)
    found = residuals(ppnp(h.to(device), graph.to(device)), h, matrix, 0.1)
    of_rounding = residuals(ppnp(h.double(), graph).float(), h, matrix, 0.1)
    assert (found <= 1e-5 + of_rounding).all()


@pytest.mark.parametrize("alpha", [0.001, 0.02, 0.5])
@pytest.mark.parametrize("rule", ["symmetric", "source"])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_the_default_is_reachable_in_float32(alpha, rule, scale):
    edges = random_edges(500, 1500)
    edges[1, :700] = 0
    edges = torch.cat([edges, edges.flip(0)], 1) if rule == "symmetric" else edges
    h = scale * torch.stack([torch.ones(500), torch.randn(500), torch.zeros(500)], 1)
    wanted = reference.ppnp(h.double(), dense(edges, 500, normalize=rule), alpha)
    assert error(ppnp(h, Graph(edges, 500, normalize=rule), alpha), wanted) < 1e-5


def test_failure_to_converge_is_an_error(device):
    edges, h = random_edges(30, 200, device, symmetric=True), torch.randn(30, 2, device=device)
    with pytest.raises(RuntimeError, match="did not converge"):
        ppnp(h, Graph(edges, 30), tol=1e-12)
    with pytest.raises(RuntimeError, match="did not converge"):
        ppnp(h, Graph(edges, 30, normalize="none"))


def test_a_non_finite_column_passes_through():
    graph, h = Graph(random_edges(30, 90), 30), torch.randn(30, 2)
    h[0, 0] = torch.inf
    z = ppnp(h, graph)
    assert not z[:, 0].isfinite().all() and error(z[:, 1:], ppnp(h[:, 1:], graph)) < 1e-6


@pytest.mark.parametrize("name", ["pubmed", "ms_academic"])
def test_graphs_too_large_for_the_dense_inverse(data_dir, name):
    graph = Graph(fastppr.data.load(data_dir / f"{name}.npz").adjacency)
    h = torch.randn(graph.num_nodes, 3)
    assert error(ppnp(h, graph), appnp(h.double(), graph, K=200)) < 1e-5


def test_a_denormal_column_is_no_failure():
    graph, h = (
        Graph(random_edges(30, 90, symmetric=True), 30, normalize="target"),
        torch.rand(30, 1),
    )
    assert error(ppnp(h * 1e-41, graph).double() * 1e41, ppnp(h, graph)) < 0.05


@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-6])
def test_a_small_alpha_is_solved_in_full(alpha):
    edges, h = random_edges(200, 300, symmetric=True), torch.randn(200, 2)
    wanted = reference.ppnp(h.double(), dense(edges, 200), alpha)
    gaps = (ppnp(h, Graph(edges, 200), alpha) - wanted).norm(dim=0)
    assert (gaps <= 1e-5 * h.norm(dim=0)).all()  # which the residual's bound implies here


def test_a_columns_bits_do_not_depend_on_which_others_are_refined(monkeypatch):
    edges = random_edges(500, 700)
    edges[1, :300] = 0  # scores pile up at this hub, which leaves some columns unfinished
    edges = torch.cat([edges, edges.flip(0)], 1)
    graph, h = Graph(edges, 500, self_loops="none", normalize="source"), torch.eye(500, 12)
    h[:, 1], h[:, 2] = 1, torch.randn(500)
    alone = torch.cat([ppnp(column, graph) for column in h.split(1, 1)], 1)
    refined, refine = [], solver._refine
    monkeypatch.setattr(
        solver, "_refine", lambda h, *a: refined.append(h.shape[1]) or refine(h, *a)
    )
    assert torch.equal(ppnp(h, graph), alone)
    assert 0 < sum(refined) < 12


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_graph_that_mixes_fast_takes_fewer_steps_and_a_wrong_guess_is_mended(
    symmetric, monkeypatch
):
    edges, h = random_edges(400, 8000, symmetric=symmetric), torch.randn(400, 3)
    graph, steps, chain = Graph(edges, 400), [], native.chain
    ppnp(h, graph)
    monkeypatch.setattr(native, "chain", lambda *a: steps.append(len(a[-1].steps)) or chain(*a))
    assert residuals(ppnp(h, graph), h, dense(edges, 400), 0.1).max() <= 1e-5
    assert sum(steps) < 18

    slow = random_edges(400, 400, symmetric=symmetric)
    monkeypatch.setattr(solver, "_radius", lambda operator: 0.25)
    assert residuals(ppnp(h, Graph(slow, 400)), h, dense(slow, 400), 0.1).max() <= 1e-5


@pytest.mark.parametrize("scale", [2.0**-1074, 2.0**-1040, 2.0**1019])
def test_float64_columns_at_the_ends_of_their_range(scale):
    edges, ones = random_edges(30, 90, symmetric=True), torch.ones(30, 1, dtype=torch.float64)
    wanted = reference.ppnp(ones, dense(edges, 30), 0.01) * scale
    assert (ppnp(ones * scale, Graph(edges, 30), 0.01) - wanted).abs().max() <= 1e-9 * scale
