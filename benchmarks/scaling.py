"""How time grows with the work and falls with threads, and how long starting takes."""

import argparse
import json
import subprocess
import sys
from functools import partial

import torch

import fastppr

from . import measure, workloads


def _call(graph: fastppr.Graph, width: int, K: int = 10) -> measure.Call:
    h = torch.randn(graph.num_nodes, width, device=graph.device)
    return measure.with_backward(partial(fastppr.appnp, graph=graph, K=K), h)


def linearity(args: argparse.Namespace) -> None:
    """Time and memory at up to ten times the steps, width, degree and nodes."""

    def graph(nodes: int, entries: int) -> fastppr.Graph:
        edges = workloads.communities("", nodes, entries, 0.65).to(args.device)
        return fastppr.Graph(edges.index, nodes).reorder()

    base = graph(170_000, 2_400_000)
    calls = {
        "arxiv-sized, width 32, K = 10": _call(base, 32),
        "10 × K": _call(base, 32, 100),
        "5 × width": _call(base, 160),
        "10 × width": _call(base, 320),
        "10 × entries": _call(graph(170_000, 24_000_000), 32),
        "5 × entries and nodes": _call(graph(850_000, 12_000_000), 32),
        "10 × entries and nodes": _call(graph(1_700_000, 24_000_000), 32),
    }
    times = measure.race(calls, rounds=3)
    table = measure.Table("workload", "ms", "against the first", "peak, MiB")
    for name, ms in times.items():
        table.add(
            name, ms, ms / next(iter(times.values())), measure.peak_mib(calls[name], args.device)
        )


def threads(args: argparse.Namespace) -> None:
    """The suite on --threads threads against one."""

    def on(count: int, call: measure.Call) -> None:
        torch.set_num_threads(count)
        call()

    table = measure.Table("graph", "width", "one thread, ms", f"{args.threads} threads ×")
    for edges, width in workloads.suite("cpu", args.graphs):
        call = _call(fastppr.Graph(edges.index, edges.nodes).reorder(), width)
        one, many = measure.race(
            {"one": partial(on, 1, call), "many": partial(on, args.threads, call)}
        ).values()
        table.add(edges.name, width, one, one / many)
    table.summarise()


def _python(*arguments: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def busy(args: argparse.Namespace) -> None:
    """An epoch of `fastppr train` beside one busy process, on --threads threads against one."""

    def epoch(name: str, epochs: int, threads: int) -> float:
        options = f"--max-epochs {epochs} --patience {epochs} --threads {threads} --json".split()
        return json.loads(_python("-m", "fastppr", "train", name, *options))["ms_per_epoch"]

    table = measure.Table("dataset", "one thread, ms", f"{args.threads} threads / one")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            for name, epochs in (("demo", 600), ("cora_ml", 400), ("pubmed", 100)):
                rounds = [[epoch(name, epochs, n) for n in (1, args.threads)] for _ in range(2)]
                one, many = map(min, zip(*rounds, strict=True))
                table.add(name, one, many / one)
        finally:
            other.kill()


def startup(args: argparse.Namespace) -> None:
    """Importing the core after torch, and the command line's help."""
    table = measure.Table("what", "ms")
    timer = "import torch; from time import time; t = time(); import fastppr; print(time() - t)"
    table.add("`import fastppr`", 1000 * min(float(_python("-c", timer)) for _ in range(3)))
    table.add(
        "`fastppr --help`",
        *measure.race({"": partial(_python, "-m", "fastppr", "--help")}).values(),
    )
