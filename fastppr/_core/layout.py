"""One direction of a sparse matrix in the arrays that the kernels read (see csrc/matrix.h)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr import _C

from . import device, sorting
from .topology import SELF_LOOPS, Topology

LONG_ROW = 64  # entries; the sum of more can err by many roundings


def edge_list(topology: Topology, transposed: bool) -> tuple[object, Tensor]:
    """The native view of the edges, and the host tensor that must outlive it."""
    host = topology.edges.cpu()
    count = host.shape[1]
    ends = [(host.data_ptr() + 4 * count, topology.rows), (host.data_ptr(), topology.columns)]
    (row, rows), (column, columns) = reversed(ends) if transposed else ends
    rule, threads = SELF_LOOPS.index(topology.self_loops), torch.get_num_threads()
    return _C.EdgeList(row, column, count, rows, columns, topology.square, rule, threads), host


class Layout:
    """Rows stay near their place in `sequence`, a permutation of the nodes, if there is one.

    Given the rows' `lengths`, the edges are sorted on their device, without a wait. Otherwise the
    host sorts them. Both ways give the same arrays.
    """

    def __init__(
        self,
        topology: Topology,
        transposed: bool,
        sequence: np.ndarray | None,
        lengths: np.ndarray | None = None,
        with_ids: bool = False,
    ) -> None:
        self._topology, self._transposed = topology, transposed
        on, near = topology.edges.device, 0 if sequence is None else sequence.ctypes.data
        if lengths is None:
            edges, _host = edge_list(topology, transposed)
            arranged = _C.arrange(edges, near)
        else:
            threads = torch.get_num_threads()
            arranged = _C.arrange_lengths(lengths.ctypes.data, len(lengths), near, threads)
        self._order, self._rank, self._offsets, tiles, hubs, parts = arranged
        self.rows, self.entries = len(self._order), int(self._offsets[-1])
        self.columns = topology.rows if transposed else topology.columns

        by_row = device.upload([tiles, hubs, self._order, self._rank], on)
        if lengths is None:
            # Ids double a layout's size, and only dropout and values need them. A GPU gets them
            # now all the same, since a capture could not fetch them.
            self._indices, ids = self._fill(edges, True, with_ids or device.is_gpu(on))
        else:
            rank = by_row[-1].view(torch.int32)
            self._indices, ids = sorting.entries(topology, transposed, rank, self.entries)
        self.arrays = [*by_row, self._indices]
        counts = (len(tiles) // _C.TILE_BYTES, len(hubs) // _C.HUB_BYTES, parts)
        addresses = [array.data_ptr() for array in self.arrays]
        self._fields = (self.rows, self.columns, self.entries, *counts, topology.square, *addresses)
        self.matrix = _C.Matrix(*self._fields, 0)
        self._matrix_with_ids = None if ids is None else self._with(ids)
        self._concentration: float | None = None
        self._long_rows: np.ndarray | None = None
        self.shared = device.share(on, self.arrays)

    @property
    def matrix_with_ids(self) -> object:
        # Not functools.cached_property, whose lock a forked child could inherit in its held state.
        if self._matrix_with_ids is None:
            edges, _host = edge_list(self._topology, self._transposed)
            self._matrix_with_ids = self._with(self._fill(edges, False, True)[1])
        return self._matrix_with_ids

    @property
    def concentration(self) -> float:
        """The chance that two entries drawn at random lie in one row."""
        if self._concentration is None:
            squares = np.square(np.diff(self._offsets).astype(np.uint64)).sum()
            self._concentration = int(squares) / max(self.entries, 1) ** 2
        return self._concentration

    @property
    def long_rows(self) -> np.ndarray:
        """The nodes whose rows have over `LONG_ROW` entries, in rising order."""
        if self._long_rows is None:
            self._long_rows = np.sort(self._order[np.diff(self._offsets) > LONG_ROW])
        return self._long_rows

    def in_entry_order(self, values: Tensor) -> Tensor:
        """Contiguous `values`, one for each edge id, rearranged to one for each entry."""
        output = values.new_empty(self.entries)
        device.launch(
            _C.permute, values, self.matrix_with_ids, values.data_ptr(), output.data_ptr()
        )
        return output

    def local_sequence(self) -> np.ndarray | None:
        """The nodes in an order that keeps neighbours closer than this layout does, if found."""
        indices = self._indices.cpu()
        rows = _C.local_sequence(self.rows, self._offsets.ctypes.data, indices.data_ptr())
        return self._order[rows] if len(rows) else None

    def _fill(self, edges: object, indices: bool, ids: bool) -> list[Any]:
        """A tensor for each of the two that is asked for, and None for the other."""
        size, on = self.entries + _C.INDEX_SLACK, self._topology.edges.device
        arrays = [np.empty(size, np.int32) if wanted else None for wanted in (indices, ids)]
        addresses = (
            0 if x is None else x.ctypes.data for x in (self._rank, self._offsets, *arrays)
        )
        _C.fill_entries(edges, *addresses)
        return [x if x is None else torch.from_numpy(x).to(on) for x in arrays]

    def _with(self, ids: Tensor) -> object:
        self.arrays.append(ids)
        return _C.Matrix(*self._fields, ids.data_ptr())
