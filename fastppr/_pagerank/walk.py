"""`Walk`: the scores of one batch of queries, exactly or by local push."""

import functools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, native
from fastppr._core.structure import Structure
from fastppr.functional.ppnp import ppnp
from fastppr.graph import Graph, operator_of

from . import push
from .batches import batches
from .queries import NodeLists

# Exact queries are solved together up to these numbers of queries and of scores.
MOST_EXACT_QUERIES, MOST_EXACT_SCORES = 64, 2**26

# What has been prepared from each Graph, for as long as that Graph lives.
_prepared: "weakref.WeakKeyDictionary[Graph, dict[Any, Any]]" = weakref.WeakKeyDictionary()


def _kept_with_graph(prepare: Any) -> Any:
    @functools.wraps(prepare)
    def kept(graph: Graph, *options: Any) -> Any:
        known = _prepared.setdefault(graph.without_names(), {})
        if (prepare, options) not in known:
            known[prepare, options] = prepare(graph, *options)
        return known[prepare, options]

    return kept


def _structure(graph: Graph) -> Structure:
    structure = operator_of(graph).structure
    assert structure is not None
    return structure


@_kept_with_graph
def _is_undirected(graph: Graph) -> bool:
    if (weight := graph.edge_weight) is None:
        return _structure(graph).symmetric
    return operator_of(graph).undirected or _structure(graph).symmetric_with(weight)


@_kept_with_graph
def _check_weights(graph: Graph) -> None:
    if (weight := graph.edge_weight) is not None and bool((weight < 0).any()):
        raise ValueError(f"PageRank needs weights that are not negative, got {float(weight.min())}")


@_kept_with_graph
def _out_edges(graph: Graph, reverse: bool) -> push.OutEdges:
    sources, targets = _structure(graph).edges()
    ends, weight = (targets, sources) if reverse else (sources, targets), graph.edge_weight
    undirected = weight is not None and _is_undirected(graph)
    return push.OutEdges(*ends, weight, graph.num_nodes, undirected)


@_kept_with_graph
def _transitions(graph: Graph, reverse: bool) -> Graph:
    edges = _structure(graph).edges()
    given = (edges.flip(0) if reverse else edges, graph.num_nodes, graph.edge_weight)
    return Graph(*given, self_loops="none", normalize="source", copy=False)


def as_graph(graph: Any, num_nodes: int | None = None, edge_weight: Any = None) -> Graph:
    """`graph` if it is one. Otherwise the cheapest Graph that holds its edges during one call."""
    if isinstance(graph, Graph):
        return graph
    return Graph(graph, num_nodes, edge_weight, normalize="none", copy=False)


class Rows(NamedTuple):
    """Some rows of scores on the host: the length of each, then their entries end to end."""

    lengths: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray


class Walk:
    """A random walk with restarts, on a graph's edges as they were given.

    Args:
        eps: The accuracy of the local push, or None for exact scores.
        tol, dtype: Those of exact scores.
        reverse: Follows the edges from target to source.
        sinks_return: Restarts at a node without outgoing edges. Otherwise the walk is lost there.
        frontier: With False, the push lists only the nodes that it pushed and a seed's neighbours.
    """

    def __init__(
        self,
        graph: Graph,
        alpha: float,
        eps: float | None = None,
        *,
        tol: float | None = None,
        dtype: torch.dtype = torch.float32,
        reverse: bool = False,
        sinks_return: bool = True,
        frontier: bool = True,
    ) -> None:
        self.alpha = checks.fraction("alpha", alpha)
        if self.alpha == 0:
            raise ValueError("alpha must be above 0, or the walk never returns to its seed")
        if dtype not in checks.FLOATS:
            raise TypeError(f"dtype must be a floating-point type, got {dtype}")
        if eps is not None:
            if tol is not None:
                raise ValueError("give eps for local scores or tol for exact ones, not both")
            eps = checks.fraction("eps", eps)
            push.check_settings(self.alpha, eps)
        _check_weights(graph)
        self.graph, self.eps, self._tol, self._dtype = graph, eps, tol, checks.working_dtype(dtype)
        self._reverse = bool(reverse) and not _is_undirected(graph)
        self._sinks_return, self._frontier = sinks_return, frontier

    def batches(self, count: int, progress: bool) -> Iterator[slice]:
        if self.eps is not None:
            return batches(count, 8 * torch.get_num_threads(), count, progress)
        size = min(MOST_EXACT_SCORES // max(self.graph.num_nodes, 1) + 1, MOST_EXACT_QUERIES)
        return batches(count, size, size, progress)

    def neighbourhoods(self, queries: NodeLists) -> NodeLists:
        return _out_edges(self.graph, self._reverse).neighbourhoods(queries)

    def exact_scores(self, queries: NodeLists) -> Tensor:
        """[S, N] on the graph's device, as a transposed view."""
        graph = self.graph
        if self._reverse or (graph.self_loops, graph.normalize) != ("none", "source"):
            graph = _transitions(graph, self._reverse)
        start = torch.zeros(graph.num_nodes, len(queries), dtype=self._dtype, device=graph.device)
        places = queries.nodes * len(queries) + queries.owners()
        weights = torch.from_numpy(queries.weights).to(start)
        start.view(-1).index_copy_(0, torch.from_numpy(places).to(graph.device), weights)
        scores = ppnp(start, graph, self.alpha, self._tol).clamp_(min=0)
        if self._sinks_return:  # walks that restart at sinks only rescale the scores
            scores.div_(native.column_dots(scores, start.fill_(1)).to(scores))
        return scores.t()

    def rows(
        self,
        queries: NodeLists,
        k: int,
        by_node: bool,
        excluded: NodeLists | None = None,
        factors: np.ndarray | None = None,
    ) -> Rows:
        """Each query's k best scores above 0, sorted by node or else best first.

        `factors` is float32 [N], from 0 to 1, and multiplies the scores before they are ranked.
        """
        if k == 0:
            return Rows(np.zeros(len(queries), np.int64), np.empty(0, np.int64), np.empty(0, "f"))
        if self.eps is not None:
            settings = push.Settings(
                self.alpha, self.eps, k, by_node, self._sinks_return, self._frontier
            )
            edges = _out_edges(self.graph, self._reverse)
            return Rows(*edges.push(settings, queries, excluded, factors))
        scores = self.exact_scores(queries).contiguous()
        if factors is not None:
            scores *= torch.from_numpy(factors).to(scores.device)
        if excluded is not None:
            places = torch.from_numpy(excluded.owners() * scores.shape[1] + excluded.nodes)
            scores.view(-1).index_fill_(0, places.to(scores.device), 0)
        return _best_of_dense(scores, k, by_node)


def _best_of_dense(scores: Tensor, k: int, by_node: bool) -> Rows:
    if by_node and k == scores.shape[1]:
        nodes = torch.arange(k).expand(scores.shape)
    else:
        scores, nodes = scores.topk(k)
        if by_node:
            nodes, order = nodes.sort()
            scores = scores.gather(1, order)
    values = scores.numpy(force=True)
    listed = values > 0
    return Rows(listed.sum(1), nodes.numpy(force=True)[listed], values[listed])
