"""What is particular to the CUDA kernels: launch settings, hubs and freedom from races.

They run on a GPU, and on the host in the build of `make test-checked`.
"""

import itertools
from pathlib import Path

import pytest
import torch
from support import assert_same_bits, awkward_edges, with_gradients

import fastppr
from fastppr import _C
from fastppr._core import device

EMULATED = "cuda" in fastppr.build_info()["instruction_sets"]
PLACES = ["cuda"] * EMULATED + ["gpu"] * torch.cuda.is_available()
on_cuda_kernels = pytest.mark.parametrize("kernels", PLACES, indirect=True)
on_the_emulation = pytest.mark.parametrize("kernels", ["cuda"] * EMULATED, indirect=True)


@pytest.fixture(autouse=True)
def usual_settings_afterwards():
    yield
    _C.force_launch()
    if EMULATED:
        _C.emulate()


def every_kernel(on, width=9):
    """A function that runs the graph kernels on the same inputs each time."""
    edges, n = awkward_edges(on)
    graph = fastppr.Graph(edges, n)
    h, weight = torch.randn(n, width, device=on), torch.rand(edges.shape[1], device=on)

    def learned(h, weight):
        return fastppr.appnp(h, graph, 2, dropout=0.3, seed=1, edge_weight=weight)

    return lambda: [
        fastppr.appnp(h, graph, 2),
        *with_gradients(learned, h, weight),
    ]


@on_cuda_kernels
@pytest.mark.parametrize("width", [3, 44])
def test_no_launch_setting_changes_a_bit(kernels, width):
    results = every_kernel(kernels, width)
    wanted = results()
    others = itertools.cycle([(4, 32, 0, 0, 1), (8, 1, 1, 1, 0), (4, 3, 50, 1, 1), (8, 8, 2, 0, 0)])
    for run, settings in zip((1, 2, 4, 8, 16, 32), others, strict=False):
        _C.force_launch(run, *settings)
        assert_same_bits(results(), wanted)


@pytest.mark.parametrize("setting", [{"run": 3}, {"flight": 5}, {"chunk": 33}, {"turns": -1}])
def test_an_impossible_launch_setting_is_refused(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} cannot be"):
        _C.force_launch(**setting)


def test_forced_settings_replace_the_rules():
    sizes = (170_000, 2_500_000, 7_700, 10, 132)  # rows, entries, tiles, vectors, multiprocessors
    usual = _C.Launch(*sizes)
    _C.force_launch(run=1, flight=4, chunk=5, turns=1)
    forced = _C.Launch(*sizes)
    assert (forced.run, forced.flight, forced.chunk, forced.turns) == (1, 4, 5, 1)
    assert usual.run > 1 and usual.flight == 8 and usual.chunk == 10 and usual.turns > 1


def test_the_rule_gives_narrow_rows_of_a_web_graph_longer_runs():
    """cnr-2000's sizes. At width 16, a run of 4 was 1.16 times as fast as one of 2 on an H200."""
    assert [_C.Launch(325_557, 5_803_495, 21_000, v, 132).run for v in (4, 16)] == [4, 8]


@on_cuda_kernels
def test_hubs_of_every_depth_count_each_entry_once(kernels):
    """Parts are added 16 at a time, so these lengths lie on both sides of each new level."""
    lengths = 512 * torch.tensor([1, 2, 15, 16, 17, 32, 256, 257, 272]) + 1
    targets = torch.repeat_interleave(lengths)
    sources = torch.randint(len(lengths), targets.shape)
    edges = torch.stack([sources, targets]).to(kernels)
    graph = fastppr.Graph(edges, len(lengths), self_loops="none", normalize="none")
    counts = torch.zeros(len(lengths), len(lengths), dtype=torch.float64)
    counts.index_put_((targets, sources), torch.ones(len(targets)).double(), accumulate=True)
    h = torch.randint(-3, 4, (len(lengths), 3)).double()
    # The second step finds the counters as the first one left them.
    assert torch.equal(
        fastppr.propagate(h.to(kernels), graph, [0, 0, 1]).cpu(), counts @ counts @ h
    )


@on_cuda_kernels
def test_rows_that_do_not_start_on_a_vector(kernels):
    edges, n = awkward_edges(kernels)
    graph, h = fastppr.Graph(edges, n), torch.randn(n * 8 + 1, device=kernels)[1:].view(n, 8)
    assert_same_bits([fastppr.appnp(h, graph, 2)], [fastppr.appnp(h.clone(), graph, 2)])


def orders_agree(results, removed_barrier=0):
    found = []
    for order in range(4):
        _C.emulate(order, removed_barrier)
        found.append(results())
    return all(all(map(torch.equal, other, found[0])) for other in found[1:])


@on_the_emulation
def test_no_order_of_blocks_and_threads_changes_a_bit(kernels):
    assert orders_agree(every_kernel(kernels))


@on_the_emulation
def test_the_orders_expose_each_barrier_that_is_removed(kernels):
    sources = (Path(__file__).parents[2] / "csrc" / "cuda").iterdir()
    barriers = [
        number
        for path in sources
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.strip().startswith("__syncthreads()")
    ]
    results = every_kernel(kernels)
    assert barriers and not any(orders_agree(results, line) for line in barriers)


@pytest.mark.skipif(not EMULATED, reason="needs the build of make test-checked")
def test_a_devices_job_reaches_the_emulation_on_its_stream():
    x, seed, output = torch.randn(300), torch.tensor([1]), torch.zeros(300)
    _C.take_emulated_launches()
    _C.drop((False, 1, 2, 77), x.data_ptr(), 0, output.data_ptr(), 300, seed.data_ptr(), 0.0)
    assert _C.take_emulated_launches() == {(2, 77): 1}
    assert torch.equal(output, x)


@pytest.mark.skipif(not EMULATED, reason="needs the build of make test-checked")
@pytest.mark.parametrize(
    ("index", "early"), [(0, True), (1, False), (3, False)], ids=["9.0", "older code", "old driver"]
)
def test_a_repeated_chain_asks_the_runtime_one_question(index, early, monkeypatch):
    graph, h = fastppr.Graph([[0, 1, 2], [1, 2, 0]]), torch.randn(3, 2)
    wanted = fastppr.appnp(h, graph)
    monkeypatch.setattr(
        device, "launch", lambda kernel, like, *rest, dtype: kernel((False, 1, index, 0), *rest)
    )
    fastppr.appnp(h, graph)
    _C.take_emulated_calls(), _C.take_emulated_launches()
    torch.testing.assert_close(fastppr.appnp(h, graph), wanted)
    launches = (
        {"cudaLaunchKernel": 1, "cudaLaunchKernelEx": 10} if early else {"cudaLaunchKernel": 11}
    )
    assert _C.take_emulated_calls() == {"cudaGetDevice": 1, **launches}
    assert _C.take_emulated_launches() == {(index, 0): 11}
