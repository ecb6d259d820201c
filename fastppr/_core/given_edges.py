"""`GivenEdges`: a Graph's edges and weights before any loop or normalisation, and their changes."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .graph_formats import GraphInput
from .structure import Structure


@dataclass(frozen=True, eq=False)
class GivenEdges:
    """A change puts each edge where a graph that was built afresh would have it."""

    structure: Structure
    weight: Tensor | None
    # None where the caller did not say. The graph then counts as undirected if it is symmetric.
    undirected: bool | None
    reverses: int = 0  # how many edges at the end were added as the reverses of the others
    changed: bool = False
    kept: dict[Any, Any] = field(default_factory=dict, init=False)  # what is prepared from them

    def is_symmetric(self) -> bool:
        if "symmetric" not in self.kept:
            plain = self.weight is None
            self.kept["symmetric"] = self.undirected or (
                self.structure.symmetric if plain else self.structure.symmetric_with(self.weight)
            )
        return self.kept["symmetric"]

    def plus(self, ends: Tensor, weight: Tensor | None, nodes: int) -> "GivenEdges":
        """With the edges `ends` [2, M] added. Where only one side has weights, the other has 1."""
        edges, count = self.structure.edges(), ends.shape[1]
        new = GraphInput(
            (ends.to(edges),), False, None if weight is None else weight.to(edges.device)
        )
        # In a symmetric list, edges that come with their reverses are complete.
        if self._goes_both_ways() and (self.undirected or not _has_reverses(new, nodes)):
            new = new.both_ways()
        listed = edges.shape[1] - self.reverses

        def joined(old: Tensor, added: Tensor) -> Tensor:
            parts = old[..., :listed], added[..., :count], old[..., listed:], added[..., count:]
            return torch.cat(parts, -1)

        old, added = self.weight, new.weight
        if old is not None and added is not None and old.dtype != added.dtype:
            old = old.double()  # torch would round integers to a narrow float
        if old is not None or added is not None:
            old = torch.ones_like(edges[0], dtype=torch.int8) if old is None else old
            old = joined(old, old.new_ones(new.edge_count) if added is None else added)
        reverses = self.reverses + new.edge_count - count
        return self._changed(joined(edges, new.edges()), old, nodes, reverses)

    def without_edges(self, ends: Tensor) -> tuple["GivenEdges", Tensor]:
        """Without any edge between the `ends` [2, M], and a mask [M] of those that had none."""
        edges, nodes = self.structure.edges(), self.structure.topology.rows
        ends = ends.to(edges.device)
        doomed = torch.cat([ends, ends.flip(0)], 1) if self._goes_both_ways() else ends
        suspects = self._mask(doomed[0]).index_select(0, edges[0]).nonzero()[:, 0]
        keys = _keys(edges[:, suspects])
        staying = torch.ones_like(edges[0], dtype=torch.bool)
        staying[suspects] = ~torch.isin(keys, _keys(doomed))
        return self._only(staying, edges, nodes), ~torch.isin(_keys(ends), keys)

    def without_nodes(self, ids: Tensor, renumber: bool) -> "GivenEdges":
        """Without their edges. Unless the others are renumbered, these stay, isolated."""
        edges, others = self.structure.edges(), ~self._mask(ids)
        staying = others[edges].all(0)
        if not renumber:
            return self._only(staying, edges, len(others))
        return self._only(staying, (others.cumsum(0).int() - 1)[edges], int(others.sum()))

    def _goes_both_ways(self) -> bool:
        if self.undirected is None:
            return self.structure.topology.edges.numel() > 0 and self.is_symmetric()
        return self.undirected

    def _mask(self, ids: Tensor) -> Tensor:
        mask = self.structure.edges().new_zeros(self.structure.topology.rows, dtype=torch.bool)
        return mask.index_fill_(0, ids.to(mask.device), True)

    def _only(self, staying: Tensor, edges: Tensor, nodes: int) -> "GivenEdges":
        places = staying.nonzero()[:, 0]
        weight = None if self.weight is None else self.weight.index_select(0, places)
        reverses = int((places >= len(staying) - self.reverses).sum())
        return self._changed(edges.index_select(1, places), weight, nodes, reverses)

    def _changed(
        self, edges: Tensor, weight: Tensor | None, nodes: int, reverses: int
    ) -> "GivenEdges":
        structure = Structure(edges, nodes, self.structure.topology.self_loops, copy=False)
        if not self._goes_both_ways():  # it stays directed even if it becomes symmetric
            return GivenEdges(structure, weight, False, reverses, changed=True)
        undirected = self.undirected if edges.numel() else True
        changed = GivenEdges(structure, weight, undirected, reverses, changed=True)
        changed.kept["symmetric"] = True
        return changed


def _keys(ends: Tensor) -> Tensor:
    return ends[0].long() << 32 | ends[1]


def _has_reverses(edges: GraphInput, nodes: int) -> bool:
    return Structure(edges.edges(), nodes, "none").symmetric_with(edges.weight)
