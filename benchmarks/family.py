"""What the layer and the other functions gain, on small and large graphs."""

import argparse
import itertools
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import fastppr

from . import measure, rivals, workloads
from .measure import with_backward
from .workloads import Edges

# Past this many edges times columns, PyG's edge_index path is too slow to time in the recipes.
MOST_MESSAGES = 2**26
# Each method's name and its calls: ours, and then the rival's.
Methods = Iterator[tuple[str, list[measure.Call]]]


def _graphs(args: argparse.Namespace) -> Iterator[Edges]:
    for name in args.graphs or ("cora_ml", "pubmed", "arxiv"):
        edges = workloads.arxiv_sized() if name == "arxiv" else workloads.real(name)
        if edges is not None:
            yield edges.to(args.device)


def _against(ours: measure.Call, *theirs: measure.Call) -> tuple[float, float]:
    """Our milliseconds, and how many times as long the fastest of theirs takes."""
    calls = {"ours": ours, **{f"rival {i}": call for i, call in enumerate(theirs)}}
    measure.check(calls)
    mine, *others = measure.race(calls, rounds=5).values()
    return mine, min(others) / mine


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


def recipes(args: argparse.Namespace) -> None:
    """SGC, SSGC, GPR-GNN and LightGCN against PyG's better path on a normalised graph."""
    _compare(_polynomials, args)


def labels(args: argparse.Namespace) -> None:
    """Label propagation and Correct & Smooth against PyG, likewise."""
    _compare(_labels, args)


def _compare(methods: Callable[[Edges, int], Methods], args: argparse.Namespace) -> None:
    table = measure.Table("method", "graph", "width", "ours, ms", "PyG ×")
    for edges in _graphs(args):
        for width in (7, 64):
            for name, calls in methods(edges, width):
                table.add(name, edges.name, width, *_against(*calls))
    table.summarise()


def _normalised(
    edges: Edges, loops: bool, width: int
) -> tuple[fastppr.Graph, list[tuple[Tensor, ...]]]:
    """Our graph, and PyG's as an edge_index with weights and as CSR."""
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    index, weight = gcn_norm(edges.index, None, edges.nodes, add_self_loops=loops)
    matrix = rivals.pyg_matrix(edges._replace(index=index, weight=weight))
    graph = fastppr.Graph(edges.index, edges.nodes, self_loops="keep" if loops else "none")
    # PyG's label propagation leaves a matrix alone if any weights come with it.
    paths = [(matrix, weight), (index, weight)]
    return graph.reorder(), paths if index.shape[1] * width <= MOST_MESSAGES else paths[:1]


def _polynomials(edges: Edges, width: int) -> Methods:
    from torch_geometric.nn import LGConv

    conv, h = LGConv(normalize=False), torch.randn(edges.nodes, width, device=edges.index.device)

    def series(x: Tensor, terms: list[float] | Tensor, graph: tuple[Tensor, ...]) -> Tensor:
        total = None
        for k, term in enumerate(terms):
            x = conv(x, *graph) if k else x
            if isinstance(term, Tensor) or term != 0:
                scaled = term * x if isinstance(term, Tensor) or term != 1 else x
                total = scaled if total is None else total + scaled
        return total

    gamma = torch.rand(11, device=h.device, requires_grad=True)
    for name, terms, loops in (
        ("SGC, K=2", [0, 0, 1], True),
        ("SSGC, K=16", [0.05] + [0.95 / 16] * 16, True),
        ("GPR-GNN, K=10", gamma, True),
        ("LightGCN, K=3", [0.25] * 4, False),
    ):
        graph, theirs = _normalised(edges, loops, width)
        layers = [partial(fastppr.propagate, graph=graph, coefficients=terms)]
        layers += [partial(series, terms=terms, graph=given) for given in theirs]
        yield name, [with_backward(layer, h, *[gamma] * (terms is gamma)) for layer in layers]


def _labels(edges: Edges, classes: int) -> Methods:
    from torch_geometric.nn import CorrectAndSmooth, LabelPropagation

    device = edges.index.device
    graph, theirs = _normalised(edges, False, classes)
    y = torch.randint(classes, (edges.nodes,), device=device)
    mask = torch.arange(0, edges.nodes, 10, device=device)
    soft = torch.randn(edges.nodes, classes, device=device).softmax(1)
    spread, correct = LabelPropagation(50, 0.9), CorrectAndSmooth(50, 0.8, 50, 0.8)
    calls = [partial(spread, y, given, mask, weight) for given, weight in theirs]
    yield (
        "label propagation",
        [partial(fastppr.label_propagation, y, graph, mask, clamp=True), *calls],
    )
    calls = [partial(correct, soft, y[mask], mask, *given) for given in theirs]
    yield (
        "Correct & Smooth",
        [partial(fastppr.correct_and_smooth, soft, y[mask], mask, graph, clamp=True), *calls],
    )
