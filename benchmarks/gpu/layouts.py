"""The order and the tiles that the native builder gives a graph (see csrc/matrix.h)."""

from typing import NamedTuple

import numpy as np

from fastppr import _C

from ..workloads import Edges

TILE = np.dtype([("begin", "i8"), ("row", "i4"), ("rows", "i4"), ("length", "i4"), ("part", "i4")])
KEEP_ONE_LOOP = 1


class Layout(NamedTuple):
    rank: np.ndarray  # the row of each node
    tiles: np.ndarray


def reordered(edges: Edges) -> Layout:
    """The layout after the search for a local order."""
    source, target = edges.index.cpu().int().numpy()
    ends = (target.ctypes.data, source.ctypes.data, len(source), edges.nodes, edges.nodes)
    listed = _C.EdgeList(*ends, True, KEEP_ONE_LOOP)
    order, rank, offsets, tiles, *_ = _C.arrange(listed, 0)
    indices = np.empty(offsets[-1] + _C.INDEX_SLACK, np.int32)
    _C.fill_entries(listed, rank.ctypes.data, offsets.ctypes.data, False, indices.ctypes.data)
    sequence = order[_C.local_sequence(edges.nodes, offsets.ctypes.data, indices.ctypes.data)]
    if len(sequence):
        _, rank, _, tiles, *_ = _C.arrange(listed, sequence.ctypes.data)
    return Layout(rank, tiles.view(TILE))
