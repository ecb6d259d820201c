"""The same bits, whatever the threads, the internal order or the earlier calls."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_same_bits, with_gradients

import fastppr
from fastppr.graph import operator_of


def clustered(n=40_000, count=300_000):
    """Shuffled communities that reordering can find, and a hub."""
    source = torch.randint(n, (count,))
    target = source // 100 * 100 + torch.randint(100, (count,))
    target[:3000] = 0
    return torch.randperm(n)[torch.stack([source, target])], n


@pytest.mark.parametrize(
    ("width", "weighted", "dropout"), [(3, 0, 0), (7, 0, 0), (21, 1, 0.5), (70, 0, 0.5)]
)
def test_any_thread_count(set_threads, width, weighted, dropout):
    edges, n = clustered(count=1_100_000 if width == 3 else 100_000)
    edges[1, :30_000] = 0  # Several threads sum this hub's parts.
    graph = fastppr.Graph(edges, n, torch.rand(edges.shape[1]) if weighted else None)
    h = torch.randn(n, width)

    def results():
        return with_gradients(lambda h: fastppr.appnp(h, graph, 2, 0.1, dropout, seed=1), h)

    set_threads(1)
    wanted = results()
    graph.reorder()  # Later, it would start the trials anew.
    for threads in (1, 2, 3, 5, 16):
        set_threads(threads)
        for _ in range(6):  # enough for every way of splitting the work to be tried
            assert_same_bits(results(), wanted)


@pytest.mark.parametrize("self_loops", ["none", "keep", "add"])
@pytest.mark.parametrize("in_order", [False, True])
def test_any_thread_count_prepares_the_same_graph(set_threads, self_loops, in_order):
    edges, n = clustered()
    edges[0, ::50] = edges[1, ::50]
    edges = torch.cat([edges, edges.flip(0)], 1)
    weight, h = torch.rand(300_000).repeat(2), torch.randn(n, 1)
    if in_order:
        order = edges[0].argsort()
        edges, weight = edges[:, order], weight[order]

    def results(threads):
        set_threads(threads)
        graph = fastppr.Graph(edges, n, weight, self_loops=self_loops)
        assert operator_of(graph).undirected
        yield from with_gradients(lambda h: fastppr.appnp(h, graph, 2, dropout=0.5, seed=1), h)
        yield from fastppr.top_pagerank(graph, range(0, n, 20), 16, eps=1e-3)

    wanted = list(results(1))
    for threads in (2, 7):
        assert_same_bits(results(threads), wanted)


def test_reordering_changes_no_bit(device):
    edges, n = clustered()
    graph = fastppr.Graph(edges.to(device), n)
    h, weight = torch.randn(n, 5, device=device), torch.rand(edges.shape[1], device=device)

    def results():
        yield from with_gradients(lambda h: fastppr.appnp(h, graph, 2), h)
        yield from with_gradients(
            lambda h, w: fastppr.appnp(h, graph, 2, dropout=0.5, seed=1, edge_weight=w), h, weight
        )

    before = list(results())
    assert graph._given.structure.sequence is None
    graph.reorder()
    assert graph._given.structure.sequence is not None
    assert_same_bits(results(), before)


def test_only_a_reused_graph_is_reordered():
    graph, h = fastppr.Graph(*clustered()), torch.randn(40_000, 2)
    reordered = []
    for _ in range(6):
        with_gradients(lambda h: fastppr.appnp(h, graph), h)
        reordered.append(graph._given.structure.sequence is not None)
    assert not reordered[1] and reordered[-1]


def test_a_thousand_repeats(device):
    edges, n = clustered(3000, 30_000)
    graph, h = fastppr.Graph(edges.to(device), n), torch.randn(n, 12, device=device)
    first = fastppr.appnp(h, graph, 3)
    assert all(torch.equal(fastppr.appnp(h, graph, 3), first) for _ in range(1000))


def test_python_threads_share_a_graph_and_the_cache(device):
    edges, n = clustered(10_000, 50_000)
    edges, h = edges.to(device), torch.randn(n, 9, device=device)
    wanted = with_gradients(lambda h: fastppr.appnp(h, fastppr.Graph(edges, n)), h)
    graph, layer = fastppr.Graph(edges, n), fastppr.nn.APPNP(10, 0.1)
    inputs = [graph, edges, edges.clone()] * 12
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda given: with_gradients(lambda h: layer(h, given), h), inputs):
            assert_same_bits(got, wanted)


def test_deterministic_mode(device):
    edges, n = clustered(1000, 5000)
    graph, h = fastppr.Graph(edges.to(device), n), torch.randn(n, 3, device=device)
    inputs = (
        lambda h, w: fastppr.appnp(h, graph, edge_weight=w),
        h,
        torch.rand(5000, device=device),
    )
    wanted = with_gradients(*inputs)
    torch.use_deterministic_algorithms(True)
    try:
        assert_same_bits(with_gradients(*inputs), wanted)
    finally:
        torch.use_deterministic_algorithms(False)
