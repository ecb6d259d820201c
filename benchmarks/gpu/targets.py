"""The speed targets outside the suite."""

import argparse
import sys
import traceback

import torch

import fastppr

from .. import family, measure
from . import cases
from .cases import DEVICE, ROUNDS
from .commands import TINY, attempt, code_block
from .proofs import dataset


def star() -> None:
    """A star should take at most 3 times as long as a regular graph with as many entries."""
    nodes = 2001 if TINY else 1_000_001
    ids = torch.arange(nodes, device=DEVICE)
    spokes, ring = torch.stack([ids[1:], 0 * ids[1:]]), torch.stack([ids, ids.roll(1)])
    graphs = [fastppr.Graph(torch.cat([e, e.flip(0)], 1)).reorder() for e in (spokes, ring)]
    table = measure.Table("nodes", "width", "ring, µs", "star / ring")
    for width in (4, 64):
        h = torch.randn(nodes, width, device=DEVICE)
        calls = [cases.captured(cases.training_call(graph, h)) for graph in graphs]
        ms = measure.race(dict(zip(("star", "ring"), calls, strict=True)), ROUNDS)
        table.add(nodes, width, 1000 * ms["ring"], ms["star"] / ms["ring"])


def preparation() -> None:
    """The products-sized Graph should be built in under a second, reordering apart."""
    edges = cases.load("products")[0].to(DEVICE)
    h, made = torch.ones(edges.nodes, 1, device=DEVICE), []

    def build() -> None:
        made[:] = [fastppr.Graph(edges.index, edges.nodes)]
        fastppr.appnp(h, made[0], 1)  # finishes whatever is left to the first call

    first, second = measure.once(build), measure.once(build)
    table = measure.Table("graph", "Graph() and one step, ms", "again, ms", "reorder(), ms")
    table.add(edges.name, first, second, measure.once(made[0].reorder))


def new_graphs() -> None:
    """With a new `edge_index` on every call, the layer should be 3× PyG's, and 2× at worst."""
    family.fresh(argparse.Namespace(device=DEVICE), *[(300,)] * TINY)


def epoch() -> None:
    """A captured training epoch should be 20× PyG's."""
    options = ["--device", DEVICE, "--datasets", dataset(), "--rounds", str(ROUNDS)]
    succeeded, text = attempt(sys.executable, "-W", "ignore", "-m", "benchmarks.epoch", *options)
    print(f"\n{text}" if succeeded else code_block(text))
    if not succeeded:
        raise RuntimeError("benchmarks.epoch failed")


def main() -> bool:
    cases.announce()
    complete = True
    for target in (star, new_graphs, epoch, preparation):
        print(f"\n{target.__doc__}")
        try:
            target()
        except (Exception, SystemExit):
            traceback.print_exc()
            complete = False
    return complete


if __name__ == "__main__":
    sys.exit(not main())
