"""Validated edges with their layouts, which are built when first needed."""

import threading

import numpy as np
import torch
from torch import Tensor

from fastppr import _C

from . import checks, device, sorting
from .layout import Layout, edge_list
from .topology import Topology, check_limits
from .torch_compat import materialized

# Finding a local order costs about as much as this many steps, so it waits until they have run.
STEPS_BEFORE_REORDERING = 64
# Smaller graphs stay in a core's cache in any order.
FEWEST_NODES_TO_REORDER = 2048
# The same for a GPU's L2 cache. There the search also costs far more than those steps, so a call
# counts as a few steps at most, and one long call and its backward pass are not taken for reuse.
FEWEST_NODES_TO_REORDER_ON_GPU = 100_000
MOST_STEPS_COUNTED_ON_GPU = 16

_PREPARING = "preparing a graph"


class Structure:
    """A reused structure renumbers its rows for locality. That changes no bit of any result."""

    def __init__(
        self,
        edges: Tensor,
        nodes: int | tuple[int, int] | None,
        self_loops: str,
        copy: bool = True,
        symmetric: bool | None = None,
    ) -> None:
        """`nodes` is their count, (rows, columns) for a rectangular matrix, or None to infer."""
        if not device.has_kernels(edges.device):
            raise ValueError(f"fastppr runs on CPU and CUDA devices, got a graph on {edges.device}")
        self._on_gpu, square = device.is_gpu(edges.device), not isinstance(nodes, tuple)
        rows, columns = nodes if isinstance(nodes, tuple) else (nodes or 0, nodes or 0)
        check_limits(edges.shape[1], max(rows, columns), self_loops)
        if nodes is None:
            rows = columns = checks.node_ids("the graph", _bounds(edges), None)
            check_limits(edges.shape[1], rows, self_loops)
        with torch.inference_mode(False):
            narrow = edges.to(torch.int32, memory_format=torch.contiguous_format, copy=copy)
        self.topology = Topology(materialized(narrow), rows, columns, square, self_loops)
        self._lengths: dict[bool, np.ndarray] = {}  # of the rows, if a GPU sorts the edges
        self._symmetric = symmetric  # None until it is known
        if self._on_gpu and edges.numel() and self.topology.id_count <= sorting.MOST_ENTRIES:
            self._survey(edges)
        elif nodes is not None:
            self._check_ids(edges)
        self.layouts: dict[bool, Layout] = {}  # replaced as a whole by `reorder`
        self.sequence: np.ndarray | None = None  # the local order, once one has been found
        self.reorderable = square and rows >= FEWEST_NODES_TO_REORDER
        self.replayed: set[device.Shared] = set()  # what CUDA graphs point into
        self._shared = device.share(edges.device, [self.topology.edges])
        self._steps = 0
        self._reordering = threading.Lock()

    def _check_ids(self, ids: Tensor) -> None:
        """`ids` are the edges, or [2, 2] bounds of them."""
        if self.topology.square:
            checks.node_ids("the graph", ids, self.topology.rows)
        else:
            checks.node_ids("the matrix", ids[0], self.topology.columns)
            checks.node_ids("the matrix", ids[1], self.topology.rows)

    def _survey(self, edges: Tensor) -> None:
        """Checks the ids, and learns all that the layouts will need, with one wait."""
        topology = self.topology
        found = sorting.survey(edges, max(topology.rows, topology.columns, 1), topology.self_loops)
        found = sorting.Survey(*device.download(found, _PREPARING))
        self._check_ids(torch.stack([found.lowest, found.highest], 1))
        self._symmetric = topology.square and bool(found.hashes[0] == found.hashes[1])
        for transposed in (False, True):
            self._lengths[transposed] = sorting.row_lengths(found.counts, topology, transposed)

    @property
    def symmetric(self) -> bool:
        if self._symmetric is None:
            self._symmetric = self.topology.square and self.symmetric_with(None)
        return self._symmetric

    def symmetric_with(self, weight: Tensor | None) -> bool:
        """Decided on the host, so a GPU's edges and weights would be copied there."""
        edges, _host = edge_list(self.topology, False)
        host = None if weight is None else materialized(weight.to("cpu", torch.float64))
        return _C.is_symmetric(edges, 0 if host is None else host.data_ptr())

    def admit(self, shared: device.Shared | None) -> None:
        """Lets the current stream read tensors, and keeps them if a capture does."""
        if shared is not None:
            shared.admit(self.replayed)

    def edges(self) -> Tensor:
        """The topology's edges, for reading on the current stream."""
        self.admit(self._shared)
        return self.topology.edges

    def layout(self, transposed: bool, with_ids: bool = False) -> Layout:
        """For reading on the current stream. Ids cost less if they are asked for at once."""
        layouts = self.layouts
        if transposed not in layouts:
            layouts[transposed] = self._lay_out(transposed, with_ids)
        self.admit(layouts[transposed].shared)
        return layouts[transposed]

    def _lay_out(self, transposed: bool, with_ids: bool = False) -> Layout:
        device.refuse_capture(self.edges(), _PREPARING)
        lengths = self._lengths.get(transposed)
        return Layout(self.topology, transposed, self.sequence, lengths, with_ids)

    def prepare(self) -> None:
        """On a GPU, does now all that a capture could not."""
        if self._on_gpu and len(self.layouts) < 2 and not device.capturing(self.topology.edges):
            self.layout(False)
            self.layout(True)
            _ = self.symmetric

    def count_steps(self, steps: int) -> None:
        if self._on_gpu:
            too_small = self.topology.rows < FEWEST_NODES_TO_REORDER_ON_GPU
            if too_small or device.capturing(self.topology.edges):
                return
            steps = min(steps, MOST_STEPS_COUNTED_ON_GPU)
        if self._steps >= STEPS_BEFORE_REORDERING:
            self.reorder()
        self._steps += steps

    def reorder(self) -> None:
        # One thread reorders while the others carry on, so nobody ever waits for the lock.
        if self.reorderable and self._reordering.acquire(blocking=False):
            try:
                device.refuse_capture(self.topology.edges, "reordering a graph")
                self.sequence = self.layout(False).local_sequence()
                self.reorderable = False
                if self.sequence is not None:
                    # A capture may come next, and must find every layout that was there before.
                    needed = list(self.layouts) if self._on_gpu else []
                    self.layouts = {flipped: self._lay_out(flipped) for flipped in needed}
            finally:
                self._reordering.release()


def _bounds(edges: Tensor) -> Tensor:
    """Ids on the host whose lowest and highest are those of `edges`."""
    if device.on_host(edges) or edges.numel() == 0:
        return edges
    return device.download([torch.stack(torch.aminmax(edges))], _PREPARING)[0]
