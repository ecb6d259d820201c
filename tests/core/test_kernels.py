"""Values and gradients of every set of kernels against the float64 oracle."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from support import assert_matches, assert_same_bits, awkward_edges, dense, error, with_gradients

import fastppr
from fastppr import reference
from fastppr._core.normalize import RULES
from fastppr._core.topology import SELF_LOOPS

TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-13}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_row_length_at_awkward_widths(kernels, dtype, weighted):
    edges, n = awkward_edges(kernels)
    weight = torch.rand(edges.shape[1], device=kernels) if weighted else None
    graph, matrix = fastppr.Graph(edges, n, weight), dense(edges, n, weight)
    for width in (1, 2, 3, 4, 5, 8, 9, 16, 17, 24, 31, 40, 47, 56, 64, 65, 131):
        assert_matches(
            lambda h: fastppr.appnp(h, graph, 3),
            lambda h: reference.appnp(h, matrix, 3),
            torch.randn(n, width, dtype=dtype, device=kernels),
            tolerance=TOLERANCE[dtype],
        )


@given(
    st.integers(1, 30),
    st.integers(0, 150),
    st.integers(1, 20),
    st.integers(0, 12),
    st.sampled_from([0, 0.05, 0.5, 1]),
    st.sampled_from(SELF_LOOPS),
    st.sampled_from(list(RULES)),
    st.sampled_from(["none", "fixed", "learned"]),
    st.booleans(),
)
@example(3, 5, 1, 1, 1, "none", "symmetric", "learned", False)  # the one step ignores the graph
def test_random_graphs(kernels, n, count, width, K, alpha, loops, rule, weights, symmetric):
    torch.manual_seed(n * count)
    edges, weight = torch.randint(n, (2, count)), torch.rand(count).double() + 0.1
    if symmetric:
        edges, weight = torch.cat([edges, edges.flip(0)], 1), weight.repeat(2)
    rules = {"self_loops": loops, "normalize": rule}
    fixed = weight if weights == "fixed" else None
    graph = fastppr.Graph(edges, n, fixed, **rules).to(kernels)
    h = torch.randn(n, width, dtype=torch.float64, device=kernels)
    learned = [weight.to(kernels)] if weights == "learned" and K and count else []
    got = with_gradients(
        lambda h, w=None: fastppr.appnp(h, graph, K, alpha, edge_weight=w), h, *learned
    )
    wanted = with_gradients(
        lambda h, w=fixed: reference.appnp(h.cpu(), dense(edges, n, w, **rules), K, alpha),
        h,
        *learned,
    )
    for a, b in zip(got, wanted, strict=True):
        assert (a.cpu() - b.cpu()).norm() <= 1e-11 * (1 + b.norm())


@pytest.mark.parametrize("n", [33, 400, 513])
def test_equal_terms_do_not_drift(kernels, n):
    graph = fastppr.Graph(torch.ones(n, n).nonzero().t().to(kernels))
    ones = torch.ones(n, 1, device=kernels)
    assert error(fastppr.appnp(ones, graph), ones) < 1e-5


@pytest.mark.parametrize("fill", [torch.ones, torch.randn])
def test_hub_of_a_million_neighbours(kernels, fill):
    leaves = 10**6
    spokes = torch.stack([torch.zeros(leaves, dtype=torch.long), torch.arange(1, leaves + 1)])
    graph = fastppr.Graph(torch.cat([spokes, spokes.flip(0)], 1).to(kernels))

    def star(h):
        z, link = h, (2 * (leaves + 1)) ** -0.5
        for _ in range(2):
            hub = z[:1] / (leaves + 1) + link * z[1:].sum(0)
            z = 0.9 * torch.cat([hub, z[1:] / 2 + link * z[:1]]) + 0.1 * h
        return z

    h = fill(leaves + 1, 1).to(kernels)
    assert_matches(lambda h: fastppr.appnp(h, graph, 2), star, h)


def test_learned_weights_on_every_row_length(kernels):
    edges, n = awkward_edges(kernels)
    graph = fastppr.Graph(edges, n)
    for width in (3, 29):
        assert_matches(
            lambda h, w: fastppr.appnp(h, graph, 2, edge_weight=w),
            lambda h, w: reference.appnp(h, dense(edges, n, w), 2),
            torch.randn(n, width, device=kernels),
            torch.rand(edges.shape[1], device=kernels) + 0.1,
        )


def test_three_term_and_clamped_steps(kernels):
    edges, n = awkward_edges(kernels)
    edges = torch.cat([edges, edges.flip(0)], 1)
    graph, matrix = fastppr.Graph(edges, n), dense(edges, n)
    h = 3 * torch.randn(n, 9, device=kernels)
    assert error(fastppr.ppnp(h, graph, 0.5), reference.ppnp(h.cpu().double(), matrix, 0.5)) < 1e-5
    y = start = h.cpu().double()
    for _ in range(4):
        y = (0.8 * matrix @ y + 0.2 * start).clamp(0, 1)
    assert error(fastppr.label_propagation(h, graph, K=4, beta=0.8, clamp=True), y) < 1e-5


@pytest.mark.parametrize("shape", [(700, 30), (30, 700), (5, 0), (0, 5)])
def test_sparse_features(kernels, shape):
    values = np.random.default_rng(0).normal(size=shape)
    matrix = sp.csr_array(values * (values > -1))
    features = fastppr.SparseFeatures(matrix).to(kernels)
    assert_matches(
        lambda w: fastppr.sparse_linear(features, w),
        lambda w: torch.tensor(matrix.toarray()) @ w,
        torch.randn(shape[1], 19, device=kernels),
    )


@pytest.mark.parametrize("columns", [1, 31, 32, 33, 64, 65, 200, 1100])
def test_sparse_features_with_dropout_apply_one_mask_at_every_width(kernels, columns):
    values = torch.rand(9, columns, device=kernels) + 1
    features = fastppr.SparseFeatures(values.to_sparse())

    def product(weight):
        return fastppr.sparse_linear(features, weight, 0.25, seed=3)

    kept = product(torch.eye(columns, device=kernels)) != 0
    assert abs(kept.float().mean() - 0.75) < 2 / kept.numel() ** 0.5
    matrix = (values * kept / 0.75).cpu().double()
    for width in (1, 3, 16, 70):
        assert_matches(product, lambda w: matrix @ w, torch.randn(columns, width, device=kernels))


def test_rows_that_are_written_past_the_cache(kernels):
    n = 100_000  # three buffers of 256 bytes a row exceed the last-level cache
    ring = torch.stack([torch.arange(n), torch.arange(n).roll(1)])
    graph = fastppr.Graph(ring.to(kernels), self_loops="none")

    def rolled(h):
        return 0.81 * h.roll(-2, 0) + 0.09 * h.roll(-1, 0) + 0.1 * h

    h = torch.randn(n, 64, device=kernels)
    assert_matches(lambda h: fastppr.appnp(h, graph, 2), rolled, h)


@pytest.mark.parametrize(("n", "width", "K"), [(0, 4, 3), (5, 0, 3), (5, 4, 0), (1, 1, 1)])
@pytest.mark.parametrize("dropout", [0, 1e-12])
def test_empty_sizes(kernels, n, width, K, dropout):
    graph = fastppr.Graph(torch.empty(2, 0, dtype=torch.long, device=kernels), n)
    h = torch.randn(n, width, device=kernels)
    assert_matches(lambda h: fastppr.appnp(h, graph, K, dropout=dropout), lambda h: h * 1, h)


def test_nodes_of_degree_zero_keep_their_teleport(kernels):
    graph = fastppr.Graph(torch.tensor([[0], [1]], device=kernels), 3, self_loops="none")
    h = torch.ones(3, 2, device=kernels)
    assert_matches(lambda h: fastppr.appnp(h, graph, 4, 0.25), lambda h: h / 4, h)


def test_a_nan_stays_in_its_column_and_component(kernels):
    graph = fastppr.Graph(torch.tensor([[0, 1], [1, 0]], device=kernels), 6)
    h = torch.ones(6, 3, device=kernels)
    h[1, 0] = torch.nan
    assert fastppr.appnp(h, graph).isnan().nonzero().tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_columns_bits_do_not_depend_on_the_width(kernels, weighted):
    edges, n = awkward_edges(kernels)
    graph = fastppr.Graph(
        edges, n, torch.rand(edges.shape[1], device=kernels) if weighted else None
    )
    h = torch.randn(n, 70, device=kernels)
    whole = fastppr.appnp(h, graph, 3, dropout=0.3, seed=1)
    parts = [
        fastppr.appnp(part, graph, 3, dropout=0.3, seed=1) for part in h.split([1, 7, 20, 42], 1)
    ]
    assert_same_bits([torch.cat(parts, 1)], [whole])
