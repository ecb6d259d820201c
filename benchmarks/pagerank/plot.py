"""Draws the accuracy of the top 32 against the time for a seed."""

from functools import partial
from pathlib import Path

import torch
from matplotlib.figure import Figure

import fastppr
from benchmarks.measure import race
from benchmarks.workloads import Edges
from fastppr.experiments.plots import COLOURS, MARKERS

from .exact import as_igraph
from .graphs import SCORED_SEEDS, Graphs, K, random_seeds, share_of_top
from .pyg_kernel import PygKernel

ALPHA = 0.2
EPSILONS = (1e-3, 1e-4, 1e-5, 1e-6)
# Smaller misses are drawn here, since the axis is logarithmic.
LEAST_MISS = 1e-7


def _points(edges: Edges) -> dict[str, list[tuple[float, float]]]:
    """For each method, its milliseconds for a seed and the share of the top that it misses."""
    graph, pyg = fastppr.Graph(edges.index, edges.nodes), PygKernel(edges)
    seeds = random_seeds(edges, SCORED_SEEDS)
    exact = fastppr.personalized_pagerank(graph, seeds, ALPHA, dtype=torch.float64)
    ours = partial(fastppr.top_pagerank, graph, seeds, K, ALPHA)
    rival = partial(as_igraph(edges, None).personalized_pagerank, damping=1 - ALPHA)
    one = partial(rival, reset_vertices=int(seeds[0]))
    runs = [("fastppr, local", partial(ours, eps=eps), ours(eps=eps)[1]) for eps in EPSILONS]
    runs += [
        ("PyG's kernel", partial(pyg.push, seeds, ALPHA, eps), pyg.top(seeds, ALPHA, eps))
        for eps in EPSILONS[:3]
    ]
    runs += [("fastppr, exact", ours, ours()[1])]
    runs += [("igraph", one, torch.tensor([one()]).topk(K).indices)]
    times = race({str(i): call for i, (_, call, _) in enumerate(runs)}, rounds=2)
    points: dict[str, list[tuple[float, float]]] = {}
    for (method, _, nodes), ms in zip(runs, times.values(), strict=True):
        miss = 1 - share_of_top(exact[: len(nodes)], nodes)
        points.setdefault(method, []).append((ms / len(nodes), max(miss, LEAST_MISS)))
    return points


def accuracy_against_time(graphs: Graphs, path: Path) -> None:
    measured = {edges.name: _points(edges) for edges in graphs}
    figure = Figure((3.3 * len(measured) + 0.6, 3.6), layout="constrained")
    panels = figure.subplots(1, len(measured), sharey=True, squeeze=False)[0]
    for axes, (name, methods) in zip(panels, measured.items(), strict=True):
        for (method, points), colour, marker in zip(
            methods.items(), COLOURS, MARKERS, strict=False
        ):
            axes.loglog(*zip(*points, strict=True), marker=marker, color=colour, label=method)
        axes.set(title=name, xlabel="milliseconds for a seed")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e6e6")
    panels[0].set_ylabel(f"share of the top {K}'s score missed")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
