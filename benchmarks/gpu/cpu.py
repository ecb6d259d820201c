"""Times the CPU kernels against the library loop, on two threads and on more."""

import itertools
import sys
from collections.abc import Iterator
from functools import partial

import torch

import fastppr

from .. import measure, rivals, workloads
from ..workloads import Edges
from . import cases
from .commands import TINY

LEGEND = """
Ten steps, forward plus backward, float32, on the CPU with {instruction_set}. The target is a
geometric mean of 4× the loop and 2× everywhere, at any number of threads."""


def suite() -> Iterator[cases.Case]:
    for _, same_graph in itertools.groupby(workloads.suite("cpu", []), lambda case: case[0].name):
        graphs, widths = zip(*same_graph, strict=True)
        yield graphs[0], widths


def compare(
    graph: fastppr.Graph, loop: rivals.LibraryLoop, threads: list[int], width: int
) -> list[float]:
    h = torch.randn(graph.num_nodes, width)
    calls = {"loop": measure.with_backward(loop.layer(h), h), "ours": cases.training_call(graph, h)}
    torch.set_num_threads(threads[-1])
    measure.check(calls)
    cells = []
    for count in threads:
        torch.set_num_threads(count)
        ms = measure.race(calls, min(cases.ROUNDS, 3))
        cells += [ms["ours"], ms["loop"] / ms["ours"]]
    return cells


def main() -> bool:
    if TINY:
        cases.announce()
    print(LEGEND.format(**fastppr.build_info()))
    most = torch.get_num_threads()
    threads = sorted({min(2, most), max(1, most // 2), most})
    columns = [name for n in threads for name in (f"{n} threads, ms", f"{n} threads, loop ×")]

    def prepare(edges: Edges) -> cases.Row:
        graph = fastppr.Graph(edges.index, edges.nodes).reorder()
        return partial(compare, graph, rivals.LibraryLoop(edges), threads)

    return cases.tabulate(cases.graphs("tiny") if TINY else suite(), prepare, *columns)


if __name__ == "__main__":
    sys.exit(not main())
