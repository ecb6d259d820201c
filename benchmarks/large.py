"""The full products-sized graph on one machine, and ranks against one process."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import fastppr

from . import measure, workloads


def products(args: argparse.Namespace) -> None:
    """2.45M nodes and 120M entries at width 47, whole and in chunks. It needs 8 GB."""
    edges = workloads.products_sized()
    print(f"{edges.nodes:,} nodes, {edges.index.shape[1] + edges.nodes:,} entries")
    table, made = measure.Table("stage", "seconds", "peak above its start, MiB"), []

    def stage(name: str, call: measure.Call) -> None:
        times = []
        peak = measure.peak_mib(
            lambda: times.append(measure.once(lambda: made.append(call()))), args.device
        )
        table.add(name, times[0] / 1000, peak)

    stage("`Graph(edge_index)`", partial(fastppr.Graph, edges.index.to(args.device), edges.nodes))
    graph, h = made.pop(), torch.randn(edges.nodes, 47, device=args.device)
    del edges
    stage("`reorder()`", lambda: fastppr.appnp(h[:, :0], graph.reorder()))
    stage("forward plus backward", measure.with_backward(partial(fastppr.appnp, graph=graph), h))
    whole = made.pop()[0].cpu()
    h, out = h.cpu(), torch.zeros(h.shape)
    chunked = partial(fastppr.appnp_chunked, h, graph, memory_budget=1200 * 2**20, out=out)
    stage("forward under a budget of 1,200 MiB", chunked)
    measure.check({"whole": lambda: whole, "chunked": lambda: out}, tolerance=1e-30)


def ranks(args: argparse.Namespace) -> None:
    """--threads gloo ranks of one thread each against one, arxiv-sized at width 128."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = (args.threads, workloads.arxiv_sized(), Path(folder, "store").as_uri())
        torch.multiprocessing.spawn(_rank, arguments, args.threads)


def _rank(rank: int, count: int, edges: workloads.Edges, store: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", store, rank=rank, world_size=count)
    graph, h = fastppr.Graph(edges.index, edges.nodes).reorder(), torch.randn(edges.nodes, 128)
    alone = measure.with_backward(partial(fastppr.appnp, graph=graph), h)
    rows = h.tensor_split(count)[rank]
    shared = measure.with_backward(partial(fastppr.distributed.appnp, graph=graph), rows)
    measure.check(
        {"alone": lambda: alone()[0].tensor_split(count)[rank], "shared": lambda: shared()[0]}
    )
    times = []
    for _ in range(9):
        one = measure.once(alone) if rank == 0 else 0
        dist.barrier()
        times.append((one, measure.once(lambda: (shared(), dist.barrier()))))
    if rank == 0:
        one, many = np.median(times, axis=0)
        measure.Table("one rank, ms", f"{count} ranks, ms", "speed-up").add(one, many, one / many)
    dist.destroy_process_group()
