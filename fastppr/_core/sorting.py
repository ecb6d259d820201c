"""What csrc/graph/build.cpp does for each edge, in torch's operations, for edges on a GPU.

The edges stay where they are. The host gets the length of each row, cuts the tiles natively, and
sends them back. Nothing here waits, and each operation costs a launch, so there are few.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastppr import _C

from .topology import Topology

MOST_ENTRIES = 2**31 - 1  # that torch sorts on a GPU
EDGES_AT_ONCE = 2**24  # bounds the int64 temporaries of counting and hashing


class Survey(NamedTuple):
    """All that the host needs to know about a list of edges, so that one wait fetches it."""

    lowest: Tensor  # [2] of the sources' and of the targets' ids
    highest: Tensor
    counts: Tensor  # [2, nodes] the edges from and to each node that remain under the loops' rule
    hashes: Tensor  # [2] as `hashes` gives them


def survey(edges: Tensor, nodes: int, self_loops: str) -> Survey:
    """Of at least one edge. Ids out of range do no harm, but then only the bounds are right."""
    counts = edges.new_zeros(2, nodes, dtype=torch.int32)
    for part in edges.split(EDGES_AT_ONCE, 1):
        part = part.long().clamp(0, nodes - 1)
        remains = (part[0] != part[1]).int() if _drops_loops(self_loops) else counts.new_ones(1)
        counts.scatter_add_(1, part, remains.expand_as(part))
    lowest, highest = torch.aminmax(edges, dim=1)
    return Survey(lowest, highest, counts, hashes(edges, None))


def row_lengths(counts: Tensor, topology: Topology, transposed: bool) -> np.ndarray:
    """From a survey's counts on the host."""
    given = counts[0, : topology.columns] if transposed else counts[1, : topology.rows]
    return given.numpy() + np.int32(topology.self_loops != "none")


def hashes(edges: Tensor, weight: Tensor | None) -> Tensor:
    """64-bit hashes [2] of the weighted edges as a multiset, and of the same edges reversed."""
    total = None
    for start in range(0, max(edges.shape[1], 1), EDGES_AT_ONCE):
        part = edges[:, start : start + EDGES_AT_ONCE].long()
        keys = _mix_(part.flip(0).add_(part, alpha=2**32))
        if weight is not None:
            bits = weight[start : start + EDGES_AT_ONCE].double().view(torch.int64)
            keys = _mix_(keys.add_(bits))
        total = keys.sum(1) if total is None else total + keys.sum(1)
    assert total is not None
    return total


def _mix_(x: Tensor) -> Tensor:
    """`mix64` of csrc/mask.h on signed integers, whose shifts need a mask."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, None)):
        x ^= (x >> shift).bitwise_and_(2 ** (64 - shift) - 1)
        if factor is not None:
            x *= factor - 2**64
    return x


def entries(
    topology: Topology, transposed: bool, rank: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The columns and the ids of the `count` entries, as csrc/matrix.h lays them out."""
    edges, given = topology.edges, topology.edges.shape[1]
    row_end, column_end = (0, 1) if transposed else (1, 0)
    if topology.square:
        ends = rank.index_select(0, edges.view(-1)).view(2, given)
        if topology.self_loops != "none":
            ends = torch.cat([ends, rank.expand(2, -1)], 1)
        rows, columns = ends[row_end], ends[column_end]
    else:
        rows, columns = rank.index_select(0, edges[row_end]), edges[column_end]
    has_loops_to_drop = count < len(rows)
    if has_loops_to_drop:  # They go to a row past the last.
        rows[:given].masked_fill_(edges[0] == edges[1], len(rank))

    # The sort is stable, so each row keeps the caller's order, with its new loop last.
    places = rows.argsort(stable=True)
    kept, dropped = places[:count], places[count:]
    indices, ids = edges.new_zeros(2, count + _C.INDEX_SLACK)
    torch.index_select(columns, 0, kept, out=indices[:count])
    if has_loops_to_drop and topology.self_loops == "keep":
        # A node's new loop takes the id of the last one that it was given.
        renamed = torch.arange(len(rows), device=edges.device)
        nodes = edges[0].index_select(0, dropped).long()
        renamed[given:].scatter_reduce_(0, nodes, dropped, "amax", include_self=False)
        kept = renamed.index_select(0, kept)
    ids[:count].copy_(kept)
    return indices, ids


def _drops_loops(self_loops: str) -> bool:
    return self_loops in ("keep", "replace")
