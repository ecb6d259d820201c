"""Living in a process: signals, forks, the order of imports and a container's memory."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from support import random_edges, with_gradients

import fastppr
from fastppr._core import memory

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0"


@pytest.fixture
def handling_sigint():
    before = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("threads", "width"), [(1, 4), (2, 1), (2, 64)])
def test_ctrl_c_ends_a_call_that_would_take_hours(set_threads, handling_sigint, threads, width):
    set_threads(threads)
    handling_sigint(signal.default_int_handler)
    graph, h = fastppr.Graph(random_edges(20_000, 2_000_000), 20_000), torch.randn(20_000, width)
    wanted = fastppr.appnp(h, graph.reorder(), 2)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fastppr.appnp(h, graph, 1_000_000)
    assert torch.equal(fastppr.appnp(h, graph, 2), wanted)


def test_a_signal_handler_may_use_the_kernels_too(set_threads, handling_sigint):
    set_threads(2)
    graph, h = fastppr.Graph(random_edges(20_000, 200_000), 20_000), torch.randn(20_000, 16)
    wanted, handled = fastppr.appnp(h, graph.reorder(), 1500, 0.001), []
    handling_sigint(lambda *_: handled.append(fastppr.appnp(h + 1, graph)))
    while not handled:
        threading.Timer(0.01, _thread.interrupt_main).start()
        assert torch.equal(fastppr.appnp(h, graph, 1500, 0.001), wanted)
    assert torch.equal(handled[0], fastppr.appnp(h + 1, graph))


def propagate_on_a_new_graph(edges, h):
    return fastppr.appnp(h, fastppr.Graph(edges, len(h)), dropout=0.5, seed=1)


def test_a_child_forked_beside_running_threads_does_not_hang(set_threads):
    set_threads(2)
    edges, h = random_edges(20_000, 300_000), torch.randn(20_000, 16)
    wanted, done = propagate_on_a_new_graph(edges, h), threading.Event()

    def keep_building():
        while not done.is_set():
            propagate_on_a_new_graph(edges, h)

    def check():
        sys.exit(not torch.equal(propagate_on_a_new_graph(edges, h), wanted))

    builder = threading.Thread(target=keep_building)
    builder.start()
    try:
        for _ in range(4):
            child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
            child.start()
            child.join(120)
            assert child.exitcode == 0
            assert torch.equal(propagate_on_a_new_graph(edges, h), wanted)
    finally:
        done.set()
        builder.join()


def test_stored_files_load_when_fastppr_is_imported_before_torch():
    code = "import fastppr, torch; torch.load('inputs.pt'); torch.jit.load('scripted.pt')"
    done = subprocess.run([sys.executable, "-c", code], cwd=RELEASED, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_the_core_is_loaded_whatever_a_scripts_arguments_are():
    code = "import sys; del sys.argv[1:]; import fastppr, torch; torch.ops.fastppr.chain"
    done = subprocess.run([sys.executable, "-c", code, "-m", "fastppr"], capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has threads")
@pytest.mark.parametrize(
    ("running", "chosen", "sleeps"), [(1, None, False), (2, None, True), (2, "active", False)]
)
def test_the_commands_threads_sleep_only_on_shared_cores(tmp_path, running, chosen, sleeps):
    (tmp_path / "load").write_text(f"0.5 0.5 0.5 {running}/200 999")
    (tmp_path / "fastppr").write_text(
        "import pathlib; from fastppr.cli import main, threads\n"
        "threads.LOAD = pathlib.Path('load'); main(['info'])"
    )
    environment = {k: v for k, v in os.environ.items() if "OMP_" not in k}
    environment |= {"OMP_DISPLAY_ENV": "verbose"} | ({"OMP_WAIT_POLICY": chosen} if chosen else {})
    command = [sys.executable, "fastppr"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "GOMP_SPINCOUNT" in done.stderr, done.stderr
    assert ("GOMP_SPINCOUNT = '0'" in done.stderr) == sleeps


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": "1000"}),
        ("0::/job/step\n", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("3:cpu:/a\n2:memory:/docker/a\n", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_memory_guard_knows_a_containers_limit(tmp_path, membership, files):
    limits = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.limit(tmp_path) == 1000
    assert memory.limit(tmp_path / "no container") > 2**28


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has threads")
@pytest.mark.parametrize("threads", [8, 16])
def test_a_steady_loop_starts_no_thread(set_threads, threads):
    """These jobs want teams of many sizes, and torch's `exp` between them the whole pool."""
    set_threads(threads)
    edges, large = random_edges(3000, 70_000), torch.randn(1_000_000)
    h, weight = torch.randn(3000, 24), torch.rand(70_000)
    graph, layer = fastppr.Graph(edges, 3000), fastppr.nn.APPNP(2, 0.1, 0.5)
    features = fastppr.SparseFeatures(torch.rand(3000, 100).sub(0.9).relu())
    jobs = {
        "a chain": lambda: with_gradients(lambda h: layer(h[:, :3], edges), h),
        "weights": lambda: with_gradients(lambda w: layer(h, graph, w), weight),
        "features": lambda: fastppr.sparse_linear(features, h[:100], 0.5),
        "dropout": lambda: fastppr.dropout(h, 0.5),
        "ppnp": lambda: fastppr.ppnp(h.repeat(1, 3), graph, 0.5),
        "preparing": lambda: fastppr.Graph(edges, 3000),
        "the push": lambda: fastppr.top_pagerank(graph, [0, 1, 2], 5, eps=1e-3),
    }
    for job in (*jobs.values(), large.exp):
        job()
    pool = set(os.listdir("/proc/self/task"))
    for name, job in [*jobs.items()] * 3:
        job(), large.exp()
        assert set(os.listdir("/proc/self/task")) <= pool, name
