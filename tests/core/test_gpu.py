"""The proofs that a GPU must give. Without one, those that can run on the pretend GPU do so.

That shows that these tests and fastppr's Python are sound, but only a real GPU proves the kernels.
The tests that take a `device` also run on a real GPU where there is one.
"""

import contextlib
import gc
import sys
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from support import assert_same_bits, awkward_edges, error, random_edges, with_gradients
from torch.utils.checkpoint import checkpoint

import fastppr
from fastppr import distributed
from fastppr._core import graph_cache, halves, structure

REAL = torch.cuda.is_available()
pytestmark = pytest.mark.usefixtures("gpu")
real_only = pytest.mark.skipif(not REAL, reason="needs a GPU")


@pytest.fixture
def graph(gpu):
    return fastppr.Graph(*awkward_edges("cuda"))


@pytest.fixture
def no_waits(request):
    @contextlib.contextmanager
    def watch_real():
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    @contextlib.contextmanager
    def watch_pretend():
        machine = request.getfixturevalue("machine")
        machine.reset_counts()
        yield
        assert not machine.waits

    return watch_real if REAL else watch_pretend


def captured(function):
    """A function that replays `function`, after the warm-up that torch asks for."""
    side, capture = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(capture):
        results = function()

    def replay():
        capture.replay()
        return [x.clone() for x in results]

    return replay


def forward_and_backward(function, *inputs):
    """Unlike `with_gradients`, this uploads nothing, so it can be captured."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    z = function(*inputs)
    return [z.detach(), *torch.autograd.grad(z, inputs, z.detach())]


def overwrite_freed_memory():
    """A real GPU shows a use of freed memory only if something else has been put there."""
    gc.collect(0)
    if REAL:
        junk = [torch.full((2**k,), -1, device="cuda") for k in range(5, 15) for _ in range(50)]
        del junk
        torch.cuda.empty_cache()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_calls_do_not_synchronise(graph, no_waits, dtype):
    h = torch.randn(graph.num_nodes, 9, device="cuda", dtype=dtype, requires_grad=True)
    on_host, on_gpu = torch.tensor(0.2), torch.full((4,), 0.2, device="cuda", requires_grad=True)
    with no_waits():
        for dropout in (0, 0.5):
            for alpha in (0.1, on_host, on_gpu[0]):
                fastppr.appnp(h, graph, 3, alpha, dropout).sum().backward()
            fastppr.propagate(h, graph, on_gpu, dropout).sum().backward()
    assert h.grad.isfinite().all()


def test_a_thousand_repeats_give_the_same_bits(graph):
    h = torch.randn(graph.num_nodes, 37, device="cuda")
    weight = torch.rand(graph.num_edges, device="cuda")

    def results():
        def learned(h, weight):
            return fastppr.appnp(h, graph, 3, dropout=0.3, seed=1, edge_weight=weight)

        plain = forward_and_backward(lambda h: fastppr.appnp(h, graph, 3), h)
        return plain + forward_and_backward(learned, h, weight)

    first = results()
    for _ in range(1000 if REAL else 1):
        assert_same_bits(results(), first)


def test_an_explicit_seed_gives_the_masks_of_the_cpu():
    edges, n = awkward_edges()
    graph, h = fastppr.Graph(edges, n, normalize="none"), torch.eye(n)

    def kept_entries(h, graph):  # Whole numbers, so the order of the sums does not matter.
        return fastppr.propagate(h, graph, [0, 1], 0.5, seed=7)

    wanted = forward_and_backward(lambda h: kept_entries(h, graph), h)
    got = forward_and_backward(lambda h: kept_entries(h, graph.to("cuda")), h.cuda())
    assert_same_bits([x.cpu() for x in got], wanted)
    assert not torch.equal(wanted[0], 2 * fastppr.propagate(h, graph, [0, 1]))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_graph_prepared_on_the_gpu_gives_the_results_of_the_cpu(weighted):
    edges, n = random_edges(6000, 20_000, symmetric=weighted), 6000
    weight = torch.rand(20_000).repeat(2) if weighted else None
    graph, h = fastppr.Graph(edges, n, weight), torch.randn(n, 3)
    moved = graph.to("cuda")
    for call in (lambda h, g: fastppr.appnp(h, g, 2, dropout=0.3, seed=1), fastppr.smooth):
        got = with_gradients(lambda h: call(h, moved), h.cuda())  # noqa: B023
        wanted = with_gradients(lambda h: call(h, graph), h)  # noqa: B023
        assert max(map(error, got, wanted)) < 1e-5


@pytest.mark.parametrize("form", ["Graph", "cached", "uncached", "matrix"])
def test_two_streams_share_a_graph_that_a_third_prepared(form):
    edges, n = awkward_edges("cuda")
    weight = torch.rand(edges.shape[1], device="cuda")
    inputs = [torch.randn(n, 300 if REAL else 3, device="cuda", dtype=torch.float64) for _ in "ab"]
    layer = fastppr.nn.APPNP(3, 0.1, cached=form == "cached")
    given, streams = [edges, weight], [torch.cuda.Stream() for _ in inputs]
    if form == "matrix":
        given = [torch.rand(n, n).sub(0.9).relu().to_sparse_csr().cuda()]
    wanted = [forward_and_backward(lambda h: layer(h, *given), h) for h in inputs]
    graph_cache._entries.clear()
    torch.cuda.synchronize()
    if form == "Graph":
        given = [fastppr.Graph(edges, n, weight)]
    layer(inputs[0].float(), *given)  # The two streams still have to make the float64 values.
    results = []
    for _ in range(20 if REAL else 2):
        for stream, h in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                results.append(forward_and_backward(lambda h: layer(h, *given), h))
    if form == "Graph":
        given.clear()  # It is dropped while its kernels may still be running.
    graph_cache._entries.clear()
    overwrite_freed_memory()
    torch.cuda.synchronize()
    for i, result in enumerate(results):
        assert_same_bits(result, wanted[i % 2])


def test_sixteen_bit_iterates_on_another_stream_and_in_a_capture():
    n, stream = halves.FEWEST_NODES, torch.cuda.Stream()
    edges, h = random_edges(n, 2 * n, "cuda", symmetric=True), torch.randn(n, 8, device="cuda")
    layer, half = fastppr.nn.APPNP(2, 0.1, cached=True), h.bfloat16()
    torch.cuda.synchronize()
    wanted = layer(h, edges)
    with torch.cuda.stream(stream):
        z = layer(half, edges)
    torch.cuda.synchronize()
    assert error(z, wanted) < 3 * error(wanted.bfloat16(), wanted)
    replay = captured(lambda: [layer(half, edges)])
    layer(h, edges, torch.rand(4 * n, device="cuda"))  # This replaces the captured operator.
    overwrite_freed_memory()
    assert torch.equal(*replay(), z)


def test_each_replay_of_a_capture_draws_new_masks(graph):
    h = torch.randn(graph.num_nodes, 4, device="cuda")
    replay = captured(
        lambda: forward_and_backward(lambda h: fastppr.appnp(h, graph, 3, 0.1, 0.5), h)
    )
    (z, grad), (next_z, _) = replay(), replay()
    assert not torch.equal(z, next_z)
    # The backward pass had the same masks: with z = M h and grad = Mᵀ z, ⟨grad, h⟩ = ⟨z, z⟩.
    assert error((grad * h).sum(), (z * z).sum()) < 1e-4


def test_a_number_in_a_cpu_tensor_can_be_captured_as_alpha(graph):
    h, alpha = torch.randn(graph.num_nodes, 4, device="cuda"), torch.tensor(0.25)
    replay = captured(lambda: forward_and_backward(lambda h: fastppr.appnp(h, graph, 3, alpha), h))
    wanted = forward_and_backward(lambda h: fastppr.appnp(h, graph, 3, 0.25), h)
    assert max(map(error, replay(), wanted)) < 1e-5


@pytest.mark.parametrize("case", ["learned weights", "seen by an uncached layer", "equal tensors"])
def test_one_forward_pass_prepares_a_cached_layer_for_capture(case):
    (edges, n), capture = awkward_edges("cuda"), torch.cuda.CUDAGraph()
    layer, copy = fastppr.nn.APPNP(3, 0.1, cached=True), edges.clone()
    inputs = [torch.randn(n, 4, device="cuda")]
    if case == "learned weights":
        inputs.append(torch.rand(edges.shape[1], device="cuda", requires_grad=True))
    if case == "seen by an uncached layer":
        fastppr.nn.APPNP(3, 0.1)(inputs[0], edges)

    def call(h, weight=None):
        return layer(h, edges, weight)

    call(*inputs)
    if case == "equal tensors":
        layer(inputs[0], copy)
    with torch.cuda.graph(capture):
        got = forward_and_backward(call, *inputs)
    capture.replay()
    assert_same_bits(got, forward_and_backward(call, *inputs))


@pytest.mark.parametrize("change", ["edges", "weights", "a full cache", "a matrix's values"])
def test_a_capture_keeps_what_it_reads_from_the_cache(change, monkeypatch):
    edges, n = awkward_edges("cuda")
    weight = torch.rand(edges.shape[1], device="cuda")
    given = [edges, weight]
    if change == "a matrix's values":  # Its duplicates give the operator a structure of its own.
        pointers = torch.arange(n + 1, device="cuda") * len(weight) // n
        parts = (pointers, edges[0].clone(), weight)
        methods = {"csr": lambda _: parts, "sparse_sizes": lambda _: (n, n)}
        given = [type("SparseTensor", (), methods)()]  # all of torch_sparse that fastppr reads
        monkeypatch.setitem(sys.modules, "torch_sparse", SimpleNamespace(SparseTensor=type(*given)))
    layer, h = fastppr.nn.APPNP(3, 0.1, cached=True), torch.randn(n, 4, device="cuda")
    replay = captured(lambda: [layer(h, *given), layer(h.double(), *given)])
    wanted = replay()
    if change == "a full cache":
        others = [random_edges(n, 1 + k, "cuda") for k in range(graph_cache.CAPACITY + 1)]
        for other in others:
            fastppr.nn.APPNP(0, 0.1, normalize=False)(h, other)
    else:
        if change != "edges":
            weight.copy_(torch.rand_like(weight))
            assert error(layer(h, *given), wanted[0]) > 0.01
        if change != "weights":
            stored = edges if change == "edges" else parts[1]
            stored.copy_(stored.flip(0))
            assert error(layer(h, *given), wanted[0]) > 0.01
    overwrite_freed_memory()
    assert_same_bits(replay(), wanted)


def test_a_reused_graph_is_reordered_but_never_under_a_capture(monkeypatch):
    monkeypatch.setattr(structure, "FEWEST_NODES_TO_REORDER_ON_GPU", 0)
    n = 8192
    ring = torch.randperm(n, device="cuda")
    edges, h = torch.stack([ring, ring.roll(1)]), torch.randn(n, 1, device="cuda")
    layer, weight = fastppr.nn.APPNP(2, 0.1, cached=True), torch.rand(n, device="cuda")
    monkeypatch.setattr(structure, "STEPS_BEFORE_REORDERING", 5)

    def both_passes():
        return forward_and_backward(lambda h: layer(h, edges, weight), h)

    before = captured(both_passes)  # The warm-up reaches the threshold.
    prepared = graph_cache._entries[-1].structure
    wanted = before()
    assert prepared.sequence is None
    layer(h, edges, weight)
    assert prepared.sequence is not None
    capture = torch.cuda.CUDAGraph()
    with torch.cuda.graph(capture):  # with no backward pass in the new order before it
        after = both_passes()
    overwrite_freed_memory()
    capture.replay()
    assert_same_bits(after, wanted)
    assert_same_bits(before(), wanted)


@pytest.mark.parametrize("changed", ["edges", "weights"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int16])
@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_a_write_that_torch_does_not_count_is_noticed(changed, dtype, dropout):
    edges, n = awkward_edges("cuda")
    given = {"edges": edges.to(dtype), "weights": torch.rand(edges.shape[1], device="cuda")}
    layer, h = fastppr.nn.APPNP(2, 0.1, dropout), torch.randn(n, 3, device="cuda")

    def results(*graph):
        torch.manual_seed(1)
        return forward_and_backward(lambda h: layer(h, *graph), h)

    before = results(*given.values())
    assert_same_bits(results(*given.values()), before)
    given[changed].data.view(-1)[-1:].add_(1)
    after = results(*given.values())
    assert not torch.equal(after[0], before[0])
    assert_same_bits(after, results(fastppr.Graph(given["edges"], n, given["weights"])))


@pytest.mark.parametrize("saved", ["nothing", "seed", "weights", "alpha"])
def test_a_checkpoint_saves_the_same_tensors_after_an_uncounted_write(saved):
    edges, n = awkward_edges("cuda")
    weight = torch.rand(edges.shape[1], device="cuda", requires_grad=saved == "weights")
    alpha = torch.tensor(0.1, device="cuda", requires_grad=True) if saved == "alpha" else 0.1
    layer, h = fastppr.nn.APPNP(2, alpha, 0.5 * (saved == "seed")), torch.randn(n, 3, device="cuda")

    def checkpointed(h):
        options = {"use_reentrant": False, "preserve_rng_state": False}
        return checkpoint(lambda h: layer(h.sin(), edges, weight).sin(), h, **options)

    before = forward_and_backward(checkpointed, h)
    edges.data.view(-1)[-1:].add_(1)
    assert not torch.equal(forward_and_backward(checkpointed, h)[1], before[1])


def test_an_error_that_only_the_outdated_graph_has_is_not_raised():
    edges, h = torch.tensor([[0, 1], [1, 0]], device="cuda"), torch.ones(2, 1, device="cuda")
    layer, weight = fastppr.nn.APPNP(2, 0.1), torch.tensor([-2.0, 3.0], device="cuda")
    layer(h, edges)
    with pytest.raises(ValueError, match="weighted degree -1"):
        layer(h, edges, weight)
    edges.data.copy_(torch.tensor([[0, 0], [1, 1]], device="cuda"))
    assert torch.equal(layer(h, edges, weight), layer(h, fastppr.Graph(edges, 2, weight)))


def test_a_capture_of_what_must_wait_says_why(graph):
    edges, h = graph.edges, torch.randn(graph.num_nodes, 2, device="cuda")
    layer, unseen = fastppr.nn.APPNP(3, 0.1), edges[:, 1:]
    layer(h, edges)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        for cause, call in (
            ("comparing a graph", lambda: layer(h, edges)),
            ("preparing a graph", lambda: layer(h, unseen)),
            ("preparing a graph", lambda: fastppr.Graph(edges, len(h))),
            ("checking ppnp's residual", lambda: fastppr.ppnp(h, graph)),
        ):
            with pytest.raises(RuntimeError, match=f"{cause}.* waits for the GPU"):
                call()
        fastppr.appnp(h, graph)  # The capture is still sound.


@real_only
def test_running_out_of_memory_leaves_the_process_usable(graph):
    one = torch.ones(1, 1, device="cuda")
    torch.cuda.empty_cache()
    width = torch.cuda.mem_get_info()[0] // (3 * 4 * graph.num_nodes)  # too large for the workspace
    with pytest.raises(torch.OutOfMemoryError):
        fastppr.appnp(one.expand(graph.num_nodes, width), graph)
    h = one.expand(graph.num_nodes, 2)
    assert error(fastppr.appnp(h, graph), fastppr.appnp(h.cpu(), graph.to("cpu"))) < 1e-5


def test_more_than_two_to_the_31_elements():
    n, width = (2**21 + 5, 1028) if REAL else (50, 12)
    if REAL:
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 5.5 * 4 * n * width:  # input, output and three buffers
            pytest.skip("needs 45 GiB of free GPU memory")
    graph, h = (
        fastppr.Graph(random_edges(n, 4 * n, "cuda"), n),
        torch.randn(n, width, device="cuda"),
    )
    z = fastppr.appnp(h, graph, 3)
    for columns in (slice(4), slice(-4, None)):  # No bit depends on the other columns.
        assert torch.equal(z[:, columns], fastppr.appnp(h[:, columns], graph, 3))


@real_only
@pytest.mark.parametrize("backend", [None, "nccl", "cuda:nccl", "cpu:gloo,cuda:nccl"])
def test_distributed_on_one_nccl_rank(graph, backend, monkeypatch):
    for library in ("NCCL", "GLOO"):
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    h = torch.randn(graph.num_nodes, 5, device="cuda")
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    try:
        got = with_gradients(lambda h: distributed.appnp(h, graph, dropout=0.5, seed=1), h)
        with pytest.raises(ValueError, match="on rank 0: K must be"):
            distributed.appnp(h, graph, K=-1)
    finally:
        dist.destroy_process_group()
    assert_same_bits(got, with_gradients(lambda h: fastppr.appnp(h, graph, dropout=0.5, seed=1), h))
