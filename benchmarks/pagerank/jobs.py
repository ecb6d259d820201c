"""Whole jobs, from an `edge_index` to the result."""

from functools import partial

import numpy as np

import fastppr
from benchmarks.measure import Table, once, race

from .graphs import Graphs, random_seeds, share_of_top


def default(graphs: Graphs) -> None:
    """The top 10 of every node, against the loosest eps that finds 95%, which is known for free."""
    table = Table("graph", "auto, s", "its share", "best eps", "s", "exact, s", "time ×")
    for edges in graphs:
        graph = fastppr.Graph(edges.index, edges.nodes, edges.weight)
        top, seeds = partial(fastppr.top_pagerank, graph, progress=False), random_seeds(edges, 512)
        exact = fastppr.personalized_pagerank(graph, seeds, progress=False)
        ladder = np.geomspace(1e-3, 1e-9, 61)
        eps = next(eps for eps in ladder if share_of_top(exact, top(seeds, eps=eps)[1]) >= 0.95)
        found = []
        auto = once(lambda top=top, found=found: found.append(top(eps="auto")[1])) / 1000
        fixed = once(partial(top, eps=eps)) / 1000
        solved = once(partial(top, seeds[:128])) / 1000 * edges.nodes / 128  # extrapolated
        share = f"{share_of_top(exact, found[0][seeds]):.3f}"
        table.add(edges.name, auto, share, f"{eps:.1e}", fixed, solved, auto / fixed)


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
