"""The local push of csrc/push: a graph's outgoing edges on the host, and the call on them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastppr import _C

from .queries import NodeLists, join_ranges


class PushSettings(NamedTuple):
    """Its namesake in csrc/push/push.h describes these."""

    alpha: float
    eps: float
    k: int
    by_node: bool
    sinks_return: bool
    frontier: bool


class Background(NamedTuple):
    """Adjustment in csrc/push/push.h describes these."""

    parts: np.ndarray  # float32 [N]
    hubs: np.ndarray  # int64


class Rows(NamedTuple):
    """Some rows of scores on the host: the length of each, then their entries end to end."""

    lengths: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray
    work: int = 0  # the number of edges that a push followed


def least_eps(alpha: float) -> float:
    """The push can run with an eps above this."""
    return _C.PUSH_LEAST_ALPHA_TIMES_EPS / alpha if alpha >= _C.PUSH_LEAST_ALPHA else np.inf


def check_settings(alpha: float, eps: float) -> None:
    """Refuses what the push's 64-bit integers cannot resolve."""
    if alpha < _C.PUSH_LEAST_ALPHA:
        raise ValueError(f"with eps, alpha must be at least {_C.PUSH_LEAST_ALPHA:g}, got {alpha}")
    if not alpha * eps >= _C.PUSH_LEAST_ALPHA_TIMES_EPS:
        raise ValueError(
            f"alpha · eps must be at least {_C.PUSH_LEAST_ALPHA_TIMES_EPS:g}, got alpha={alpha} "
            f"and eps={eps}; for exact scores, pass eps=None or --exact"
        )


def _address(array: np.ndarray | None, dtype: type) -> int:
    if array is None:
        return 0
    assert array.dtype == dtype and array.flags.c_contiguous
    return array.ctypes.data


class OutEdges:
    """The edges that leave each node, and the memory that earlier pushes on them have set up.

    Args:
        sources, targets: int32 [E], on any device. They must not change afterwards.
        weight: [E], finite and not negative.
        undirected: Whether each edge has a reverse of the same weight. Read only with weights.
    """

    def __init__(
        self, sources: Tensor, targets: Tensor, weight: Tensor | None, nodes: int, undirected: bool
    ) -> None:
        ends = [sources.numpy(force=True), targets.numpy(force=True)]
        weights = None if weight is None else weight.to("cpu", torch.float64).contiguous().numpy()
        if weights is not None and not weights.all():
            followed = weights > 0
            ends, weights = [end[followed] for end in ends], weights[followed]
        if weights is not None and (weights == weights[:1]).all():
            weights = None
        self._targets = ends[1]  # the native object may point into it
        addresses = (*(_address(end, np.int32) for end in ends), _address(weights, np.float64))
        threads = torch.get_num_threads()
        self._native = _C.OutEdges(*addresses, len(ends[0]), nodes, undirected, threads)
        self._idle: list[object] = []  # workspaces; taking one and returning it are atomic

    def neighbourhoods(self, queries: NodeLists) -> NodeLists:
        """Each query's nodes, and the nodes that their edges lead to."""
        starts, targets = self._native.arrays()
        rows = (starts[queries.nodes + i].astype(np.int64) for i in (0, 1))
        offsets, places = join_ranges(*rows)
        nodes = np.insert(targets[places].astype(np.int64), offsets[:-1], queries.nodes)
        return NodeLists(offsets[queries.offsets] + queries.offsets, nodes)

    def background(self, degrees: np.ndarray, factors: np.ndarray | None) -> Background:
        """Of an undirected graph, for the component of the node with the highest degree."""
        from scipy.sparse import csgraph, csr_array

        starts, targets = self._native.arrays()
        ones = np.ones(len(targets))
        matrix = csr_array((ones, targets, starts.astype(np.int64)), (len(degrees),) * 2)
        component = csgraph.breadth_first_order(matrix, degrees.argmax(), return_predecessors=False)
        inside = np.zeros_like(degrees)
        inside[component] = degrees[component]
        parts = (inside / (inside.sum() or 1)).astype(np.float32)
        ranked = parts if factors is None else parts * factors
        return Background(parts, np.argsort(-ranked, kind="stable")[: np.count_nonzero(ranked)])

    def push(
        self,
        settings: PushSettings,
        queries: NodeLists,
        excluded: NodeLists | None,
        factors: np.ndarray | None,
        background: Background | None,
    ) -> Rows:
        factors = None if factors is None else factors.astype(np.float32, copy=False)
        parts, hubs = background or (None, np.empty(0, np.int64))
        threads = min(torch.get_num_threads(), max(len(queries), 1))
        workspaces = [self._workspace() for _ in range(threads)]
        rows = _C.push(
            self._native,
            workspaces,
            _C.PushSettings(**settings._asdict()),
            len(queries),
            _address(queries.offsets, np.int64),
            _address(queries.nodes, np.int64),
            _address(queries.weights, np.float64),
            _address(None if excluded is None else excluded.offsets, np.int64),
            _address(None if excluded is None else excluded.nodes, np.int64),
            _address(factors, np.float32),
            1 if factors is None else factors.max() or 1,
            _address(parts, np.float32),
            _address(hubs, np.int64),
            len(hubs),
        )
        # After an error they are not returned, because a query may have been left unfinished.
        self._idle.extend(reversed(workspaces))
        return Rows(*rows)

    def _workspace(self) -> object:
        try:
            return self._idle.pop()
        except IndexError:
            return _C.PushWorkspace()
