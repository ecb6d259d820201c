"""What a call costs a GPU in waits, copies and launches, and whether the pretend GPU can tell."""

import pytest
import torch
import torch.distributed as dist
import torch_geometric
from pretend_gpu.machine import EMULATED
from support import assert_same_bits, awkward_edges, dense, error, random_edges, with_gradients

import fastppr
from fastppr import _C, distributed, reference
from fastppr._core import graph_cache, sorting, structure
from fastppr.graph import operator_of

N, E = 60, 4000


@pytest.fixture
def graph(machine):
    return fastppr.Graph(random_edges(N, E, "cuda"), N)


@pytest.mark.parametrize("rule", ["symmetric", "directed", "none"])
@pytest.mark.parametrize("form", ["edges", "weights", "ones", "signed", "coo", "csr"])
def test_preparing_waits_three_times_at_most_and_copies_no_edges(machine, form, rule):
    edges, weight = random_edges(N, E), torch.rand(E)
    given = {
        "edges": (edges,),
        "weights": (edges, None, weight),
        "ones": (edges, None, torch.ones(E)),
        "signed": (edges, None, weight - 0.1),
        "coo": (torch.rand(N, N).to_sparse(),),
        "csr": (torch.rand(N, N).to_sparse_csr(),),
    }[form]
    on_gpu = [x if x is None else x.to("cuda") for x in given]
    h = torch.randn(N if len(given[0]) == N else N - 1, 2)
    x = h.cuda().requires_grad_()
    machine.reset_counts()
    z = fastppr.appnp(x, fastppr.Graph(*on_gpu, normalize=rule), 2, dropout=0.5, seed=1)
    z.sum().backward()
    assert len(machine.waits) <= 3 and machine.downloaded <= 8 * N + 200
    wanted = fastppr.appnp(h, fastppr.Graph(*given, normalize=rule), 2, dropout=0.5, seed=1)
    assert error(z, wanted) < 1e-5


@pytest.mark.parametrize("weighted", [False, True])
def test_new_edges_on_each_call_wait_three_times_at_most(machine, weighted):
    layer, x = fastppr.nn.APPNP(2, 0.1, 0.5), torch.randn(N, 2, device="cuda", requires_grad=True)
    batches = [random_edges(N, 200, "cuda") for _ in range(6)]  # All stay in the cache.
    for edges in batches:
        weight = torch.rand(200, device="cuda") if weighted else None
        machine.reset_counts()
        layer(x, edges, weight).sum().backward()
        assert len(machine.waits) <= 2 + weighted


def test_new_edges_take_under_half_of_pygs_launches(machine):
    x = torch.randn(N, 2, device="cuda", requires_grad=True)
    edges, counts = torch_geometric.utils.to_undirected(random_edges(N, 200)), []
    edges = edges[:, edges[0] != edges[1]].cuda()
    for kind in (fastppr.nn.APPNP, torch_geometric.nn.APPNP):
        machine.reset_counts()
        kind(10, 0.1)(x, edges).sum().backward()
        counts.append(len(machine.launches) + 10 * machine.launches.count("chain"))
    assert counts[0] < counts[1] / 2


def test_bad_graphs_get_the_errors_of_the_cpu(machine):
    edges, bad_pointers = torch.tensor([[0, 1, 2], [1, 2, 0]]), torch.tensor([0, 9, 2, 3])
    matrix = torch.sparse_csr_tensor(
        bad_pointers, edges[1], torch.ones(3), (3, 3), check_invariants=False
    )
    for given in (
        (edges, 2),
        (edges, 0),
        (edges - 1, 3),
        (edges - 1,),
        (edges + 2**32, 3),
        (edges + 2**32,),
        (edges, 3, torch.tensor([1, torch.nan, 1])),
        (edges, 3, torch.tensor([1, -5.0, 1])),
        (matrix,),
    ):
        messages = []
        for device in ("cpu", "cuda"):
            with pytest.raises(ValueError) as raised:
                fastppr.Graph(*(x.to(device) if torch.is_tensor(x) else x for x in given))
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


def test_graphs_without_edges_or_with_too_many_to_sort(machine, monkeypatch):
    monkeypatch.setattr(sorting, "MOST_ENTRIES", 100)
    for count in (0, 200):
        edges, h = random_edges(N, count), torch.randn(N, 2)
        graph, capture = fastppr.Graph(edges.cuda(), N), torch.cuda.CUDAGraph()
        x = h.cuda().requires_grad_()
        with torch.cuda.graph(capture):
            (got,) = torch.autograd.grad(fastppr.appnp(x, graph, 2, 0.1, 0.5, seed=1).sum(), x)
        capture.replay()
        z = fastppr.appnp(h.requires_grad_(), fastppr.Graph(edges, N), 2, 0.1, 0.5, seed=1)
        assert error(got, *torch.autograd.grad(z.sum(), h)) < 1e-5


def test_weighted_undirected_graphs_are_recognised(machine):
    edges, half = random_edges(N, 200, "cuda", symmetric=True), torch.rand(200, device="cuda")
    weight, h = half.repeat(2), torch.randn(N, 2, device="cuda")
    graph = fastppr.Graph(edges, N, weight)
    assert operator_of(graph).undirected
    assert (
        error(fastppr.ppnp(h, graph), reference.ppnp(h.cpu().double(), dense(edges, N, weight)))
        < 1e-4
    )
    for other in (torch.cat([half, half.roll(1)]), weight - 0.01):
        assert not operator_of(fastppr.Graph(edges, N, other)).undirected


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_weighted_graph_keeps_its_values_once_for_each_direction(machine, symmetric):
    edges = random_edges(N, 200, "cuda", symmetric=True)
    weight = torch.rand(200 if symmetric else 400, device="cuda").repeat(1 + symmetric)
    graph, h = fastppr.Graph(edges, N, weight), torch.randn(N, 2, device="cuda")
    machine.reset_counts()
    for dropout in (0, 0.5):
        with_gradients(lambda h: fastppr.appnp(h, graph, 2, 0.1, dropout), h)  # noqa: B023
    assert "permute" not in machine.launches
    assert len({operands.addresses for operands in operator_of(graph)._operands.values()}) == 2


@pytest.mark.parametrize("in_a_capture", [False, True])
def test_learned_weights_are_placed_as_often_whatever_k_is(graph, machine, in_a_capture):
    h, weight = torch.randn(N, 2, device="cuda"), torch.rand(E, device="cuda", requires_grad=True)
    with torch.cuda.graph(torch.cuda.CUDAGraph()) if in_a_capture else torch.enable_grad():
        machine.reset_counts()
        fastppr.appnp(h, graph, 10, edge_weight=weight).sum().backward()
    # The weights for the degrees, the values in the forward pass and in both directions of the
    # backward pass, and their gradient in both directions.
    assert machine.launches.count("permute") == 6
    assert len(machine.waits) == (0 if in_a_capture else 1)


def test_one_long_call_or_a_small_graph_is_not_reordered(machine, monkeypatch):
    n = 8192
    ring, h = torch.randperm(n, device="cuda"), torch.randn(n, 1, device="cuda")
    graph = fastppr.Graph(torch.stack([ring, ring.roll(1)]))
    prepared = operator_of(graph).structure
    for _ in range(9):
        prepared.count_steps(1000)
    monkeypatch.setattr(structure, "FEWEST_NODES_TO_REORDER_ON_GPU", n)
    for _ in range(3):
        prepared.count_steps(1000)
    assert prepared.sequence is None
    prepared.count_steps(1000)
    machine.reset_counts()
    fastppr.appnp(h, graph, 1)
    assert prepared.sequence is not None and len(machine.waits) == 1
    machine.reset_counts()
    fastppr.appnp(h.requires_grad_(), graph, 1, dropout=0.5).backward(h.detach())
    assert not machine.waits and "aten::_to_copy" not in machine.launches


def test_reordering_leaves_learned_weights_ready_for_capture(machine, monkeypatch):
    monkeypatch.setattr(structure, "FEWEST_NODES_TO_REORDER_ON_GPU", 0)
    monkeypatch.setattr(structure, "STEPS_BEFORE_REORDERING", 0)
    ring, layer = torch.randperm(8192, device="cuda"), fastppr.nn.APPNP(1, 0.1, cached=True)
    edges, h = torch.stack([ring, ring.roll(1)]), torch.ones(8192, 1, device="cuda")
    weight, capture = torch.rand(8192, device="cuda", requires_grad=True), torch.cuda.CUDAGraph()
    layer(h, edges, weight)
    assert graph_cache._entries[-1].structure.sequence is not None
    with torch.cuda.graph(capture):
        got = torch.autograd.grad(layer(h, edges, weight).sum(), weight)
    capture.replay()
    assert_same_bits(got, torch.autograd.grad(layer(h, edges, weight).sum(), weight))


def test_a_matrix_is_dropped_while_another_stream_sorts_its_transpose(machine):
    layer, stream = fastppr.nn.APPNP(1, 0.1), torch.cuda.Stream()
    matrix = torch.rand(N, N).tril().to_sparse_csr().cuda()
    h = torch.ones(N, 1, device="cuda", requires_grad=True)
    layer(h, matrix)
    with torch.cuda.stream(stream):
        torch.autograd.grad(layer(h, matrix).sum(), h)
    entries = len(graph_cache._entries)
    del matrix
    assert len(graph_cache._entries) == entries - 1 and not machine.timeline.faults
    torch.cuda.synchronize()


def test_a_capture_of_a_view_lasts_as_long_as_its_base(machine):
    (edges, n), capture = awkward_edges("cuda"), torch.cuda.CUDAGraph()
    layer, h, view = fastppr.nn.APPNP(2, 0.1, cached=True), torch.ones(n, 1).cuda(), edges[:, 5:]
    wanted = layer(h, view)
    with torch.cuda.graph(capture):
        z = layer(h, edges[:, 5:])
    del view
    capture.replay()
    assert torch.equal(z, wanted)
    entries = len(graph_cache._entries)
    del edges
    assert len(graph_cache._entries) == entries - 1


class LoneRank(dist.ProcessGroup):
    """A back end for torch.distributed that, like NCCL, serves only some devices."""

    def __init__(self, store, rank, size, timeout):
        super().__init__(rank, size)

    def allgather(self, outputs, given, options):
        self.alltoall_base(outputs[0][0], given[0])

    def alltoall_base(self, output, given, *sizes):
        assert f"{given.device.type}:" in dist.get_backend_config(), "no back end for this device"
        output.copy_(given)

    all_to_all_single = alltoall_base  # its name in newer releases of torch


@pytest.fixture(params=["cuda:lone", "cpu:lone,cuda:lone", "cpu:lone"])
def served(request):
    if not hasattr(dist.Backend, "LONE"):
        dist.Backend.register_backend("lone", LoneRank, devices=["cpu", "cuda"])
    dist.init_process_group(request.param, store=dist.HashStore(), rank=0, world_size=1)
    yield request.param
    dist.destroy_process_group()


def test_ranks_exchange_only_what_their_group_serves(served, graph):
    for on in (graph, graph.to("cpu")):
        h = torch.randn(N, 3, device=on.device)
        if f"{on.device.type}:" not in served:
            with pytest.raises(ValueError, match="no back end for tensors on"):
                distributed.appnp(h, on)
            continue
        got, wanted = (
            with_gradients(lambda h: call(h, on, 2, dropout=0.5, seed=1), h)  # noqa: B023
            for call in (distributed.appnp, fastppr.appnp)
        )
        assert_same_bits(got, wanted)


@pytest.mark.skipif(not EMULATED, reason="needs the build of make test-checked")
def test_calls_reach_the_cuda_source_on_the_current_stream(graph):
    h, stream = torch.randn(N, 2, device="cuda"), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    _C.take_emulated_launches()
    with torch.cuda.stream(stream):
        fastppr.appnp(h, graph, 3)
    torch.cuda.synchronize()
    assert _C.take_emulated_launches() == {(0, stream.cuda_stream): 4}


def test_the_machine_notices_races_and_memory_freed_under_work(machine):
    x, faults = torch.ones(3, device="cuda"), machine.timeline.faults
    with torch.cuda.stream(torch.cuda.Stream()):
        x.sum()
    assert "races with another stream" in faults.pop()
    del x
    assert "freed under the work" in faults.pop()
    x, capture = torch.ones(3, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(capture):
        x.neg()
    del x
    with pytest.raises(AssertionError, match="uses freed memory"):
        capture.replay()


def test_the_machine_notices_waits_in_a_capture_and_mixed_devices(machine):
    x, capture = torch.ones(3, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(capture):
        x.add_(1)
        for read in (x.tolist, x.nonzero, x.cpu, x[0].item, lambda: x[x > 0], lambda: x[[0]]):
            with pytest.raises(AssertionError, match="a wait inside a capture"):
                read()
    capture.replay()
    assert x.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
