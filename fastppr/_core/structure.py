"""Validated edges with their layouts, which are built when first needed."""

import threading

import numpy as np
import torch
from torch import Tensor

from fastppr import _C

from . import checks, device
from .layout import Layout, edge_list
from .topology import Topology, check_limits
from .torch_compat import materialized

# Finding a local order costs about as much as this many steps, so it waits until they have run.
STEPS_BEFORE_REORDERING = 64
# Smaller graphs stay in a core's cache in any order.
FEWEST_NODES_TO_REORDER = 8192


class Structure:
    """A reused structure renumbers its rows for locality. That changes no bit of any result."""

    def __init__(
        self,
        edges: Tensor,
        nodes: int | tuple[int, int] | None,
        self_loops: str,
        copy: bool = True,
    ) -> None:
        """`nodes` is their count, (rows, columns) for a rectangular matrix, or None to infer."""
        if not device.has_kernels(edges.device):
            raise ValueError(f"fastppr runs on CPU and CUDA devices, got a graph on {edges.device}")
        rows, columns = nodes if isinstance(nodes, tuple) else (nodes or 0, nodes or 0)
        check_limits(edges.shape[1], max(rows, columns), self_loops)
        if isinstance(nodes, tuple):
            checks.node_ids("the matrix", edges[0], columns)
            checks.node_ids("the matrix", edges[1], rows)
        else:
            rows = columns = max(rows, checks.node_ids("the graph", edges, nodes))
            check_limits(edges.shape[1], rows, self_loops)
        with torch.inference_mode(False):
            edges = edges.to(torch.int32, memory_format=torch.contiguous_format, copy=copy)
        square = not isinstance(nodes, tuple)
        self.topology = Topology(materialized(edges), rows, columns, square, self_loops)
        self.layouts: dict[bool, Layout] = {}  # replaced as a whole by `reorder`
        self.sequence: np.ndarray | None = None  # the local order, once one has been found
        self.reorderable = square and rows >= FEWEST_NODES_TO_REORDER
        self._captured: dict[int, object] = {}
        self._symmetric: bool | None = None
        self._steps = 0
        self._reordering = threading.Lock()

    @property
    def symmetric(self) -> bool:
        if self._symmetric is None:
            self._symmetric = self.topology.square and self.symmetric_with(None)
        return self._symmetric

    def symmetric_with(self, weight: Tensor | None) -> bool:
        edges, _host = edge_list(self.topology, False)
        host = None if weight is None else materialized(weight.to("cpu", torch.float64))
        return _C.is_symmetric(edges, 0 if host is None else host.data_ptr())

    def layout(self, transposed: bool) -> Layout:
        layouts = self.layouts
        if transposed not in layouts:
            layouts[transposed] = Layout(self.topology, transposed, self.sequence)
        return layouts[transposed]

    @property
    def captured(self) -> bool:
        """Whether a CUDA graph points into this structure."""
        return bool(self._captured)

    def keep_for_replays(self, buffers: object) -> None:
        self._captured[id(buffers)] = buffers

    def count_steps(self, steps: int) -> None:
        if self._steps >= STEPS_BEFORE_REORDERING:
            self.reorder()
        self._steps += steps

    def reorder(self) -> None:
        # One thread reorders while the others carry on, so nobody ever waits for the lock.
        if self.reorderable and self._reordering.acquire(blocking=False):
            try:
                self.sequence = self.layout(False).local_sequence()
                self.reorderable = False
                if self.sequence is not None:
                    self.layouts = {}
            finally:
                self._reordering.release()
