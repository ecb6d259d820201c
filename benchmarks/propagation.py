"""APPNP, forward plus backward, K = 10, float32, against the library loop and PyG."""

import argparse
import random
import time
from collections.abc import Iterable
from functools import partial

import torch

import fastppr
import fastppr.nn

from . import measure, rivals, workloads
from .workloads import Edges

K = 10


def suite(args: argparse.Namespace) -> None:
    """The standard workloads."""
    _run(workloads.suite(args.device, args.graphs), args)


def real(args: argparse.Namespace) -> None:
    """Real graphs outside the suite, at widths drawn anew for each run."""
    _run(workloads.other_real(_seed(args)), args)


def unseen(args: argparse.Namespace) -> None:
    """Generated kinds of graph outside the suite, drawn anew for each run."""
    _run(workloads.unseen(_seed(args)), args)


def _seed(args: argparse.Namespace) -> int:
    seed = random.randrange(10**6) if args.seed is None else args.seed
    print(f"--seed {seed}")
    return seed


def halves(args: argparse.Namespace) -> None:
    """float16 and bfloat16 against our own float32, on graphs past the L2 cache."""
    table = measure.Table("graph", "width", "float32, ms", "float16 ×", "bfloat16 ×", "error")
    graphs = [
        workloads.real(name) for name in ("pubmed", "ms_academic", "wordnet", "gowalla", "cnr_2000")
    ]
    for edges in filter(None, [*graphs, workloads.arxiv_sized()]):
        graph = fastppr.Graph(edges.index.to(args.device), edges.nodes).reorder()
        layer = partial(fastppr.appnp, graph=graph)
        for width in (32, 64):
            h = torch.randn(edges.nodes, width, device=args.device)
            inputs = {str(dtype): h.to(dtype) for dtype in (h.dtype, torch.half, torch.bfloat16)}
            roundings = max(_in_roundings(layer, x) for x in list(inputs.values())[1:])
            if roundings > 3:
                raise SystemExit(f"half precision errs by {roundings:.1f} roundings")
            calls = {name: measure.with_backward(layer, x) for name, x in inputs.items()}
            full, *halved = measure.race(calls, rounds=5).values()
            table.add(edges.name, width, full, *(full / ms for ms in halved), roundings)
    table.summarise()


def _in_roundings(layer: rivals.Layer, h: torch.Tensor) -> float:
    """The error on `h`, as a multiple of that of rounding the float32 result once."""
    exact = layer(h.float())
    return float((layer(h) - exact).norm() / (exact.to(h.dtype) - exact).norm())


def _floor_ms(edges: Edges, h: torch.Tensor, device: str) -> float:
    """Each of 2K steps must read the indices, any weights, Z and H, and write Z."""
    entry_bytes = 4 if edges.weight is None else 8
    step_bytes = (edges.index.shape[1] + edges.nodes) * entry_bytes + 3 * h.nbytes
    return 2 * K * step_bytes / measure.bytes_per_ms(step_bytes, device)


def _run(cases: Iterable[tuple[Edges, int]], args: argparse.Namespace) -> None:
    columns = ["graph", "width", "ours, ms", "loop ×", *["PyG ×"] * args.pyg]
    columns += ["layer / ours", "dropout / ours", "ours / floor", "peak, MiB"]
    table, prepared, previous = measure.Table(*columns), [], None
    for host_edges, width in cases:
        if host_edges is not previous:
            previous, edges = host_edges, host_edges.to(args.device)
            start = time.perf_counter()
            graph = fastppr.Graph(edges.index, edges.nodes, edges.weight)
            built = time.perf_counter()
            fastppr.appnp(torch.empty(edges.nodes, 0, device=args.device), graph.reorder())
            times = (1000 * (built - start), 1000 * (time.perf_counter() - built))
            prepared.append((edges.name, edges.nodes, edges.index.shape[1] + edges.nodes, *times))
            loop = rivals.LibraryLoop(edges)
        table.add(edges.name, width, *_compare(edges, graph, loop, width, args))
    table.summarise()
    table = measure.Table("graph", "nodes", "entries", "Graph(), ms", "reorder(), ms")
    for row in prepared:
        table.add(*row)


def _compare(
    edges: Edges,
    graph: fastppr.Graph,
    loop: rivals.LibraryLoop,
    width: int,
    args: argparse.Namespace,
) -> list[float]:
    h = torch.randn(edges.nodes, width, device=args.device)
    module = fastppr.nn.APPNP(K, 0.1, cached=args.device != "cpu")
    pyg = rivals.pyg_layers(edges, h) if args.pyg else {}
    layers = {
        "loop": loop.layer(h),
        "ours": lambda x: fastppr.appnp(x, graph),
        "layer": lambda x: module(x, edges.index, edges.weight),
    }
    calls = {name: measure.with_backward(layer, h) for name, layer in (layers | pyg).items()}
    measure.check(calls)
    trial = {name: measure.once(calls[name]) for name in pyg if len(pyg) > 1}
    for name, ms in trial.items():  # a slow path of PyG's that is far behind its best has no chance
        if ms > max(1000, 1.5 * min(trial.values())):
            del calls[name], pyg[name]
    calls["dropout"] = measure.with_backward(lambda x: fastppr.appnp(x, graph, dropout=0.5), h)
    for name in ("layer", "layer", "layer", "dropout"):  # past the reordering and the lazy layouts
        calls[name]()
    ms = measure.race(calls)
    ours = ms["ours"]
    row = [ours, ms["loop"] / ours, *([min(ms[name] for name in pyg) / ours] if pyg else [])]
    row += [ms["layer"] / ours, ms["dropout"] / ours, ours / _floor_ms(edges, h, args.device)]
    return [*row, measure.peak_mib(calls["ours"], args.device)]
