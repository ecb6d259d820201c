"""One exact weighted query by name, against igraph."""

from functools import partial

import igraph
import numpy as np
import torch

import fastppr
from benchmarks.measure import Table, once, race
from benchmarks.workloads import Edges

from .graphs import Graphs, random_seeds


def as_igraph(edges: Edges, weight: np.ndarray | None) -> igraph.Graph:
    """Undirected where the edges are, which igraph solves no slower."""
    pairs = edges.index.numpy()
    forward, backward = (a * edges.nodes + b for a, b in (pairs, pairs[::-1]))
    directed = not np.array_equal(forward, np.sort(backward))
    kept = slice(None) if directed else pairs[0] < pairs[1]
    graph = igraph.Graph(edges.nodes, pairs[:, kept].T, directed)
    if weight is not None:
        graph.es["weight"] = weight[kept].tolist()
    return graph


def _ask_igraph(graph: igraph.Graph, weights: list[float], query: dict[str, float]) -> list[float]:
    reset = [0.0] * graph.vcount()
    for name, weight in query.items():
        reset[graph.vs.find(name).index] = weight
    return graph.personalized_pagerank(damping=0.85, reset=reset, weights=weights)


def one_query(graphs: Graphs) -> None:
    """Errors are L1 distances to a float64 solution with a residual of 1e-13."""
    columns = ("ms", "igraph", "faster ×", "float64 ×", "error", "in float64", "igraph's")
    table = Table("graph", "nodes", "first call, ms", *columns)
    for edges in graphs:
        weight = ((edges.index.sum(0) % 97 + 1) / 50).double()
        names = [f"node {node}" for node in range(edges.nodes)]
        query = {names[node]: 1.0 + i for i, node in enumerate(random_seeds(edges, 5).tolist())}
        rival = as_igraph(edges, weight.numpy())
        rival.vs["name"] = names
        graph = fastppr.Graph(edges.index, edges.nodes, weight, names=names)
        ours = partial(fastppr.personalized_pagerank, graph, query)
        first = once(ours)
        calls = {
            "ours": ours,
            "float64": partial(ours, dtype=torch.float64),
            "igraph": partial(_ask_igraph, rival, rival.es["weight"], query),
        }
        wanted = ours(tol=1e-13, dtype=torch.float64)[0].numpy()
        errors = [np.abs(np.ravel(call()) - wanted).sum() for call in calls.values()]
        if max(errors) > 1e-3:
            raise SystemExit(f"the scores differ on {edges.name}: {errors}")
        ms, double, theirs = race(calls, rounds=3).values()
        cells = (first, ms, theirs, theirs / ms, theirs / double)
        table.add(edges.name, edges.nodes, *cells, *(f"{error:.0e}" for error in errors))
    table.summarise()
