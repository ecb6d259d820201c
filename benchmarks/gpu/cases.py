"""The device and the graphs that the parts run on."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

import fastppr

from .. import measure, workloads
from ..workloads import Edges
from .commands import ROOT, TINY

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS = 1 if TINY else 5
KEPT = ROOT / "build" / "gpu-report" / "graphs"
# The nodes, entries and widths of the real graphs. Where one is missing, a generated graph of its
# size stands in. The last two are outside the suite, and check the rule for launch settings.
REAL = {
    "cora_ml": (2810, 16_000, (7, 64)),
    "citeseer": (2110, 7300, (6, 64)),
    "pubmed": (19_717, 88_600, (3, 64)),
    "ms_academic": (18_333, 164_000, (15, 64)),
    "cnr_2000": (325_557, 5_480_000, (16, 64)),
    "wordnet": (117_659, 368_000, (10, 45)),
    "gowalla": (70_839, 1_620_000, (4, 64)),
}
SUITE = ("cora_ml", "citeseer", "pubmed", "ms_academic", "cnr_2000", "arxiv", "reddit", "products")
UNSEEN = ("wordnet", "gowalla")
Case = tuple[Edges, tuple[int, ...]]  # a graph and its widths
Row = Callable[[int], list[Any]]  # gives a table's cells for one width


def announce() -> None:
    """Says what the figures that follow were measured on, and refuses a CPU in place of a GPU."""
    if TINY:
        print(f"\n**A rehearsal with tiny inputs on `{DEVICE}`. Its figures mean nothing.**")
    elif DEVICE == "cpu":
        sys.exit("torch sees no GPU. To rehearse the report without one, pass --tiny.")
    else:
        print(f"\nMeasured on {torch.cuda.get_device_name()} with torch {torch.__version__}.")


def load(name: str) -> Case:
    """A graph on the host, and its widths."""
    if TINY:
        return workloads.communities("tiny", 300, 3000, 0.7), (3, 40)
    if name in REAL:
        nodes, entries, widths = REAL[name]
        edges = workloads.real(name) or workloads.communities(f"{name}-sized", nodes, entries, 0.7)
        return edges, widths
    path = KEPT / f"{name}.pt"  # generating the largest takes longer than timing them
    if not path.exists():
        graphs, widths = zip(*workloads.suite("cuda", [name]), strict=True)
        KEPT.mkdir(parents=True, exist_ok=True)
        saved = (graphs[0].name, graphs[0].index.int(), graphs[0].nodes, widths)
        torch.save(saved, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    title, index, nodes, widths = torch.load(path)
    return Edges(title, index.long(), nodes), widths


def graphs(*names: str) -> Iterator[Case]:
    return map(load, names[:1] if TINY else names)


def prepared(edges: Edges) -> fastppr.Graph:
    return fastppr.Graph(edges.index.to(DEVICE), edges.nodes).reorder()


def training_call(graph: fastppr.Graph, h: torch.Tensor, dropout: float = 0) -> measure.Call:
    """The suite's job: ten steps, forward plus backward."""
    return measure.with_backward(lambda x: fastppr.appnp(x, graph, dropout=dropout), h)


def captured(call: measure.Call) -> measure.Call:
    """A call that replays `call` from a CUDA graph and returns its results. A CPU only calls it."""
    if DEVICE == "cpu":
        return call
    side, recording = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # torch asks for a warm-up on another stream than the default
        call()
    with torch.cuda.graph(recording, stream=side):
        results = call()

    def replay(alive: measure.Call = call) -> Any:  # the capture points into what `call` holds
        recording.replay()
        return results

    return replay


def tabulate(graphs: Iterable[Case], prepare: Callable[[Edges], Row], *columns: str) -> bool:
    """Prints a row for each graph and width, and tells whether none failed.

    A failure, such as a graph that is too large for the GPU, loses only its own rows.
    """
    table, complete = measure.Table("graph", "width", *columns), True
    for edges, widths in graphs:
        row = None  # frees the graph before this one
        for width in widths:
            try:
                row = row or prepare(edges)
                table.add(edges.name, width, *row(width))
            except (Exception, SystemExit) as error:  # `measure.check` exits on a wrong result
                traceback.print_exc()
                complete = False
                print(f"| {edges.name} | {width} | **failed**: {type(error).__name__} |")
    if table.rows:
        table.summarise()
    return complete
