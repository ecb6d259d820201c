"""Whole jobs, from an `edge_index` to the result."""

from functools import partial

import fastppr
from benchmarks.measure import Table, peak_mib, race

from .graphs import Graphs, K


def every_node(graphs: Graphs) -> None:
    table = Table("graph", "nodes", "top_pagerank, s", "pagerank_matrix, s", "its peak MiB")
    for edges in graphs:
        options = {"k": K, "alpha": 0.25, "eps": 1e-4, "progress": False}
        functions = (fastppr.top_pagerank, fastppr.pagerank_matrix)
        calls = {f.__name__: partial(f, edges.index, **options) for f in functions}
        seconds = [ms / 1000 for ms in race(calls, rounds=2).values()]
        table.add(edges.name, edges.nodes, *seconds, peak_mib(calls["pagerank_matrix"]))


def diffusion(graphs: Graphs) -> None:
    """`agreement` is the share of PyG's edges that ours has too."""
    import torch
    from torch_geometric import transforms
    from torch_geometric.data import Data

    from fastppr import pyg

    top = {"method": "topk", "k": 64, "dim": 0}
    local = {"method": "ppr", "alpha": 0.15, "eps": 1e-4}
    jobs = {
        "GDC, defaults": lambda: {},
        "GDC, top 64": lambda: {"sparsification_kwargs": top},
        "GDC, eps 1e-4": lambda: {"diffusion_kwargs": local, "exact": False},
    }
    table = Table("graph", "job", "ms", "PyG", "faster ×", "agreement")
    for edges in graphs:
        data = Data(edge_index=edges.index, num_nodes=edges.nodes)
        for job, options in jobs.items():
            calls = {
                name: lambda gdc=gdc, options=options, data=data: gdc(**options())(data).edge_index
                for name, gdc in (("ours", pyg.GDC), ("PyG", transforms.GDC))
            }
            ours, theirs = (row * edges.nodes + col for row, col in (f() for f in calls.values()))
            ms, rival = race(calls, rounds=1).values()
            agreement = float(torch.isin(theirs, ours).float().mean())
            table.add(edges.name, job, ms, rival, rival / ms, agreement)
