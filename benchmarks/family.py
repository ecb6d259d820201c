"""What is gained on a new graph in every call, with learned weights, and by exact PPNP."""

import argparse
import itertools
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import fastppr

from . import measure, rivals, workloads
from .measure import with_backward
from .workloads import Edges


def _graphs(args: argparse.Namespace) -> Iterator[Edges]:
    for name in args.graphs or ("cora_ml", "pubmed", "arxiv"):
        edges = workloads.arxiv_sized() if name == "arxiv" else workloads.real(name)
        if edges is not None:
            yield edges.to(args.device)


def _against(ours: measure.Call, theirs: measure.Call) -> tuple[float, float]:
    """Our milliseconds, and how many times as long theirs takes."""
    calls = {"ours": ours, "rival": theirs}
    measure.check(calls)
    mine, other = measure.race(calls, rounds=5).values()
    return mine, other / mine


def fresh(args: argparse.Namespace, sizes: tuple[int, ...] = (300, 3000, 30_000, 100_000)) -> None:
    """The layer with a new graph on every call, preparation included, against PyG."""
    from torch_geometric.nn import APPNP

    def cycling(layer: torch.nn.Module, graphs: list[Tensor]) -> rivals.Layer:
        upcoming = itertools.cycle(graphs)
        # A new tensor object, whose cache entry dies with it as a mini-batch's does.
        return lambda h: layer(h, next(upcoming).detach())

    table = measure.Table("nodes", "width", "ours, ms", "PyG ×")
    for nodes, width in itertools.product(sizes, (7, 64)):
        edges = workloads.communities("", nodes, 10 * nodes, 0.7).index
        graphs = [torch.randperm(nodes)[edges] for _ in range(4)]
        graphs = [graph[:, graph[0].argsort()].to(args.device) for graph in graphs]
        h = torch.randn(nodes, width, device=args.device)
        layers = (cycling(kind(10, 0.1), graphs) for kind in (fastppr.nn.APPNP, APPNP))
        table.add(nodes, width, *_against(*(with_backward(layer, h) for layer in layers)))
    table.summarise()


def learned(args: argparse.Namespace) -> None:
    """Gradients to edge weights at width 64: time and peak memory against PyG."""
    from torch_geometric.nn import APPNP

    table = measure.Table("graph", "ours, ms", "PyG ×", "ours, MiB", "PyG's memory ×")
    for edges in _graphs(args):
        h = torch.randn(edges.nodes, 64, device=args.device)
        weight = (torch.rand(edges.index.shape[1], device=args.device) + 0.5).requires_grad_()
        calls = [
            with_backward(
                partial(kind(10, 0.1), edge_index=edges.index, edge_weight=weight), h, weight
            )
            for kind in (fastppr.nn.APPNP, APPNP)
        ]
        speed = _against(*calls)
        ours, theirs = (measure.peak_mib(call, args.device) for call in calls)
        table.add(edges.name, *speed, ours, theirs / ours)
    table.summarise()


def exact(args: argparse.Namespace) -> None:
    """ppnp against the library loop, both to a residual of 1e-5, forward plus backward."""
    table = measure.Table("graph", "width", "loop's steps", "ours, ms", "loop ×")
    for edges in _graphs(args):
        graph, loop = fastppr.Graph(edges.index, edges.nodes).reorder(), rivals.LibraryLoop(edges)
        for width in (7, 64):
            h = torch.randn(edges.nodes, width, device=args.device)
            z, steps = h.double(), 0
            matrix = loop.matrices[0].double()
            while True:  # the residual of z is its distance from the next iterate
                following = torch.addmm(h.double(), matrix, z, beta=0.1, alpha=0.9)
                if ((following - z).norm(dim=0) <= 1e-5 * 0.1 * h.norm(dim=0)).all():
                    break
                z, steps = following, steps + 1
            layers = (partial(fastppr.ppnp, graph=graph, tol=1e-5), loop.layer(h, steps))
            table.add(edges.name, width, steps, *_against(*(with_backward(f, h) for f in layers)))
    table.summarise()
