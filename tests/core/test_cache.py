"""The layers' graph cache is never stale, is bounded, and is freed with its inputs."""

import gc
import weakref

import networkx as nx
import pytest
import torch
from support import dense, error, random_edges

import fastppr
from fastppr import reference
from fastppr._core import graph_cache as cache
from fastppr.nn import APPNP

N, E = 10, 30


@pytest.fixture(autouse=True)
def empty_cache():
    cache._entries.clear()


def is_right(layer, x, edges, weight=None):
    wanted = reference.appnp(x.double().cpu(), dense(edges, len(x), weight), layer.K)
    return error(layer(x, edges, weight), wanted) < 1e-6


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int16])
def test_equal_content_is_prepared_once(device, dtype):
    edges, x = random_edges(N, E, device).to(dtype), torch.randn(N, 2, device=device)
    APPNP(2, 0.1)(x, edges)
    (entry,) = cache._entries
    APPNP(5, 0.3)(x, edges.clone())
    assert cache._entries == [entry]


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_writes_that_torch_does_not_see(dtype):
    layer, x = APPNP(3, 0.1), torch.randn(N, 2)
    edges, weight = random_edges(N, E).to(dtype), torch.rand(E)
    assert is_right(layer, x, edges, weight)
    edges.numpy()[1, -1] = N - 1
    assert is_right(layer, x, edges, weight)
    weight.data[0] = 9
    assert is_right(layer, x, edges, weight)
    assert is_right(layer, x, edges)


def test_an_id_that_differs_only_in_its_high_bits():
    layer, x, edges = APPNP(3, 0.1), torch.randn(N, 2), random_edges(N, E)
    layer(x, edges)
    edges.numpy()[0, 0] += 2**32
    with pytest.raises(ValueError, match="out of range"):
        layer(x, edges)


@pytest.mark.parametrize("cached", [False, True])
def test_the_graph_that_was_passed_is_used(device, cached):
    layer, x = APPNP(3, 0.1, cached=cached), torch.randn(N + 1, 2, device=device)
    edges, weight = random_edges(N, E, device), torch.rand(E, device=device)
    assert is_right(layer, x[:N], edges, weight)
    assert is_right(layer, x, edges, weight)
    assert is_right(layer, x, random_edges(N, E, device), weight)
    assert is_right(layer, x, edges, weight.mul_(3))
    assert is_right(layer, x, edges.add_(1), weight)


def test_changed_matrices_and_networkx_graphs():
    layer, x = APPNP(3, 0.1), torch.randn(N, 2)
    matrix, ring = torch.rand(N, N).to_sparse_csr(), nx.cycle_graph(N)
    for graph, change in (
        (matrix, lambda: matrix.values().numpy().fill(2)),
        (matrix, lambda: matrix.col_indices().numpy().fill(0)),
        (ring, lambda: ring.add_edge(0, 1, weight=4)),
    ):
        before = layer(x, graph)
        change()
        assert error(layer(x, graph), fastppr.appnp(x, fastppr.Graph(graph), 3)) < 1e-6
        assert error(layer(x, graph), before) > 0.01


def test_learned_weights_under_a_fused_optimiser(device):
    layer, x = APPNP(3, 0.1, cached=True), torch.randn(N, 2, device=device)
    edges, weight = random_edges(N, E, device), torch.nn.Parameter(torch.ones(E, device=device))
    optimizer = torch.optim.Adam([weight], 0.1, fused=True)
    for _ in range(3):
        layer(x, edges, weight).square().sum().backward()
        optimizer.step()
        with torch.no_grad():
            assert is_right(layer, x, edges, weight)
            assert is_right(layer, x, edges, weight.detach())


def test_inference_mode_then_training(device):
    layer, x = APPNP(3, 0.1, cached=True), torch.randn(N, 2, device=device)
    edges, weight = random_edges(N, E, device), torch.rand(E, device=device)
    with torch.inference_mode():
        made_inside = edges.clone()
        assert is_right(layer, x, made_inside, weight)
        assert is_right(layer, x, made_inside.add_(1), weight)
        layer(x, edges, weight)
    layer(x.requires_grad_(), edges, weight).sum().backward()
    assert x.grad.abs().sum() > 0


def test_it_is_bounded_and_freed_with_its_inputs():
    layer, x = APPNP(1, 0.1), torch.randn(N, 2)
    graphs = [random_edges(N, E) for _ in range(2 * cache.CAPACITY)]
    gc.disable()
    try:
        assert all(is_right(layer, x, edges) for edges in graphs)
        structures = [weakref.ref(entry.structure) for entry in cache._entries]
        assert len(structures) == cache.CAPACITY
        graphs.clear()
        assert not cache._entries and not any(structure() for structure in structures)
    finally:
        gc.enable()


class Propagated(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.edges = torch.randn(3000, 40), random_edges(3000, 30_000)

    def __len__(self):
        return 4

    def __getitem__(self, k):
        return APPNP(k, 0.1)(self.x, self.edges)


def test_forked_data_loader_workers(set_threads):
    set_threads(2)
    dataset = Propagated()
    wanted = [dataset[k] for k in range(4)]
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context="fork"
    )
    assert all(torch.equal(got, expected) for got, expected in zip(loader, wanted, strict=True))


def test_an_entry_outlives_the_first_of_two_equal_tensors():
    layer, x, first = APPNP(1, 0.1), torch.randn(N, 2), random_edges(N, E)
    second = first.clone()
    layer(x, first), layer(x, second)
    del first
    assert len(cache._entries) == 1
    layer(x, second.add_(1))
    assert len(cache._entries) == 1
    del second
    assert not cache._entries


def test_weights_that_are_frozen_between_updates(device):
    layer, x = APPNP(3, 0.1, cached=True), torch.randn(N, 2, device=device)
    edges, weight = random_edges(N, E, device), torch.nn.Parameter(torch.ones(E, device=device))
    optimizer = torch.optim.Adam([weight], 0.1, fused=True)
    for _ in range(2):
        assert is_right(layer, x, edges, weight.requires_grad_(False))
        weight.requires_grad_().grad = torch.randn_like(weight)
        optimizer.step()


def test_cached_layers_compare_nothing_when_warm(monkeypatch):
    layer, inputs = (
        APPNP(1, 0.1, cached=True),
        (torch.randn(N, 2), random_edges(N, E), torch.rand(E, 1)),
    )
    wanted = layer(*inputs)
    monkeypatch.setattr(cache, "_same", None)
    assert torch.equal(layer(*inputs), wanted)


def test_a_graphs_old_address_does_not_stand_for_it():
    graph, x = fastppr.Graph(random_edges(N, E), N), torch.randn(1, N, 2)
    edges = random_edges(N, E).int()
    cache._by_address[edges.data_ptr()] = graph._operator  # as after a move
    layer = APPNP(3, 0.1)
    assert error(torch.func.vmap(lambda x: layer(x, edges))(x), layer(x, edges)) < 1e-6


def test_a_repeated_call_is_checked_again_when_anything_differs():
    edges = random_edges(20, 60)
    graph, h = fastppr.Graph(edges, 20), torch.randn(20, 3)
    for x, arguments in [
        (h, (2, 0.1)),
        (h, (3, 0.1)),
        (h, (3, 0.2)),
        (h, (3, 0.2, 0.5)),
        (h.double(), (3, 0.2)),
        (h.half(), (3, 0.2)),
        (h.expand(2, 20, 3), (3, 0.2)),
        (h, (0, 0.2)),
        (h, (1, 0.2)),
    ] * 2:
        wanted = fastppr.appnp(x, fastppr.Graph(edges, 20), *arguments, seed=1)
        for _ in range(2):
            assert torch.equal(fastppr.appnp(x, graph, *arguments, seed=1), wanted)
    for x, K, seed in ((h, True, None), (h, 1.0, None), (h.to_sparse(), 1, None), (h, 1, "1")):
        with pytest.raises(TypeError, match="must be"):
            fastppr.appnp(x, graph, K, 0.2, seed=seed)
