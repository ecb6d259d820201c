"""One exact query on a weighted graph with names, against igraph, SciPy and scikit-network."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

import igraph
import numpy as np
import scipy.sparse as sp
import torch
from sknetwork.ranking import PageRank

import fastppr
from benchmarks.measure import Call, Table, race
from benchmarks.workloads import Edges

from .graphs import Graphs, random_seeds


def _both(edges: Edges, weighted: bool = True) -> tuple[fastppr.Graph, igraph.Graph]:
    """igraph's is undirected where the edges are, which it solves no slower."""
    pairs, names = edges.index.numpy(), [f"node {node}" for node in range(edges.nodes)]
    weight = (pairs.sum(0) % 97 + 1) / 50 if weighted else None
    forward, backward = (a * edges.nodes + b for a, b in (pairs, pairs[::-1]))
    directed = not np.array_equal(forward, np.sort(backward))
    kept = slice(None) if directed else pairs[0] < pairs[1]
    rival = igraph.Graph(edges.nodes, pairs[:, kept].T, directed, vertex_attrs={"name": names})
    if weighted:
        rival.es["weight"] = weight[kept].tolist()
    return fastppr.Graph(pairs, edges.nodes, weight, names=names), rival


def _iterate(matrix: sp.csr_array, reset: np.ndarray, steps: int) -> np.ndarray:
    scores = reset
    for _ in range(steps):
        scores = matrix @ scores
        scores += reset
    return scores / scores.sum()


def _error(call: Call, wanted: np.ndarray) -> float:
    return np.abs(np.ravel(call()) - wanted).sum()


def exact(graphs: Graphs) -> None:
    """Errors are L1. SciPy and scikit-network get the fewest steps that are as precise as ours."""
    rivals = ("igraph", "SciPy", "scikit-network")
    table = Table("graph", "α", "ms", "error", *(f"{name} ×" for name in rivals), "float64 ×")
    for edges in graphs:
        graph, rival = _both(edges)
        matrix = sp.csr_matrix((graph.edge_weight, graph.edges.numpy()), (edges.nodes,) * 2)
        walk = sp.csr_array(matrix.T / np.ravel(matrix.sum(1)).clip(1e-30))
        five = np.bincount(random_seeds(edges, 5), np.arange(1.0, 6), edges.nodes)
        by_name = {"seeds": {graph.names[node]: five[node] for node in five.nonzero()[0]}}
        passages = np.arange(edges.nodes) % 10 == 0  # HippoRAG gives each a little weight
        dense = five + passages * np.random.default_rng(0).random(edges.nodes) / 20
        for alpha, reset, query in ((0.15, five, by_name), (0.5, dense, {"reset": dense})):
            ours = partial(fastppr.personalized_pagerank, graph, alpha=alpha, **query)
            wanted = ours(tol=1e-13, dtype=torch.float64)[0].numpy()
            options = {"reset": reset.tolist(), "weights": rival.es["weight"]}
            theirs = partial(rival.personalized_pagerank, damping=1 - alpha, **options)
            error = _error(ours, wanted)
            assert error < 1e-3 and _error(theirs, wanted) < 1e-8
            ladders, calls = {}, {}
            # These go first, since their threads spin for a while and would slow the next call.
            for solver in ("piteration", "diteration", "bicgstab"):
                fits = (PageRank(1 - alpha, solver, n, 0.7**n) for n in range(4, 120, 2))
                ladders[solver] = [partial(fit.fit_predict, matrix, reset) for fit in fits]
            for kind in ("float32", "double"):
                given = ((1 - alpha) * walk).astype(kind), reset.astype(kind)
                ladders[kind] = [partial(_iterate, *given, steps) for steps in range(3, 120)]
            for name, ladder in ladders.items():
                at = bisect_left(ladder, True, key=lambda f, w=wanted, e=error: _error(f, w) <= e)
                calls |= {name: ladder[at]} if at < len(ladder) else {}
            calls |= {"igraph": theirs, "float64": partial(ours, dtype=torch.float64), "ours": ours}
            times = dict.fromkeys(ladders, np.inf) | race(calls, rounds=5)
            *scikit, narrow, wide, in_igraph, double, ms = times.values()
            ratios = [time / ms for time in (in_igraph, min(narrow, wide), min(scikit))]
            table.add(edges.name, alpha, ms, f"{error:.0e}", *ratios, in_igraph / double)


def changing(graphs: Graphs) -> None:
    """Adds 100 edges by name, a tenth of them to new nodes, and asks for all scores of one node."""
    table = Table("graph", "edges", "weights", "ms", "igraph", "faster ×")
    for edges, weighted in itertools.product(graphs, (False, True)):
        held = list(_both(edges, weighted))
        sides = {"ours": _change_ours, "igraph": _change_igraph}
        calls = {name: partial(f, held, _additions(edges), weighted) for name, f in sides.items()}
        assert _error(calls["ours"], np.array(calls["igraph"]())) < 1e-3
        ms, theirs = race(calls).values()
        table.add(edges.name, held[1].ecount(), str(weighted), ms, theirs, theirs / ms)


def _additions(edges: Edges) -> Iterator[tuple[list[str], list[tuple[str, str]]]]:
    rng = np.random.default_rng(0)
    for first in itertools.count(edges.nodes, 10):
        names = [f"node {node}" for node in (*range(first, first + 10), *rng.choice(first, 190))]
        yield names[:10], list(zip(names[:100], names[100:], strict=True))


def _change_ours(held: list, additions: Iterator, weighted: bool) -> torch.Tensor:
    held[0] = held[0].with_edges(next(additions)[1])
    return fastppr.personalized_pagerank(held[0], "node 0")


def _change_igraph(held: list, additions: Iterator, weighted: bool) -> list[float]:
    (new, pairs), weights = next(additions), "weight" if weighted else None
    held[1].add_vertices(new)
    held[1].add_edges(pairs, {"weight": [1.0] * len(pairs)} if weighted else None)
    return held[1].personalized_pagerank(reset_vertices="node 0", weights=weights)
