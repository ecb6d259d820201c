"""Times the suite against tuned cuSPARSE and the library loop, also with dropout and bfloat16."""

import sys
from functools import partial
from typing import Any

import torch

import fastppr
import fastppr.nn
from fastppr.graph import operator_of

from .. import measure, rivals
from ..workloads import Edges
from . import cases, cusparse
from .cases import DEVICE, ROUNDS, captured, training_call

LEGEND = """
Ten steps, forward plus backward, float32. A column with × is the rival's time over ours.

- The first columns compare captured calls. cuSPARSE runs its best CSR algorithm. The target is a
  geometric mean of 4× and 2× everywhere. "our order" also gives cuSPARSE our numbering of nodes.
- The loop, the layer and "eager" are not captured. The loop's target is 5×, and 2.5× everywhere.
- Dropout should cost at most 1.2 times ours. "half ×" is our float32 time over our bfloat16 time,
  which should reach 1.5× on the large graphs at widths of 40 and over."""


def compare(
    edges: Edges, graph: fastppr.Graph, loops: list[rivals.LibraryLoop], width: int
) -> list[Any]:
    h = torch.randn(edges.nodes, width, device=DEVICE)
    layer = fastppr.nn.APPNP(10, 0.1, cached=True)
    capture = cusparse.can_be_captured()
    algorithm, rival = cusparse.tuned(loops[0], h, capture)
    calls = {
        "loop": measure.with_backward(loops[0].layer(h), h),
        "eager": training_call(graph, h),
        "layer": measure.with_backward(lambda x: layer(x, edges.index), h),
        "ours": captured(training_call(graph, h)),
        "cuSPARSE": rival,
    }
    measure.check(calls)
    half = captured(training_call(graph, h.bfloat16()))
    measure.check({"loop": calls["loop"], "half": half}, tolerance=3e-2)
    calls |= {"half": half, "dropout": captured(training_call(graph, h, 0.5))}
    calls["our order"] = cusparse.tuned(loops[1], h, capture)[1]
    for _ in range(8):  # gets the layer past its reordering
        calls["layer"]()
    ms = measure.race(calls, ROUNDS)
    ours, eager = ms["ours"], ms["eager"]
    row = [1000 * ours, ms["cuSPARSE"] / ours, algorithm, ms["our order"] / ours, 1000 * eager]
    row += [ms["loop"] / eager, ms["layer"] / eager, ms["dropout"] / ours, ours / ms["half"]]
    return [*row, measure.peak_mib(calls["eager"], DEVICE)]


def prepare(on_host: Edges) -> cases.Row:
    edges = on_host.to(DEVICE)
    graph = cases.prepared(edges)
    _, _, _, rank, *_ = operator_of(graph).structure.layout(False).arrays  # see csrc/matrix.h
    renumbered = edges._replace(index=rank.view(torch.int32).long()[edges.index])
    loops = [rivals.LibraryLoop(edges), rivals.LibraryLoop(renumbered)]
    return partial(compare, edges, graph, loops)


def main() -> bool:
    cases.announce()
    print(LEGEND)
    if not cusparse.can_be_captured():
        print("- **cuSPARSE could not be captured here**, so its times include its launches.")
    return cases.tabulate(
        cases.graphs(*cases.SUITE), prepare, "ours, µs", "cuSPARSE ×", "algorithm", "our order ×",
        "eager, µs", "loop ×", "layer / eager", "dropout / ours", "half ×", "peak, MiB",
    )  # fmt: skip


if __name__ == "__main__":
    sys.exit(not main())
