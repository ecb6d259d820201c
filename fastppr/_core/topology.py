"""Where a sparse matrix has entries, in a form that tracers can hold."""

from typing import NamedTuple

from torch import Tensor

from . import memory

SELF_LOOPS = ("none", "keep", "add", "replace")  # in the order of csrc/graph/build.h
MAX_NODES = 2**31 - 2
MAX_ENTRIES = 2**32 - 1  # edges plus added loops: ids have 32 bits
# Preparing takes about this much for each node, whatever the edges.
BYTES_PER_NODE = 64


class Topology(NamedTuple):
    edges: Tensor  # [2, E]: columns (sources), then rows (targets)
    rows: int
    columns: int
    square: bool  # rows and columns are the same nodes
    self_loops: str
    target_first: bool = False  # the two rows of `edges` are swapped; never in a Structure's own

    @property
    def id_count(self) -> int:
        """Edge e has id e, and the loop added to node i has id E + i."""
        return self.edges.shape[1] + (0 if self.self_loops == "none" else self.rows)


def check_limits(edges: int, nodes: int, self_loops: str) -> None:
    if nodes > MAX_NODES:
        raise ValueError(f"a graph can have at most {MAX_NODES:,} nodes, got {nodes:,}")
    entries = edges + (0 if self_loops == "none" else nodes)
    if entries > MAX_ENTRIES:
        raise ValueError(
            f"a graph can have at most {MAX_ENTRIES:,} edges and self-loops, got {entries:,}"
        )
    remedy = "node ids must count from 0 without large gaps"
    memory.require(nodes * BYTES_PER_NODE, f"a graph of {nodes:,} nodes", remedy)
