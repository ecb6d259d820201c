"""float16 and bfloat16: the error is at most three times that of rounding the exact result once."""

import functools
import itertools

import pytest
import torch
from support import awkward_edges, error, with_gradients

import fastppr
from fastppr._core import halves

N = halves.FEWEST_NODES
DTYPES = [torch.float16, torch.bfloat16]


def skewed(device, directed=False, weighted=False, **rules):
    """Degrees from 0, as the last node has, to past a hub's."""
    edges = torch.stack([torch.randint(N - 1, (5 * N,)), ((N - 1) * torch.rand(5 * N) ** 4).long()])
    weight = torch.rand(5 * N) + 0.01 if weighted else None
    if not directed:
        edges, weight = torch.cat([edges, edges.flip(0)], 1), weight.repeat(2) if weighted else None
    return fastppr.Graph(edges, N, weight, **rules).to(device)


def assert_within_three_roundings(function, h, grad=None):
    grad = torch.randn(h.shape).to(h) if grad is None else grad
    results = []
    for dtype in (h.dtype, torch.float64):
        x = h.to(dtype).detach().requires_grad_()
        z = function(x)
        results.append((z, *torch.autograd.grad(z, x, grad.to(dtype))))
    for got, exact in zip(*results, strict=True):
        assert got.dtype == h.dtype
        assert error(got, exact) <= 3 * error(exact.to(h.dtype), exact) + 1e-12


@pytest.fixture
def formats(monkeypatch):
    """The format of each chain on bfloat16."""
    chosen, original = [], halves.format_for

    def recording(*arguments):
        chosen.append(original(*arguments))
        return chosen[-1]

    monkeypatch.setattr(halves, "format_for", recording)
    return chosen


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_every_set_of_kernels(kernels, weighted, dropout, formats):
    graph = skewed(kernels, weighted=weighted)
    for width in (3, 19):
        h = torch.randn(N, width, device=kernels).bfloat16()
        assert_within_three_roundings(lambda h: fastppr.appnp(h, graph, 4, 0.1, dropout, seed=1), h)
    assert set(formats) == {halves.BFLOAT16_ENDS if dropout else halves.BFLOAT16}


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 21])
def test_float32_iterates_give_the_float32_result_rounded_once(kernels, width, formats):
    edges, n = awkward_edges(kernels)
    graph, h = fastppr.Graph(edges, n), torch.randn(n, width, device=kernels).bfloat16()
    h[:3, 0] = torch.tensor([1e-39, -3e38, 1e30])
    for K in (1, 3):
        wanted = fastppr.appnp(h.float(), graph, K).bfloat16()
        assert torch.equal(fastppr.appnp(h, graph, K), wanted)
    assert set(formats) == {halves.BFLOAT16_ENDS}


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e20])
@pytest.mark.parametrize("outlier", [1e35, torch.inf, torch.nan])
def test_no_value_of_a_column_harms_those_that_it_does_not_reach(kernels, size, outlier, formats):
    graph, h = skewed(kernels), (size * torch.randn(N, 2, device=kernels)).bfloat16()
    wanted = fastppr.appnp(h, graph, 2)
    h[-1] = outlier  # on the node without edges
    assert torch.equal(fastppr.appnp(h, graph, 2)[:-1], wanted[:-1])
    assert set(formats) == {halves.BFLOAT16}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("hubs", [1, 2, 8, 32])
@pytest.mark.parametrize("rule", ["symmetric", "source"])
def test_a_few_hubs_that_hold_most_entries(device, dtype, hubs, rule):
    n = 30_000
    edges = torch.stack([torch.randint(hubs, (2 * n,)), torch.arange(n).repeat(2)])
    graph = fastppr.Graph(edges.to(device), n, undirected=True, normalize=rule)
    h = torch.randn(n, 4, device=device).to(dtype)
    assert_within_three_roundings(lambda h: fastppr.appnp(h, graph), h)
    assert_within_three_roundings(lambda h: fastppr.propagate(h, graph, [0] * 6 + [1]), h)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", ["symmetric", "target", "source"])
@pytest.mark.parametrize(("directed", "weighted"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_kinds_of_graph_and_input(device, dtype, rule, directed, weighted):
    graph = skewed(device, directed, weighted, normalize=rule)
    for fill in (torch.randn, torch.rand, torch.ones):
        if fill is not torch.ones or rule == "symmetric":  # the others keep ones exactly
            h = fill(N, 9, device=device).to(dtype)
            assert_within_three_roundings(lambda h: fastppr.appnp(h, graph), h, h)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(torch.float16, 1e-6), (torch.float16, 1e3), (torch.bfloat16, 1e-30), (torch.bfloat16, 1e30)],
)
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_small_and_large_gradients_on_few_nodes(device, dtype, scale, dropout):
    graph, h = skewed(device), (scale * torch.randn(N, 8, device=device)).to(dtype)
    grad = h * (torch.arange(N, device=device) % 100 == 0)[:, None]
    assert_within_three_roundings(
        lambda h: fastppr.appnp(h, graph, 10, 0.1, dropout, seed=1), h, grad
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ring", [False, True])
def test_a_hub_of_a_million(device, dtype, ring):
    leaves = torch.arange(1, 10**6 + 1)
    edges = torch.stack([0 * leaves, leaves])
    edges = torch.cat([edges, torch.stack([leaves, leaves.roll(1)])], 1) if ring else edges
    graph = fastppr.Graph(torch.cat([edges, edges.flip(0)], 1).to(device))
    h = torch.stack([torch.ones(10**6 + 1), torch.randn(10**6 + 1)], 1).to(device, dtype)
    assert_within_three_roundings(lambda h: fastppr.appnp(h, graph), h, h)


@pytest.mark.parametrize(
    "coefficients", [[0, 0, 1], [0.25] * 4, [1, -2, 1], [1, 1e-9, 1e-9], [1e3] * 5, [0.02] * 50]
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_polynomials_whatever_their_range(device, dtype, coefficients):
    graph, h = skewed(device), torch.rand(N, 8, device=device).to(dtype) / 100
    assert_within_three_roundings(lambda h: fastppr.propagate(h, graph, coefficients), h, h)


def test_dropout_amplifies_nodes_without_edges_but_not_their_roundings():
    graph = fastppr.Graph(skewed("cpu").edges, N + 200)
    for seed, fill in itertools.product(range(4), (torch.randn, torch.rand)):
        h = fill(graph.num_nodes, 8).bfloat16()
        call = functools.partial(fastppr.appnp, graph=graph, dropout=0.1, seed=seed)
        assert_within_three_roundings(call, h, h)


@pytest.mark.parametrize("rule", ["symmetric", "source"])
def test_a_directed_mesh_which_does_not_average_its_roundings(rule):
    ids = torch.arange(2 * N).view(64, -1)
    edges = [torch.stack([ids, ids.roll(by, (0, 1))]) for by in ((0, 1), (1, -1), (1, 0), (1, 1))]
    graph = fastppr.Graph(torch.cat(edges, 1).flatten(1).sort(0).values, normalize=rule)
    for value in (1.1, 1.3, 1.5, 1.7):
        h = torch.full((2 * N, 1), value).bfloat16()
        assert_within_three_roundings(lambda h: fastppr.appnp(h, graph, 6, 0.01), h, h)


def test_a_columns_bits_do_not_depend_on_the_others(kernels):
    graph = skewed(kernels)
    h = (torch.randn(N, 75) * 10.0 ** torch.randint(-20, 20, (75,))).to(kernels, torch.bfloat16)
    h[0, 0], h[:, 1] = torch.nan, 0
    whole = fastppr.appnp(h, graph, 2)
    parts = torch.cat([fastppr.appnp(part, graph, 2) for part in h.split([1, 2, 9, 63], 1)], 1)
    assert torch.equal(parts[:, 1:], whole[:, 1:]) and whole[:, 1:].isfinite().all()
    assert whole[0, 0].isnan() and whole[-1, 0].isfinite()


def test_a_batch_is_propagated_as_its_members_are(device):
    graph, h = skewed(device), torch.randn(2, N, 5, device=device).bfloat16()
    z, _ = with_gradients(lambda h: fastppr.appnp(h, graph), h)
    assert torch.equal(z[1], fastppr.appnp(h[1], graph))


@pytest.mark.parametrize("coefficients", [[0] * 16 + [1], [0.05] + [0.95 / 16] * 16])
def test_long_polynomials_on_a_mesh_where_roundings_pile_up(device, coefficients):
    ids = torch.arange(N).view(64, -1)
    edges = torch.cat([torch.stack([ids, ids.roll(1, axis)]).flatten(1) for axis in (0, 1)], 1)
    graph = fastppr.Graph(torch.cat([edges, edges.flip(0)], 1).to(device))
    h = torch.ones(N, 1, device=device).bfloat16()
    assert_within_three_roundings(lambda h: fastppr.propagate(h, graph, coefficients), h, h)
