"""One direction of a sparse matrix in the arrays that the kernels read (see csrc/matrix.h)."""

import numpy as np
from torch import Tensor

from fastppr import _C

from . import device
from .topology import SELF_LOOPS, Topology


def edge_list(topology: Topology, transposed: bool) -> tuple[object, Tensor]:
    """The native view of the edges, and the host tensor that must outlive it."""
    host = topology.edges.cpu()
    count = host.shape[1]
    ends = [(host.data_ptr() + 4 * count, topology.rows), (host.data_ptr(), topology.columns)]
    (row, rows), (column, columns) = reversed(ends) if transposed else ends
    rule = SELF_LOOPS.index(topology.self_loops)
    return _C.EdgeList(row, column, count, rows, columns, topology.square, rule), host


class Layout:
    """Rows stay near their place in `sequence`, a permutation of the nodes, if there is one."""

    def __init__(self, topology: Topology, transposed: bool, sequence: np.ndarray | None) -> None:
        self._topology, self._transposed = topology, transposed
        edges, _host = edge_list(topology, transposed)
        self._order, self._rank, self._offsets, tiles, hubs, parts = _C.arrange(
            edges, 0 if sequence is None else sequence.ctypes.data
        )
        self.rows, self.columns = (
            len(self._order),
            topology.rows if transposed else topology.columns,
        )
        self.entries = int(self._offsets[-1])
        self._indices = self._fill(edges, ids=False)
        self._arrays = [*map(self._upload, (tiles, hubs, self._order, self._rank)), self._indices]
        counts = (len(tiles) // _C.TILE_BYTES, len(hubs) // _C.HUB_BYTES, parts)
        addresses = [array.data_ptr() for array in self._arrays]
        self._fields = (self.rows, self.columns, self.entries, *counts, topology.square, *addresses)
        self.matrix = _C.Matrix(*self._fields, 0)
        self._matrix_with_ids = None

    @property
    def matrix_with_ids(self) -> object:
        """Ids double a layout's size, and only dropout and values need them."""
        # Not functools.cached_property, whose lock a forked child could inherit in its held state.
        if self._matrix_with_ids is None:
            edges, _host = edge_list(self._topology, self._transposed)
            ids = self._fill(edges, ids=True)
            self._arrays.append(ids)
            self._matrix_with_ids = _C.Matrix(*self._fields, ids.data_ptr())
        return self._matrix_with_ids

    def in_entry_order(self, values: Tensor) -> Tensor:
        """Contiguous `values`, one for each edge id, rearranged to one for each entry."""
        output = values.new_empty(self.entries)
        device.launch(_C.place, values, self.matrix_with_ids, values.data_ptr(), output.data_ptr())
        return output

    def local_sequence(self) -> np.ndarray | None:
        """The nodes in an order that keeps neighbours closer than this layout does, if found."""
        indices = self._indices.cpu()
        rows = _C.local_sequence(self.rows, self._offsets.ctypes.data, indices.data_ptr())
        return self._order[rows] if len(rows) else None

    def _fill(self, edges: object, ids: bool) -> Tensor:
        output = np.empty(self.entries + _C.INDEX_SLACK, np.int32)
        rank, offsets = self._rank.ctypes.data, self._offsets.ctypes.data
        _C.fill_entries(edges, rank, offsets, ids, output.ctypes.data)
        return self._upload(output)

    def _upload(self, array: np.ndarray) -> Tensor:
        return device.upload(array, self._topology.edges.device)
