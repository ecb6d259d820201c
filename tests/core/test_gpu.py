"""What only a real GPU can show. The other tests also run on one where it is present."""

import pytest
import torch
from support import awkward_edges, error

import fastppr
from fastppr._core import graph_cache

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def graph():
    return fastppr.Graph(*awkward_edges("cuda"))


def test_calls_do_not_synchronise(graph):
    h = torch.randn(graph.num_nodes, 9, device="cuda", requires_grad=True)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for dropout in (0, 0.5):
            fastppr.appnp(h, graph, dropout=dropout).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert h.grad.isfinite().all()


def test_two_streams_share_a_graph(graph):
    inputs = torch.randn(2, graph.num_nodes, 300, device="cuda")
    streams, results = [torch.cuda.Stream() for _ in inputs], []
    torch.cuda.synchronize()
    for _ in range(20):
        for stream, h in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                results.append(fastppr.appnp(h * 2, graph))
    torch.cuda.synchronize()
    assert all(
        torch.equal(z, fastppr.appnp(inputs[i % 2] * 2, graph)) for i, z in enumerate(results)
    )


def test_each_replay_of_a_capture_draws_new_masks(graph):
    h, capture = torch.randn(graph.num_nodes, 4, device="cuda"), torch.cuda.CUDAGraph()
    fastppr.appnp(h, graph, dropout=0.5)
    with torch.cuda.graph(capture):
        z = fastppr.appnp(h, graph, dropout=0.5)
    capture.replay()
    first = z.clone()
    capture.replay()
    assert not torch.equal(z, first)


def test_running_out_of_memory_leaves_the_process_usable(graph):
    one = torch.ones(1, 1, device="cuda")
    width = torch.cuda.mem_get_info()[0] // (3 * 4 * graph.num_nodes)  # too large for the workspace
    with pytest.raises(torch.OutOfMemoryError):
        fastppr.appnp(one.expand(graph.num_nodes, width), graph)
    h = one.expand(graph.num_nodes, 2)
    assert error(fastppr.appnp(h, graph), fastppr.appnp(h.cpu(), graph.to("cpu"))) < 1e-5


def test_a_capture_keeps_its_cache_entry():
    (edges, n), capture = awkward_edges("cuda"), torch.cuda.CUDAGraph()
    layer, h = fastppr.nn.APPNP(3, 0.1, cached=True), torch.randn(n, 4, device="cuda")
    wanted = layer(h, edges)
    with torch.cuda.graph(capture):
        z = layer(h, edges)
    others = [awkward_edges("cuda")[0] for _ in range(graph_cache.CAPACITY + 1)]
    for other in others:
        layer(h, other)
    capture.replay()
    assert torch.equal(z, wanted)
