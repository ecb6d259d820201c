"""Times the suite against PyG's APPNP at its best."""

import sys
from functools import partial
from typing import Any

import torch

import fastppr

from .. import measure, rivals
from ..workloads import Edges
from . import cases
from .commands import TINY

LEGEND = """
Ten steps, forward plus backward, float32, not captured. PyG has `cached=True` and the best of
`edge_index`, CSR and `torch.compile`. The target is a geometric mean of 15×, and 5× everywhere."""


def compare(edges: Edges, graph: fastppr.Graph, width: int) -> list[Any]:
    h = torch.randn(edges.nodes, width, device=cases.DEVICE)
    theirs = rivals.pyg_layers(edges, h)
    if TINY:  # compiling would take longer than the rest of the rehearsal
        del theirs["compiled"]
    calls = {"ours": cases.training_call(graph, h)}
    calls |= {name: measure.with_backward(layer, h) for name, layer in theirs.items()}
    measure.check(calls)
    ms = measure.race(calls, min(cases.ROUNDS, 3))
    best = min(theirs, key=ms.__getitem__)
    return [1000 * ms["ours"], ms[best] / ms["ours"], best]


def prepare(on_host: Edges) -> cases.Row:
    edges = on_host.to(cases.DEVICE)
    return partial(compare, edges, cases.prepared(edges))


def main() -> bool:
    cases.announce()
    print(LEGEND)
    return cases.tabulate(cases.graphs(*cases.SUITE), prepare, "ours, µs", "PyG ×", "PyG's best")


if __name__ == "__main__":
    sys.exit(not main())
