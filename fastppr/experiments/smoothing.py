"""Over-smoothing on Zachary's karate club: untrained GCNs and APPNP at the same depths.

Repeated smoothing leaves only a multiple of √degree in each output column, so that all nodes fall
on one line and are told apart by their degree alone.
"""

import networkx
import numpy as np
import torch

from fastppr import Graph, models
from fastppr.experiments import plots, report
from fastppr.experiments.runner import Runner
from fastppr.experiments.study import table_of_points
from fastppr.training import predict

DEPTHS = (1, 2, 3, 4, 5, 10, 30)
HIDDEN, OUTPUTS = 16, 2


def run(runner: Runner, runs: int = 5) -> str:
    """Write smoothing.json, .md and .png into the runner's folder, and return the Markdown.

    The picture shows the first run, and the table the mean of `runs` random initialisations.
    It runs on the CPU, whatever the runner's device.
    """
    club = networkx.karate_club_graph()
    adjacency = networkx.to_scipy_sparse_array(club, weight=None, dtype=np.float32)
    limit = np.sqrt(adjacency.sum(axis=1) + 1)
    graph = Graph(adjacency)
    draws = [_outputs(graph, runner.seed + run) for run in range(runs)]
    rows = [
        {"series": model, "x": depth, "runs": runs}
        | report.estimate([_share_outside(draw[model][depth], limit) for draw in draws])
        for model in draws[0]
        for depth in DEPTHS
    ]
    text = (
        "## smoothing: untrained networks on the karate club\n\n"
        "share of the output that is not a multiple of √degree, %, by depth\n"
        + table_of_points(f"runs: {runs}", rows)
    )
    report.write(runner, "smoothing", {"device": "cpu", "rows": rows}, text)
    factions = np.array([f"{faction}'s faction" for _, faction in club.nodes(data="club")])
    plots.embeddings(runner.folder / "smoothing.png", draws[0], factions)
    return text


def _outputs(graph: Graph, seed: int) -> dict[str, dict[int, np.ndarray]]:
    """Depth is a GCN's layers, and APPNP's steps after a two-layer network."""
    n = graph.num_nodes
    builders = {
        "GCN": lambda depth: models.GCN(n, OUTPUTS, HIDDEN, depth),
        "APPNP": lambda depth: models.APPNP(models.MLP(n, OUTPUTS, HIDDEN), K=depth),
    }
    outputs: dict[str, dict[int, np.ndarray]] = {name: {} for name in builders}
    for name, build in builders.items():
        for depth in DEPTHS:
            torch.manual_seed(seed)
            points = predict(build(depth), (torch.eye(n), graph)).double().numpy()
            outputs[name][depth] = points / np.linalg.norm(points)
    return outputs


def _share_outside(points: np.ndarray, direction: np.ndarray) -> float:
    """The norm of what is left of `points`, whose norm is 1, when `direction` is projected out."""
    unit = direction / np.linalg.norm(direction)
    return float(np.linalg.norm(points - np.outer(unit, unit @ points)))
