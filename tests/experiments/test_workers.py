"""Runs that share the machine, in processes that leave nothing behind."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import errands
import pytest
import torch

from fastppr import data
from fastppr.cli import main
from fastppr.experiments import sharing
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.sharing import Size, shares
from fastppr.experiments.workers import WorkerDied, call_each
from fastppr.settings import settings_for

GIB, TESTS = 2**30, Path(__file__).parents[1]
CORA_ML, PUBMED, HUGE = Size(158_000, 500), Size(1_077_000, 500), Size(10**8, 500)


CASES = {
    "a thread each": ([CORA_ML] * 20, 16, 128, [(16, 1)] * 20),
    "fewer runs than threads": ([CORA_ML] * 8, 64, 128, [(64, 1)] * 8),
    "one thread": ([CORA_ML] * 20, 1, 128, [None] * 20),
    "little memory": ([CORA_ML] * 20, 16, 4, [(3, 1)] * 20),
    "too little memory": ([CORA_ML] * 20, 16, 1, [None] * 20),
    "four threads each": ([PUBMED] * 5, 16, 128, [(4, 4)] * 5),
    "large enough for the threads": ([PUBMED] * 5, 7, 128, [None] * 5),
    "too short": ([CORA_ML] * 5, 16, 128, [None] * 5),
    "one long run": ([Size(1000, 10**6)], 16, 128, [None]),
    "too short where it could share": ([CORA_ML] * 2 + [HUGE] * 2, 16, 999, [None] * 4),
    "mixed": ([HUGE] + [PUBMED] * 2 + [CORA_ML] * 8, 8, 128, [None] + [(2, 4)] * 2 + [(8, 1)] * 8),
}


@pytest.mark.parametrize("case", CASES)
def test_how_many_runs_go_at_once_and_on_how_many_threads(case):
    sizes, threads, gib, expected = CASES[case]
    shared = shares(dict(enumerate(sizes)), threads, gib * GIB)
    assert [shared.get(run) for run in range(len(sizes))] == expected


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
    """Each needs two threads."""
    return [Task("errand", n, {"n": n}, call, Size(500_000, 1)) for n, call in enumerate(functions)]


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


def test_no_more_workers_start_than_the_threads_allow(threads):
    threads(5)
    results = Runner(None).complete(tasks(*[errands.whereabouts] * 7))
    assert len({result["process"] for result in results}) == 2


def test_a_resumed_run_has_the_threads_that_it_would_have_had(threads, tmp_path):
    threads(6)
    job = tasks(*[errands.whereabouts] * 3)
    Runner(tmp_path).complete(job[:2])
    assert [result["threads"] for result in Runner(tmp_path).complete(job)] == [2, 2, 2]


def test_a_gpu_gets_one_run_at_a_time(threads, gpu):
    threads(4)
    results = Runner(None, "cuda").complete(tasks(*[errands.whereabouts] * 2))
    assert {result["process"] for result in results} == {os.getpid()}


def test_fewer_workers_with_the_same_threads_take_over_from_a_dead_one(threads, tmp_path, capsys):
    threads(4)
    dying = partial(errands.die_once, tmp_path / "died")
    results = Runner(None).complete(tasks(errands.whereabouts, dying, errands.whereabouts))
    assert [result["threads"] for result in results] == [2, 2, 2]
    assert results[1]["at_once"] == 1
    assert "died, perhaps for lack of memory; runs now go 1 at a time" in capsys.readouterr().err


def test_a_run_that_kills_every_worker_is_an_error_and_the_others_are_kept(threads, tmp_path):
    threads(4)
    with pytest.raises(WorkerDied, match="lack of memory"):
        Runner(tmp_path).complete(tasks(errands.whereabouts, errands.die))
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_an_error_in_one_worker_is_raised_and_ends_the_others(threads):
    threads(4)
    with pytest.raises(ValueError, match="invalid literal") as raised:
        Runner(None).complete(tasks(errands.hang, partial(int, "x")))
    assert "Traceback" in str(raised.value.__cause__)


def test_a_signal_that_reaches_another_thread_ends_the_wait_for_workers(threads, tmp_path):
    """Any thread may get a signal that was sent while the process stood still, as after Ctrl-Z."""

    def signal_this_thread():
        errands.meet(tmp_path, 3)
        time.sleep(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    threads(4)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=signal_this_thread).start()
    with pytest.raises(KeyboardInterrupt):
        Runner(None).complete(tasks(*[partial(errands.meet, tmp_path, 4)] * 2))
    signal.signal(signal.SIGUSR1, before)
    assert len(list(tmp_path.iterdir())) == 3, "the workers were left to give up"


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


def test_what_torch_imports_late_is_not_counted_as_a_models_memory():
    calls = [partial(errands.imported_while_measuring, model) for model in ("ppnp", "pprgo")]
    assert dict(call_each(calls, 1, 1)) == {0: set(), 1: set()}


def start(script, *folders):
    """Runs `script` as a terminal would, in a group of processes of its own."""
    paths = [*map(str, folders), str(TESTS / "experiments"), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes)


HANGING = """
import errands, signal, torch
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.sharing import Size
signal.signal(signal.SIGINT, signal.default_int_handler)
torch.set_num_threads(2)
for first in (0, 2):
    calls = enumerate([errands.whereabouts, errands.hang], first)
    try:
        Runner({!r}).complete([Task("", n, dict(n=n), call, Size(1, 10**9)) for n, call in calls])
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""


def test_workers_end_silently_on_ctrl_c_and_with_a_killed_parent_and_runs_are_kept(tmp_path):
    def wait_until_one_run_is_done_and_one_hangs():
        assert parent.stdout.readline() == "working\n"
        assert parent.stderr.readline().startswith("1/2")

    with start(HANGING.format(str(tmp_path))) as parent:
        try:
            wait_until_one_run_is_done_and_one_hangs()
            os.killpg(parent.pid, signal.SIGINT)
            assert parent.stdout.readline() == "interrupted\n"
            wait_until_one_run_is_done_and_one_hangs()
        finally:
            parent.kill()
        # The pipes close only when every process that has inherited them has ended.
        assert parent.communicate(timeout=300) == ("", "")
    kept = [Task("", n, {"n": n}, pytest.fail) for n in (0, 2)]
    assert [result["at_once"] for result in Runner(tmp_path).complete(kept)] == [2, 2]


BESIDE_A_GPU = """
import errands, os
from fastppr.cli import main
from fastppr.experiments.workers import call_each
flags = "--datasets demo --models gcn --runs 1 --epochs 2".split()
assert main(["benchmark", *flags, "--out", {!r}]) == 0
for device in ("cpu", "cuda"):
    assert dict(call_each([errands.step_of_adam], 1, 1, device))[0] == (device == "cuda")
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
