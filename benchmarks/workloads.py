"""The graphs that benchmarks run on. Generated ones say so in their names."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from fastppr import data


class Edges(NamedTuple):
    """A graph as PyG's datasets hold it: int64, sorted, without duplicates or loops."""

    name: str
    index: torch.Tensor
    nodes: int
    weight: torch.Tensor | None = None

    def to(self, device: str) -> "Edges":
        weight = None if self.weight is None else self.weight.to(device)
        return self._replace(index=self.index.to(device), weight=weight)


def from_pairs(
    name: str, u: np.ndarray, v: np.ndarray, nodes: int, directed: bool = False
) -> Edges:
    apart = u != v
    matrix = sp.csr_array((np.ones(apart.sum(), bool), (u[apart], v[apart])), (nodes, nodes))
    matrix = (matrix if directed else matrix + matrix.T).tocoo()
    return Edges(name, torch.from_numpy(np.stack([matrix.row, matrix.col]).astype(np.int64)), nodes)


def real(name: str) -> Edges | None:
    """The paper's four as it preprocesses them; others whole, made undirected."""
    path = Path(os.environ.get("FASTPPR_DATA", "."), f"{name}.npz")
    if not path.exists():
        print(f"skipping {name}: set FASTPPR_DATA to a folder with {name}.npz", file=sys.stderr)
        return None
    adjacency = data.load(path, largest_component=name in data.NAMES).adjacency.tocoo()
    return from_pairs(name, adjacency.row, adjacency.col, adjacency.shape[0])


def communities(
    name: str, nodes: int, entries: int, inside: float, seed: int = 0, directed: bool = False
) -> Edges:
    """Power-law degrees (exponent 3), planted communities of about 4,000 nodes, shuffled ids."""
    rng = np.random.default_rng(seed)
    count = max(nodes // 4000, 1)
    size, pairs = nodes // count, entries if directed else entries // 2
    home = rng.integers(count, size=pairs, dtype=np.int32)
    away = np.where(
        rng.random(pairs) < inside, home, rng.integers(count, size=pairs, dtype=np.int32)
    )
    ids = rng.permutation(nodes).astype(np.int32)
    u, v = (ids[c * size + (size * rng.random(pairs) ** 2).astype(np.int32)] for c in (home, away))
    return from_pairs(f"{name} (generated)", u, v, nodes, directed)


def arxiv_sized() -> Edges:
    return communities("arxiv-sized", 170_000, 2_400_000, 0.65)


def products_sized(share: int = 1) -> Edges:
    name = "products-sized" if share == 1 else f"products-sized / {share}"
    return communities(name, 2_450_000 // share, 120_000_000 // share, 0.8)


def suite(device: str, only: list[str]) -> Iterator[tuple[Edges, int]]:
    """The standard graphs with their widths, or those that `only` names."""
    table: dict[str, tuple[Callable[[], Edges | None], tuple[int, ...]]] = {
        "cora_ml": (lambda: real("cora_ml"), (7, 64)),
        "citeseer": (lambda: real("citeseer"), (6, 64)),
        "pubmed": (lambda: real("pubmed"), (3, 64)),
        "ms_academic": (lambda: real("ms_academic"), (15, 64)),
        "cnr_2000": (lambda: real("cnr_2000"), (16, 64)),
        "arxiv": (arxiv_sized, (8, 40, 128)),
        "products": (lambda: products_sized(4 if device == "cpu" else 1), (47,)),
    }
    if device != "cpu":
        table["reddit"] = (lambda: communities("Reddit-sized", 233_000, 110_000_000, 0.8), (41,))
    if unknown := set(only) - set(table):
        raise SystemExit(f"unknown graphs {sorted(unknown)}; the suite has {', '.join(table)}")
    for name, (make, widths) in table.items():
        if (not only or name in only) and (edges := make()) is not None:
            yield from ((edges, width) for width in widths)


OTHER_REAL = ("wordnet", "gowalla", "amazon_photo", "squirrel", "minesweeper", "actor")


def other_real(seed: int) -> Iterator[tuple[Edges, int]]:
    """Real graphs outside the suite, each at three widths from 3 to 20, where class counts lie."""
    rng = np.random.default_rng(seed)
    for edges in filter(None, map(real, OTHER_REAL)):
        widths = rng.choice(np.arange(3, 21), 3, replace=False)
        yield from ((edges, int(width)) for width in sorted(widths))


def unseen(seed: int) -> Iterator[tuple[Edges, int]]:
    """Kinds of graph outside the suite, with sizes and widths drawn from `seed`."""
    rng = np.random.default_rng(seed)

    def between(low: int, high: int) -> int:
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    def shuffled(name: str, u: np.ndarray, v: np.ndarray, nodes: int) -> Edges:
        ids = rng.permutation(nodes)
        return from_pairs(f"{name} (generated)", ids[u], ids[v], nodes)

    def grid() -> Edges:
        side = between(50, 700)
        ids = np.arange(side * side).reshape(side, side)
        u = np.concatenate([ids[:-1].ravel(), ids[:, :-1].ravel()])
        v = np.concatenate([ids[1:].ravel(), ids[:, 1:].ravel()])
        kept = rng.random(len(u)) < 0.8
        return shuffled("road grid", u[kept], v[kept], side * side)

    def bipartite() -> Edges:
        users = between(2000, 150_000)
        items, pairs = users // between(2, 10), users * between(4, 20)
        item = users + (items * rng.random(pairs) ** 3).astype(np.int64)
        return from_pairs(
            "user-item (generated)", rng.integers(users, size=pairs), item, users + items
        )

    def dense() -> Edges:
        nodes = between(100, 1500)
        return shuffled(
            "dense", *np.nonzero(rng.random((nodes, nodes)) < rng.uniform(0.05, 0.3)), nodes
        )

    def molecules() -> Edges:
        size, count = between(8, 40), between(32, 5000)
        u = np.repeat(np.arange(size * count), 2)[::-1][: size * count * 3 // 2]
        v = u // size * size + rng.integers(size, size=len(u))
        return from_pairs("tiny components (generated)", u, v, size * count)

    def skewed(name: str, directed: bool, weighted: bool) -> Edges:
        nodes = between(1000, 200_000)
        edges = communities(name, nodes, nodes * between(4, 30), 0.6, between(1, 10**6), directed)
        weight = (edges.index.sum(0) % 97 + 1) / 50  # the same in both directions
        return edges._replace(weight=weight if weighted else None)

    kinds = [grid, bipartite, dense, molecules]
    kinds += [lambda: skewed("weighted", False, True), lambda: skewed("directed", True, False)]
    kinds += [lambda: skewed("weighted, directed", True, True)]
    for kind in kinds:
        edges = kind()
        widest = min(1000, 40_000_000 // edges.nodes)
        for width in (between(1, 9), int(rng.choice([5, 9, 17, 33, 65])), between(30, widest + 1)):
            yield edges, width
