"""Runs that share the machine, in processes that leave nothing behind."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import errands
import pytest
import torch

from fastppr import data
from fastppr.cli import main
from fastppr.experiments import sharing
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.sharing import Size, runs_at_once
from fastppr.settings import settings_for

GIB, TESTS = 2**30, Path(__file__).parents[1]
CORA_ML, PUBMED, HUGE = Size(158_000, 500), Size(1_077_000, 500), Size(10**8, 500)


@pytest.mark.parametrize(
    ("sizes", "threads", "memory", "expected"),
    [
        ([CORA_ML] * 20, 16, 128 * GIB, [16] * 20),
        ([CORA_ML] * 10, 16, 128 * GIB, [10] * 10),
        ([CORA_ML] * 20, 1, 128 * GIB, [1] * 20),
        ([CORA_ML] * 20, 16, 4 * GIB, [3] * 20),
        ([CORA_ML] * 20, 16, GIB // 2, [1] * 20),
        ([PUBMED] * 5, 16, 128 * GIB, [4] * 5),
        ([PUBMED] * 5, 2, 128 * GIB, [1] * 5),
        ([CORA_ML] * 5, 16, 128 * GIB, [1] * 5),
        ([CORA_ML] * 2 + [HUGE] * 2, 16, 999 * GIB, [1] * 4),
        ([None, HUGE] + [CORA_ML] * 8, 2, 128 * GIB, [1, 1] + [2] * 8),
    ],
    ids=[
        "a thread each",
        "fewer runs than threads",
        "one thread",
        "little memory",
        "too little memory",
        "four threads each",
        "large enough for the threads",
        "too short",
        "too short where it could share",
        "mixed",
    ],
)
def test_how_many_runs_go_at_once(sizes, threads, memory, expected):
    assert runs_at_once(sizes, threads, memory) == expected


def test_a_size_counts_edges_stored_features_and_likely_epochs():
    demo = data.load("demo")
    entries = 2 * 7464 + demo.features.nnz
    assert Size.of(demo, settings_for()) == (entries, 500)
    assert Size.of(demo, settings_for(max_epochs=20)) == (entries, 20)
    assert Size.of(demo, settings_for(stopping="none", max_epochs=900)) == (entries, 900)


@pytest.fixture
def threads(monkeypatch):
    """Sets the threads. Any job is then long enough for workers, and none of those may be left."""
    before = torch.get_num_threads()
    monkeypatch.setattr(sharing, "LEAST_WORK", 0)
    monkeypatch.setattr("fastppr._core.memory.limit", lambda: 64 * GIB)
    yield torch.set_num_threads
    torch.set_num_threads(before)
    assert not multiprocessing.active_children()


def tasks(*functions):
    return [Task("errand", n, {"n": n}, call, Size(1, 1)) for n, call in enumerate(functions)]


def test_workers_run_at_once_share_the_threads_and_fill_the_store(threads, tmp_path):
    threads(6)
    (meeting := tmp_path / "meeting").mkdir()
    alone = Task("alone", 9, {}, errands.whereabouts)
    job = [*tasks(*[partial(errands.meet, meeting, 3)] * 3), alone]
    *shared, last = results = Runner(tmp_path).complete(job)
    assert len({result["process"] for result in results}) == 4
    assert [(result["threads"], result["at_once"]) for result in shared] == [(2, 3)] * 3
    assert last == {"process": os.getpid(), "threads": 6}
    assert Runner(tmp_path).complete(job) == results


def test_no_more_workers_start_than_there_are_threads(threads):
    threads(2)
    results = Runner(None).complete(tasks(*[errands.whereabouts] * 7))
    assert len({result["process"] for result in results}) == 2


def test_a_gpu_gets_one_run_at_a_time(threads, gpu):
    threads(2)
    results = Runner(None, "cuda").complete(tasks(*[errands.whereabouts] * 2))
    assert {result["process"] for result in results} == {os.getpid()}


def test_the_runs_of_dead_workers_are_done_here(threads, capsys):
    threads(2)
    results = Runner(None).complete(tasks(*[partial(errands.die_unless_in, os.getpid())] * 3))
    assert results == [{"process": os.getpid(), "threads": 2}] * 3
    assert "died, perhaps for lack of memory" in capsys.readouterr().err


def test_an_error_in_one_worker_is_raised_and_ends_the_others(threads):
    threads(2)
    with pytest.raises(ValueError, match="invalid literal") as raised:
        Runner(None).complete(tasks(errands.hang, partial(int, "x")))
    assert "Traceback" in str(raised.value.__cause__)


def test_a_benchmark_in_workers_gives_the_results_of_one_thread(threads, tmp_path):
    def results(count):
        flags = f"--datasets demo --models appnp --runs 2 --epochs 5 --no-timing --threads {count}"
        threads(count)
        assert main(["benchmark", *flags.split(), "--out", str(tmp_path / str(count))]) == 0
        (row,) = json.loads((tmp_path / str(count) / "benchmark.json").read_text())["rows"]
        return [result | {"seconds": 0} for result in row["results"]]

    assert results(2) == [result | {"at_once": 2} for result in results(1)]


def test_own_runs_are_timed_only_where_they_had_the_machine(threads, tmp_path):
    threads(2)
    edges, labels = tmp_path / "e.csv", tmp_path / "l.csv"
    edges.write_text("source,target\n" + "".join(f"{n},{n + 2}\n" for n in range(18)))
    labels.write_text("node,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20)))
    flags = f"--edges {edges} --labels {labels} --runs 3 --time-limit 60 --out {tmp_path}"
    assert main(["benchmark", *flags.split()]) == 0
    spreading, limited = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    assert [result.get("at_once") for result in spreading["results"]] == [None, 2, 2]
    assert spreading["seconds"] == spreading["results"][0]["seconds"]
    assert [result.get("at_once") for result in limited["results"]] == [None] * 3


def start(script, *folders):
    """Runs `script` as a terminal would, in a group of processes of its own."""
    paths = [*map(str, folders), str(TESTS / "experiments"), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes)


HANGING = """
import errands, signal
from fastppr.experiments.workers import Worker
signal.signal(signal.SIGINT, signal.default_int_handler)
for _ in range(2):
    try:
        with Worker() as worker:
            worker.submit(errands.hang, 1)
            worker.result()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


def test_workers_end_silently_on_ctrl_c_and_with_a_killed_parent():
    with start(HANGING) as parent:
        assert parent.stdout.readline() == "working\n"
        os.killpg(parent.pid, signal.SIGINT)
        assert [parent.stdout.readline() for _ in range(2)] == ["interrupted\n", "working\n"]
        parent.kill()
        # The pipes close only when every process that has inherited them has ended.
        assert parent.communicate(timeout=60) == ("", "")


BESIDE_A_GPU = """
import errands, os
from fastppr.cli import main
from fastppr.experiments.workers import Worker
flags = "--datasets demo --models gcn --runs 1 --epochs 2".split()
assert main(["benchmark", *flags, "--out", {!r}]) == 0
for device in ("cpu", "cuda"):
    with Worker(device) as worker:
        worker.submit(errands.step_of_adam, 1)
        assert worker.result() == (device == "cuda")
assert "CUDA_VISIBLE_DEVICES" not in os.environ
"""


def test_benchmark_times_pyg_beside_ours_on_a_machine_that_has_a_gpu(tmp_path):
    pytest.importorskip("torch_geometric")
    with start(BESIDE_A_GPU.format(str(tmp_path)), TESTS / "pretend_gpu" / "driver") as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    (row,) = json.loads((tmp_path / "benchmark.json").read_text())["rows"]
    for cost in (row["cost"], row["pyg_cost"]):
        assert cost["parameters"] == 500 * 64 + 64 * 5
        assert cost["ms_per_epoch"] > 0 and cost["peak_mib"] > 0
    assert "PyG gcn" in out
