"""float16 and bfloat16: the error is at most three times that of rounding the exact result once."""

import pytest
import torch
from support import error, with_gradients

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
def scaled_calls(monkeypatch):
    """Whether each half-precision chain kept its iterates in 16 bits."""
    calls, original = [], halves.column_scales

    def recording(*arguments):
        scales = original(*arguments)
        calls.append(scales is not None)
        return scales

    monkeypatch.setattr(halves, "column_scales", recording)
    return calls


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_every_set_of_kernels(kernels, dtype, dropout, scaled_calls):
    graph = skewed(kernels)
    for width in (3, 19):
        h = torch.randn(N, width, device=kernels).to(dtype)
        assert_within_three_roundings(lambda h: fastppr.appnp(h, graph, 4, 0.1, dropout, seed=1), h)
    assert set(scaled_calls) == {fastppr._C.has_halves(kernels == "cpu")}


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
def test_polynomials_whatever_their_range(device, coefficients):
    graph, h = skewed(device), torch.rand(N, 8, device=device).half() / 100
    assert_within_three_roundings(lambda h: fastppr.propagate(h, graph, coefficients), h, h)


def test_a_columns_bits_do_not_depend_on_the_others(kernels):
    graph = skewed(kernels)
    h = (torch.randn(N, 75) * 10.0 ** torch.randint(-20, 20, (75,))).to(kernels, torch.bfloat16)
    h[0, 0], h[:, 1] = torch.nan, 0
    whole = fastppr.appnp(h, graph, 2)
    parts = torch.cat([fastppr.appnp(part, graph, 2) for part in h.split([1, 2, 9, 63], 1)], 1)
    assert torch.equal(parts[:, 1:], whole[:, 1:]) and whole[:, 1:].isfinite().all()
    assert whole[0, 0].isnan() and whole[-1, 0].isfinite()


def test_a_batch_is_propagated_as_its_members_are(device):
    graph, h = skewed(device), torch.randn(2, N, 5, device=device).half()
    z, _ = with_gradients(lambda h: fastppr.appnp(h, graph), h)
    assert torch.equal(z[1], fastppr.appnp(h[1], graph))


@pytest.mark.parametrize("coefficients", [[0] * 16 + [1], [0.05] + [0.95 / 16] * 16])
def test_long_polynomials_on_a_mesh_where_roundings_pile_up(device, coefficients):
    ids = torch.arange(N).view(64, -1)
    edges = torch.cat([torch.stack([ids, ids.roll(1, axis)]).flatten(1) for axis in (0, 1)], 1)
    graph = fastppr.Graph(torch.cat([edges, edges.flip(0)], 1).to(device))
    h = torch.ones(N, 1, device=device).half()
    assert_within_three_roundings(lambda h: fastppr.propagate(h, graph, coefficients), h, h)
