"""`Walk`: the scores of one batch of queries, exactly or by local push."""

import copy
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, device, native, solver
from fastppr._core.given_edges import GivenEdges
from fastppr._core.normalize import transition_operator
from fastppr._core.operator import Operator
from fastppr._core.structure import Structure
from fastppr.functional.ppnp import ppnp
from fastppr.graph import Graph, given_edges_of, operator_of

from . import push
from .batches import batches
from .push import Background, Rows
from .queries import NodeLists

# Exact queries are solved together up to these numbers of queries and of scores.
MOST_EXACT_QUERIES, MOST_EXACT_SCORES = 64, 2**26
# In a step of the solver, a node costs as much as this many edges, and the push follows one edge
# while the solver takes this many.
EDGES_FOR_A_NODE, EDGES_FOR_A_PUSH = 30, 55
# Finding how fast a graph mixes costs more than a query, so a changed graph this large skips it.
FEWEST_EDGES_NOT_TO_PROBE = 100_000
# On an undirected graph, the solver's error can grow with the root of the heaviest weight over the
# lightest. Above this ratio, its residual is always checked.
WIDEST_UNCHECKED_WEIGHTS = 1000


def _kept_with_edges(prepare: Any) -> Any:
    @functools.wraps(prepare)
    def kept(given: GivenEdges, *options: Any) -> Any:
        if (prepare, options) not in given.kept:
            given.kept[prepare, options] = prepare(given, *options)
        return given.kept[prepare, options]

    return kept


def _edges(given: GivenEdges, reverse: bool) -> Tensor:
    return given.structure.edges().flip(0) if reverse else given.structure.edges()


@_kept_with_edges
def _weight_range(given: GivenEdges) -> list[float]:
    if given.weight is None or len(given.weight) == 0:
        return [1, 1]
    return [float(bound) for bound in torch.aminmax(given.weight)]


@_kept_with_edges
def _out_edges(given: GivenEdges, reverse: bool, weighted: bool) -> push.OutEdges:
    (sources, targets), nodes = _edges(given, reverse), given.structure.topology.rows
    weight = given.weight if weighted else None
    undirected = weight is not None and given.is_symmetric()
    return push.OutEdges(sources, targets, weight, nodes, undirected)


@_kept_with_edges
def _degrees(given: GivenEdges, reverse: bool) -> np.ndarray:
    """float64 [N]: the weight of the edges that lead to each node."""
    weight = None if given.weight is None else given.weight.to("cpu", torch.float64)
    targets = _edges(given, reverse)[1].cpu()
    return torch.bincount(targets, weight, given.structure.topology.rows).double().numpy()


@_kept_with_edges
def _transitions(given: GivenEdges, reverse: bool) -> Operator:
    edges, known = _edges(given, reverse), given.undirected or given.kept.get("symmetric") or None
    structure = Structure(edges, given.structure.topology.rows, "none", copy=False, symmetric=known)
    operator = transition_operator(structure, given.weight, given.is_symmetric)
    if given.changed and edges.shape[1] >= FEWEST_EDGES_NOT_TO_PROBE and operator.undirected:
        solver.assume_slow_mixing(operator)
    return operator


def as_graph(graph: Any, num_nodes: int | None = None, edge_weight: Any = None) -> Graph:
    """`graph` if it is one. Otherwise the cheapest Graph that holds its edges during one call."""
    if isinstance(graph, Graph):
        return graph
    return Graph(graph, num_nodes, edge_weight, normalize="none", copy=False)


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
        self._given = given_edges_of(graph)
        self._lightest, self._heaviest = _weight_range(self._given)
        if self._lightest < 0:
            raise ValueError(f"PageRank needs weights that are not negative, got {self._lightest}")
        self.graph, self.eps, self._tol, self._dtype = graph, eps, tol, checks.working_dtype(dtype)
        self._reverse = bool(reverse) and not self._given.is_symmetric()
        self._sinks_return, self._frontier = sinks_return, frontier

    def pushing(self, eps: float) -> "Walk":
        walk = copy.copy(self)
        walk.eps = eps
        return walk

    def _operator(self) -> Operator:
        graph = self.graph
        is_own = (graph.self_loops, graph.normalize) == ("none", "source")
        if is_own and not (self._reverse or self._given.changed):
            return operator_of(graph)
        return _transitions(self._given, self._reverse)

    def exact_work(self) -> float:
        """The cost of an exact query, as the number of edges that the push follows meanwhile."""
        steps = len(solver.first_round(self._operator(), self.alpha, self._dtype)[0].steps)
        entries = self.graph.num_edges + EDGES_FOR_A_NODE * self.graph.num_nodes
        return steps * entries / EDGES_FOR_A_PUSH

    def degree_factors(self, power: float) -> np.ndarray | None:
        """[N] what divides scores by that power of the degree. A degree of 0 counts as 1."""
        if checks.fraction("degree_power", power) == 0:
            return None
        degrees = _degrees(self._given, self._reverse)
        factors = np.where(degrees > 0, degrees, 1) ** -float(power)
        if not ((factors > 1e-30) & (factors < 1e30)).all():
            raise ValueError("degree_power takes scores out of range; rescale the graph's weights")
        return factors

    def background(self, factors: np.ndarray | None) -> Background | None:
        """Where long walks end up, which only the degrees of an undirected graph tell."""
        degrees = _degrees(self._given, False)
        fits_float32 = degrees.sum() < 1e30 * degrees.min(initial=1e270, where=degrees > 0)
        if not (self._given.is_symmetric() and fits_float32):
            return None
        return _out_edges(self._given, False, True).background(degrees, factors)

    def batches(self, count: int, progress: bool) -> Iterator[slice]:
        if self.eps is not None:
            return batches(count, 8 * torch.get_num_threads(), count, progress)
        size = min(MOST_EXACT_SCORES // max(self.graph.num_nodes, 1) + 1, MOST_EXACT_QUERIES)
        return batches(count, size, size, progress)

    def neighbourhoods(self, queries: NodeLists) -> NodeLists:
        """An edge of weight 0 makes a neighbour too, although the push's edges leave it out."""
        return _out_edges(self._given, self._reverse, self._lightest > 0).neighbourhoods(queries)

    def exact_scores(self, queries: NodeLists) -> Tensor:
        """[S, N] on the graph's device, as a transposed view."""
        start = self._empty(self.graph.num_nodes, len(queries)).zero_()
        places = queries.nodes
        if len(queries) > 1:
            places = places * len(queries) + queries.owners()
        weights = torch.from_numpy(queries.weights).to(start)
        start.view(-1).index_copy_(0, torch.from_numpy(places).to(start.device), weights)
        scores = self._solve(start).clamp_(min=0)
        if self._sinks_return:  # walks that restart at sinks only rescale the scores
            sums = native.column_dots(scores, start.fill_(1)).to(scores)
            scores.div_(sums.clamp_(min=self.alpha / 2))  # the sum is α or more, unless it is 0
        return scores.t()

    def _empty(self, *shape: int) -> Tensor:
        # On the host, touching small pages would take a third as long as the solver.
        like = torch.empty(0, dtype=self._dtype, device=self.graph.device)
        return device.empty(like, math.prod(shape)).view(shape)

    def _solve(self, start: Tensor) -> Tensor:
        operator = self._operator()
        if self._tol is None and 0 < 1 - self.alpha < 1:
            plan, is_sure = solver.first_round(operator, self.alpha, self._dtype)
            is_wide = self._heaviest > WIDEST_UNCHECKED_WEIGHTS * self._lightest
            if is_sure and not (is_wide and operator.undirected):
                return native.chain(start, None, None, operator, plan)
        return ppnp(start, operator, self.alpha, self._tol)

    def rows(
        self,
        queries: NodeLists,
        k: int,
        by_node: bool,
        excluded: NodeLists | None = None,
        factors: np.ndarray | None = None,
        background: Background | None = None,
    ) -> Rows:
        """Each query's k best scores above 0, sorted by node or else best first.

        `factors` [N] multiply the scores before they are ranked, and 0 leaves a node out. The
        push shares out the mass that its scores lack by the `background`.
        """
        if k == 0:
            return Rows(np.zeros(len(queries), np.int64), np.empty(0, np.int64), np.empty(0, "f"))
        if self.eps is not None:
            settings = push.PushSettings(
                self.alpha, self.eps, k, by_node, self._sinks_return, self._frontier
            )
            edges = _out_edges(self._given, self._reverse, True)
            return edges.push(settings, queries, excluded, factors, background)
        scores = self._empty(len(queries), self.graph.num_nodes).copy_(self.exact_scores(queries))
        if factors is not None:
            scores *= torch.from_numpy(factors).to(scores)
        if excluded is not None:
            places = torch.from_numpy(excluded.owners() * scores.shape[1] + excluded.nodes)
            scores.view(-1).index_fill_(0, places.to(scores.device), 0)
        return _best_of_dense(scores, k, by_node)


def _best_of_dense(scores: Tensor, k: int, by_node: bool) -> Rows:
    """Of equal scores, the lower ids come first, as they do in the push."""
    if k == scores.shape[1]:
        values, nodes = scores.numpy(force=True), np.tile(np.arange(k), (len(scores), 1))
    else:
        values, nodes = (x.numpy(force=True) for x in scores.topk(k + 1))
        tied = np.flatnonzero((values[:, k] == values[:, k - 1]) & (values[:, k] > 0))
        for row in tied:
            last = values[row, k]
            better = np.count_nonzero(values[row] > last)
            equal = np.flatnonzero(scores[row].numpy(force=True) == last)
            nodes[row, better:k] = equal[: k - better]
        values, nodes = values[:, :k], nodes[:, :k]
    if not (by_node and k == scores.shape[1]):
        order = np.lexsort((nodes,) if by_node else (nodes, -values))
        values, nodes = (np.take_along_axis(x, order, 1) for x in (values, nodes))
    listed = values > 0
    return Rows(listed.sum(1), nodes[listed], values[listed])
