"""`GDC`: PyG's graph diffusion, without a dense matrix for the PageRank kernel.

The diffusion is S = α (I - (1-α) T)⁻¹. With "row" normalisation, row s of S is the PageRank of s.
With "col", column s is the PageRank of s on the reversed edges, and "sym" multiplies its entry v by
√(degree(s) / degree(v)). These vectors come in batches, and only entries that may survive are kept.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import transforms
from torch_geometric.data import Data

from fastppr._core import checks, memory
from fastppr._core.topology import MAX_NODES
from fastppr._pagerank.queries import single_seeds
from fastppr._pagerank.request import Request
from fastppr._pagerank.walk import Walk, as_graph

from .messages import overrides

# What an entry takes at the peak, while the result is sorted and normalised.
BYTES_PER_ENTRY = 64
# The stages of PyG's own code, which a subclass may replace.
_STAGES = (
    "transition_matrix",
    "diffusion_matrix_exact",
    "diffusion_matrix_approx",
    "sparsify_dense",
    "sparsify_sparse",
    "__calculate_eps__",
)


class _Scores(NamedTuple):
    seeds: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray

    def where(self, chosen: np.ndarray) -> "_Scores":
        return _Scores(*(array[chosen] for array in self))


class _Sieve:
    """Collects entries, and drops those that cannot be in the result.

    Args:
        floor: The least score that is kept.
        best: Keeps only this many entries in all, and any that tie with the last of them.
        best_for_each_node: Keeps only this many entries that name the same node.
    """

    def __init__(
        self, nodes: int, floor: float = 0, best: int = 0, best_for_each_node: int = 0
    ) -> None:
        self._floors = np.full(nodes if best_for_each_node else 1, floor, np.float32)
        self._best, self._best_for_each_node = best, best_for_each_node
        self._parts = [_Scores(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, "f"))]
        self._held, self._wanted = 0, best or best_for_each_node * nodes
        self._room = 2 * self._wanted

    def add(self, entries: _Scores) -> None:
        floors = self._floors[entries.nodes if self._best_for_each_node else 0]
        self._parts.append(entries.where((entries.scores >= floors).nonzero()[0]))
        self._held += len(self._parts[-1].scores)
        memory.require(self._held * BYTES_PER_ENTRY, "the diffused graph", "keep fewer edges")
        if self._held > self._room > 0:
            self.result()

    def result(self) -> _Scores:
        entries = _Scores(*map(np.concatenate, zip(*self._parts, strict=True)))
        if self._best_for_each_node:
            entries = self._best_of_each_node(entries)
        elif 0 < self._best < len(entries.scores):
            self._floors[0] = np.partition(entries.scores, -self._best)[-self._best]
            entries = entries.where(entries.scores >= self._floors[0])
        self._parts, self._held = [entries], len(entries.scores)
        self._room = max(self._room, 2 * self._held) if self._wanted else 0
        return entries

    def _best_of_each_node(self, entries: _Scores) -> _Scores:
        # The bits of positive floats sort as the floats do.
        order = np.argsort((entries.nodes << 32) - entries.scores.view(np.int32), kind="stable")
        counts = np.bincount(entries.nodes)
        places = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
        last = entries.where(order[places == self._best_for_each_node - 1])
        self._floors[last.nodes] = last.scores
        return entries.where(order[places < self._best_for_each_node])


def _settings(what: str, given: dict[str, Any], *known: str) -> list[Any]:
    if unknown := set(given) - {"method", *known}:
        raise ValueError(f"{what} for {given['method']!r} takes {known}, got {sorted(unknown)}")
    return [given.get(name) for name in known]


class GDC(transforms.GDC):
    """Replaces `torch_geometric.transforms.GDC`, and takes the same arguments.

    With the PageRank kernel, memory grows only with the edges and the result. `exact=True` solves
    for every node. `exact=False` uses the local push with the `eps` of `diffusion_kwargs`, 1e-4 by
    default, and also takes weights, any `self_loop_weight` and "topk". Edges of score 0 are left
    out. The other kernels, `normalization_in=None` and overridden methods run PyG's own code.

    >>> from torch_geometric.data import Data
    >>> data = Data(edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), num_nodes=3)
    >>> best = {"method": "topk", "k": 2, "dim": 0}
    >>> GDC(sparsification_kwargs=best, exact=False)(data).edge_index.shape
    torch.Size([2, 6])
    """

    def __init__(
        self,
        self_loop_weight: float | None = 1.0,
        normalization_in: str | None = "sym",
        normalization_out: str | None = "col",
        diffusion_kwargs: dict[str, Any] | None = None,
        sparsification_kwargs: dict[str, Any] | None = None,
        exact: bool = True,
    ) -> None:
        normalizations = (normalization_in, normalization_out)
        super().__init__(self_loop_weight, *normalizations, diffusion_kwargs, sparsification_kwargs)
        self.exact = exact

    @torch.no_grad()
    def forward(self, data: Data) -> Data:
        if data.edge_index is None:
            raise ValueError("GDC needs data.edge_index")
        if data.edge_attr is None and data.edge_weight is not None:
            data.edge_attr = data.edge_weight
        is_ours = self.diffusion_kwargs.get("method") == "ppr" and self.normalization_in is not None
        if is_ours and not overrides(self, GDC, _STAGES):
            data.edge_index, data.edge_attr = self._new_edges(data)
        elif self.exact or (data.edge_attr is None and self.self_loop_weight in (None, 0, 1)):
            data = super().forward(data)
        else:
            raise ValueError("this GDC runs PyG's own code, which needs exact=True for any weights")
        if data.edge_weight is not None:  # it would describe edges that are gone
            data.edge_weight = data.edge_attr
        return data

    def _new_edges(self, data: Data) -> tuple[Tensor, Tensor]:
        rule = checks.one_of("normalization_in", self.normalization_in, ("sym", "col", "row"))
        if self.normalization_out is not None:
            checks.one_of("normalization_out", self.normalization_out, ("sym", "col", "row"))
        given, count, on = data.edge_attr, data.num_nodes, data.edge_index.device
        seeds, nodes, scores = self._diffuse(*self._with_loops(data, given), count, rule)
        pairs = torch.from_numpy(np.stack([seeds, nodes] if rule == "row" else [nodes, seeds]))
        order = (pairs[0] * count + pairs[1]).argsort()
        is_float = given is not None and given.is_floating_point()
        dtype = given.dtype if is_float else torch.get_default_dtype()
        pairs, weight = pairs[:, order].to(on), torch.from_numpy(scores)[order].to(on, dtype)
        return self.transition_matrix(pairs, weight, count, self.normalization_out)

    def _with_loops(self, data: Data, weight: Tensor | None) -> tuple[Tensor, Tensor]:
        edges = data.edge_index.cpu()
        weight = torch.ones(edges.shape[1]) if weight is None else weight.detach()
        weight = checks.edge_weights(weight, edges.shape[1]).to("cpu", torch.float64)
        if not self.self_loop_weight:
            return edges, weight
        loops = torch.arange(data.num_nodes).expand(2, -1)
        loop_weight = weight.new_full((data.num_nodes,), self.self_loop_weight)
        return torch.cat([edges, loops], 1), torch.cat([weight, loop_weight])

    def _diffuse(self, edges: Tensor, weight: Tensor, count: int, rule: str) -> _Scores:
        alpha, eps = _settings("diffusion_kwargs", self.diffusion_kwargs, "alpha", "eps")
        eps = None if self.exact else 1e-4 if eps is None else eps
        graph = as_graph(edges, count, weight)
        walk = Walk(graph, alpha, eps, reverse=rule != "row", sinks_return=False)
        k, sieve = self._sparsifier(count, seed_axis=0 if rule == "row" else 1)
        factors, roots = None, np.ones(count)
        if rule == "sym" and weight.any():
            roots = np.sqrt(np.bincount(edges[1], weight, count))
            # A node of degree 0 has no entry but its own, which is added at the end.
            least = roots[roots > 0].min()
            roots = np.where(roots > 0, roots, np.inf) / least
            factors = (1 / roots).astype(np.float32)
        request = Request(walk, single_seeds(np.arange(count)), k, True, None, factors)
        for batch, rows in request.in_batches(progress=True):
            seeds = request.queries.nodes[batch].repeat(rows.lengths)
            scores = rows.scores * roots[batch].astype(np.float32).repeat(rows.lengths)
            sieve.add(_Scores(seeds, rows.nodes, scores))
        alone = np.isinf(roots).nonzero()[0]
        sieve.add(_Scores(alone, alone, np.full(len(alone), alpha, np.float32)))
        return sieve.result()

    def _sparsifier(self, count: int, seed_axis: int) -> tuple[int, _Sieve]:
        """How many entries to compute for each seed, and what chooses among them."""
        what, given = "sparsification_kwargs", self.sparsification_kwargs
        if (
            checks.one_of(f"the method of {what}", given.get("method"), ("threshold", "topk"))
            == "topk"
        ):
            k, dim = _settings(what, given, "k", "dim")
            k = min(checks.whole_number("k", k, MAX_NODES, least=1), count)
            _require(k * count)
            if checks.whole_number("dim", dim, 1) != seed_axis:
                return k, _Sieve(count)
            return count, _Sieve(count, best_for_each_node=k)
        floor, degree = _settings(what, given, "eps", "avg_degree")
        if floor is not None:
            return count, _Sieve(count, floor)
        best = min(checks.whole_number("avg_degree", degree, MAX_NODES, least=1), count) * count
        _require(best)
        return count, _Sieve(count, best=best)


def _require(entries: int) -> None:
    memory.require(entries * BYTES_PER_ENTRY, f"a graph of {entries:,} edges", "keep fewer edges")
