"""The graphs and seeds that the PageRank benchmarks use, and how accuracy is scored."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import fastppr
from benchmarks import workloads
from benchmarks.workloads import Edges

Graphs = Iterator[Edges]
K = 32
# Accuracy is the mean over this many seeds.
SCORED_SEEDS = 128


def real(names: Iterable[str]) -> Graphs:
    """Graphs are made undirected, unless their name ends in ":directed"."""
    for name in names:
        stem, _, directed = name.partition(":")
        edges = workloads.real(stem)
        if edges is not None and directed:
            path = Path(os.environ.get("FASTPPR_DATA", "."), f"{stem}.npz")
            matrix = fastppr.data.read_npz(path).adjacency.tocoo()
            edges = workloads.from_pairs(f"{stem}, directed", *matrix.coords, matrix.shape[0], True)
        if edges is not None:
            yield edges


def unseen(seed: int) -> Graphs:
    yield from {edges.name: edges for edges, _ in workloads.unseen(seed)}.values()


def random_seeds(edges: Edges, count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).integers(edges.nodes, size=count))


def share_of_top(exact: Tensor, nodes: Tensor) -> float:
    """The share of the exact top k that `nodes` [S, k] hold. A tie with the k-th counts."""
    best = exact.topk(nodes.shape[1]).values
    scores = exact.gather(1, nodes.clamp(min=0)) * (nodes >= 0)
    return float(((scores >= 0.9999 * best[:, -1:]) & (scores > 0)).sum() / (best > 0).sum())
