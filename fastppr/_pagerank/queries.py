"""Turns the ways in which people ask for PageRank into lists of node ids on the host."""

import numbers
import warnings
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, graph_formats, torch_compat
from fastppr._core.node_names import NodeNames, as_list
from fastppr._features.feature_tensor import FeatureTensor


@dataclass(frozen=True)
class NodeLists:
    """Nodes for each query. Those of query i are nodes[offsets[i]:offsets[i + 1]]."""

    offsets: np.ndarray  # int64 [S + 1]
    nodes: np.ndarray  # int64
    weights: np.ndarray | None = None  # float64, beside `nodes`

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> np.ndarray:
        """The query of each entry of `nodes`."""
        return np.arange(len(self)).repeat(np.diff(self.offsets))

    def take(self, queries: slice | np.ndarray) -> "NodeLists":
        starts, ends = self.offsets[:-1][queries], self.offsets[1:][queries]
        offsets, places = join_ranges(starts, ends)
        weights = None if self.weights is None else self.weights[places]
        return NodeLists(offsets, self.nodes[places], weights)

    def where(self, kept: np.ndarray) -> "NodeLists":
        """The same queries with only the entries that a mask keeps."""
        if kept.all():
            return self
        weights = None if self.weights is None else self.weights[kept]
        return NodeLists(offsets_of(kept)[self.offsets], self.nodes[kept], weights)

    def plus(self, other: "NodeLists | None") -> "NodeLists":
        """For each query, its nodes in both. The weights are dropped."""
        if other is None:
            return self
        nodes = np.insert(other.nodes, other.offsets[self.owners()], self.nodes)
        return NodeLists(self.offsets + other.offsets, nodes)


def offsets_of(lengths: Any) -> np.ndarray:
    """int64 [S + 1]: where each of S lists starts when they are put end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def join_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of some ranges put end to end, and all the numbers in them."""
    lengths = ends - starts
    offsets = offsets_of(lengths)
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def single_seeds(nodes: np.ndarray) -> NodeLists:
    """A query for each of `nodes`, which is empty for -1."""
    return NodeLists(np.arange(len(nodes) + 1), nodes, np.ones(len(nodes))).where(nodes >= 0)


def _is_matrix(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) or graph_formats.is_scipy(value)


def _is_list(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


def _is_series(value: Any) -> bool:
    return graph_formats.is_instance(value, "pandas", "Series")


def _refuse_flags(what: str, ids: np.ndarray, shape: tuple[int, ...], remedy: str) -> None:
    """Refuses a 0 or 1 for each node, as `checks.node_selection` does."""
    if ids.shape == shape and shape[-1] > 2 and ids.size and 0 <= ids.min() <= ids.max() <= 1:
        raise ValueError(f"{what} is ambiguous: it has a 0 or 1 for each node; {remedy}")


@dataclass(frozen=True)
class QueryReader:
    """Reads the arguments that name nodes of one graph, or of one side of a bipartite graph."""

    num_nodes: int
    names: NodeNames | None
    side: str | None = None
    skip_unknown: bool = False

    def queries(self, seeds: Any, reset: Any) -> NodeLists:
        """Each query's nodes in rising order, with weights above 0 that add up to 1."""
        if reset is not None:
            if seeds is not None:
                raise ValueError("give seeds or reset, not both")
            return _normalised(self._matrix("reset", reset))
        if seeds is None:
            return single_seeds(np.flatnonzero(self.members()))
        if graph_formats.is_scipy(seeds) or getattr(seeds, "ndim", 1) > 1:
            raise ValueError(
                f"seeds must be a list of nodes or dicts, got {checks.describe(seeds)}; "
                "pass a matrix of weights as reset="
            )
        is_name = isinstance(seeds, tuple | frozenset) and self._has(seeds)
        # networkx's `graph.nodes` is both a mapping and a set.
        is_dict = isinstance(seeds, Mapping) and not isinstance(seeds, Set)
        if is_name or is_dict or (_is_series(seeds) and self._holds_weights(seeds)):
            seeds = [seeds]
        elif isinstance(seeds, set | frozenset):
            raise ValueError(
                "seeds is a set; pass [seeds] for one query, or list(seeds) for one for each node"
            )
        elif not _is_list(seeds):
            seeds = [seeds.tolist() if hasattr(seeds, "tolist") else seeds]
        if not isinstance(seeds, range) and not _is_matrix(seeds):
            seeds = as_list(seeds)
            one_of_each_type = dict(zip(map(type, seeds), seeds, strict=True)).values()
            if any(
                isinstance(seed, Mapping | Set) or _is_series(seed) for seed in one_of_each_type
            ):
                weighted = _normalised(self._weighted(seeds))
                known = weighted.nodes >= 0
                return weighted if known.all() else _normalised(weighted.where(known), empty=True)
        ids = self._ids("seeds", seeds)
        if self.names is None:
            _refuse_flags("seeds", ids, (self.num_nodes,), "pass weights as reset=")
        return single_seeds(ids)

    def members(self) -> np.ndarray:
        """A mask [N] of the nodes on this side."""
        if self.names is None or self.side is None:
            return np.ones(self.num_nodes, bool)
        return self.names.is_target == (self.side == "target")

    def among(self, nodes: Any) -> np.ndarray:
        """float32 [N]: 1 for the nodes of a list or a boolean mask, and 0 for the others."""
        if not _is_list(nodes):
            raise TypeError(f"among must be a list of nodes or a mask, got {nodes!r}")
        if not isinstance(nodes, range) and not _is_matrix(nodes):
            given, nodes = nodes, as_list(nodes)
            if set(map(type, nodes)) in ({bool}, {np.bool_}):
                self._check_labels("among", given)
                nodes = np.array(nodes)
        if not (_is_matrix(nodes) and nodes.dtype in (torch.bool, np.bool_)):
            nodes = self._ids("among", nodes)
            nodes = nodes[nodes >= 0]
        factors = np.zeros(self.num_nodes, np.float32)
        ids = checks.node_selection("among", nodes, self.num_nodes, torch.device("cpu"))
        factors[ids.numpy()] = 1
        return factors

    def excluded(self, exclude: Any, count: int) -> NodeLists:
        """From a sparse or boolean matrix [count, N], or from a list of nodes for each query."""
        is_sparse = graph_formats.is_scipy(exclude) or (
            isinstance(exclude, Tensor) and exclude.layout is not torch.strided
        )
        if is_sparse or (_is_matrix(exclude) and exclude.dtype in (torch.bool, np.bool_)):
            lists = self._matrix("exclude", exclude)
        else:
            rows: list[Any] = as_list(exclude) if _is_list(exclude) else [None]
            if isinstance(exclude, Mapping) or not all(map(_is_list, rows)):
                raise TypeError(
                    "exclude must hold a list of nodes for each query, as in [[3, 5]] for one"
                )
            rows = [as_list(row) for row in rows]
            listed = [node for row in rows for node in row]
            if len(listed) == count * self.num_nodes and {*map(type, listed)} == {int}:
                shape, remedy = (count, self.num_nodes), "pass booleans for a mask"
                _refuse_flags("exclude", np.reshape(listed, shape), shape, remedy)
            nodes = self._ids("exclude", listed)
            lists = NodeLists(offsets_of([len(row) for row in rows]), nodes).where(nodes >= 0)
        if len(lists) != count:
            raise ValueError(f"exclude has {len(lists)} rows, but there are {count} queries")
        return lists

    def _has(self, node: Any) -> bool:
        if self.names is None:
            return isinstance(node, numbers.Integral) and 0 <= int(node) < self.num_nodes
        return (node if self.side is None else (self.side, node)) in self.names

    def _holds_weights(self, series: Any) -> bool:
        """Whether a series gives weights to its labels, or else lists nodes."""
        values, labels = series.tolist(), series.index.tolist()
        if series.dtype.kind not in "iuf":
            return series.dtype.kind == "b"
        fractions = any(value % 1 > 0 for value in values)
        is_range = graph_formats.is_instance(series.index, "pandas", "RangeIndex")
        is_column = is_range and labels == list(range(len(labels))) and not fractions
        if is_column or not any(map(self._has, labels)):
            return False
        if fractions or not any(map(self._has, values)):
            return True
        raise ValueError(
            "seeds is a series that could be a list of nodes, or weights for the nodes of its "
            "index; pass its tolist() for the former, or its to_dict() for the latter"
        )

    def _check_labels(self, what: str, values: Any) -> None:
        """Values are read by position, so pandas' labels must not say anything else."""
        if any(graph_formats.is_instance(values, "pandas", x) for x in ("Series", "DataFrame")):
            nodes = range(self.num_nodes) if self.names is None else self.names.names
            if values.axes[-1].tolist() != list(nodes):
                order = f"range({self.num_nodes})" if self.names is None else "graph.names"
                raise ValueError(
                    f"the labels of {what} are not the graph's nodes in order; reindex it by "
                    f"{order}, or pass its to_numpy() if it is already in that order"
                )

    def _ids(self, what: str, nodes: Any) -> np.ndarray:
        """int64 [M], with -1 for each node that is skipped."""
        ids = self._look_up(what, nodes)
        if self.skip_unknown and (unknown := (ids < 0) | (ids >= self.num_nodes)).any():
            counts, example = f"{unknown.sum():,} of {len(ids):,}", as_list(nodes)[unknown.argmax()]
            message = f"skipped {counts} nodes in {what} that the graph lacks, such as {example!r}"
            warnings.warn(message, stacklevel=2)
            return np.where(unknown, -1, ids)
        if self.names is None:
            checks.node_ids(what, torch.from_numpy(ids), self.num_nodes)
        return ids

    def _look_up(self, what: str, nodes: Any) -> np.ndarray:
        if isinstance(nodes, Tensor):
            nodes = _on_host(what, nodes)
        if self.names is not None:
            return self.names.ids(what, as_list(nodes), self.side, self.skip_unknown)
        if isinstance(nodes, range):
            nodes = np.arange(nodes.start, nodes.stop, nodes.step)
        try:
            ids = np.asarray(nodes)
        except ValueError:  # lists of several lengths
            ids = np.array([None])
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise ValueError(
                f"{what} must be a list of node ids, since this graph's nodes have no names; "
                f"got {nodes!r:.60}"
            )
        return ids.astype(np.int64)

    def _with_weights(self, query: Any) -> list[tuple[Any, Any]]:
        if isinstance(query, Set) and not self._has(query):
            return [(node, 1) for node in query]
        has_weights = isinstance(query, Mapping) or _is_series(query)
        return list(query.items()) if has_weights else [(query, 1)]

    def _weighted(self, seeds: list[Any]) -> NodeLists:
        queries = [self._with_weights(seed) for seed in seeds]
        weights = [weight for query in queries for _, weight in query]
        for kind in set(map(type, weights)):
            if not issubclass(kind, numbers.Real | Tensor | np.bool_):
                raise TypeError(f"the weights of seeds must be numbers, got a {kind.__name__}")
        nodes = self._ids("seeds", [node for query in queries for node, _ in query])
        offsets = offsets_of([len(query) for query in queries])
        owners = NodeLists(offsets, nodes).owners()
        nodes = nodes[order := np.lexsort((nodes, owners))]
        if ((np.diff(nodes) == 0) & (np.diff(owners) == 0) & (nodes[1:] >= 0)).any():
            raise ValueError("a query lists a node twice; add its weights up first")
        return NodeLists(offsets, nodes, np.fromiter(weights, np.float64)[order])

    def _matrix(self, what: str, matrix: Any) -> NodeLists:
        """The entries other than 0 of a matrix [S, N] or a vector [N]."""
        from scipy import sparse

        if isinstance(matrix, Mapping):
            raise TypeError(f"{what} must be a matrix; pass a dict of weights as seeds")
        self._check_labels(what, matrix)
        matrix = matrix.to_dense() if isinstance(matrix, FeatureTensor) else matrix
        if isinstance(matrix, Tensor) and matrix.layout is not torch.strided:
            matrix = matrix.detach().to_sparse_coo().coalesce()
            if matrix.dense_dim():
                raise ValueError(f"{what} must be sparse along all its axes, or dense")
            values, places = _on_host(what, matrix.values()), _on_host(what, matrix.indices())
            matrix = sparse.coo_array((values, tuple(places)), tuple(matrix.shape))
        elif not sparse.issparse(matrix):
            matrix = _on_host(what, matrix)
        if matrix.dtype.kind not in "biuf":
            raise TypeError(f"{what} must be a matrix of real numbers, got one of {matrix.dtype}")
        if matrix.ndim not in (1, 2) or matrix.shape[-1] != self.num_nodes:
            hint = '; "neighbours" leaves out the items of a user' if what == "exclude" else ""
            raise ValueError(
                f"{what} must have shape [queries, {self.num_nodes}], with a column for each "
                f"node, got {list(matrix.shape)}{hint}"
            )
        matrix = matrix.reshape((1, -1)) if matrix.ndim == 1 else matrix
        if not sparse.issparse(matrix):
            places = np.flatnonzero(matrix != 0)
            offsets = places.searchsorted(np.arange(len(matrix) + 1) * self.num_nodes)
            nodes = places if len(matrix) == 1 else places % self.num_nodes
            return NodeLists(offsets, nodes, matrix.take(places).astype(float, copy=False))
        matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        offsets, nodes = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        return NodeLists(offsets, nodes, matrix.data)


def _on_host(what: str, values: Any) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    torch_compat.require_plain(what, values)
    return (values.float() if values.dtype is torch.bfloat16 else values).numpy(force=True)


def _normalised(queries: NodeLists, empty: bool = False) -> NodeLists:
    """Changes the weights in place. `empty` allows a query to have no node."""
    weights = queries.weights
    assert weights is not None
    lowest = weights.min(initial=1)
    if not (lowest >= 0 and weights.max(initial=0) < np.inf):
        at = ((weights >= 0) & (weights < np.inf)).argmin()
        raise ValueError(
            f"a query's weights must be finite and not negative, but query {queries.owners()[at]} "
            f"has {weights[at]}"
        )
    if lowest == 0:
        return _normalised(queries.where(weights > 0), empty)
    lengths = np.diff(queries.offsets)
    if not (empty or lengths.all()):
        raise ValueError(f"query {lengths.argmin()} has no node with a weight above 0")
    starts, lengths = queries.offsets[:-1][lengths > 0], lengths[lengths > 0]
    for combine in (np.maximum, np.add):  # dividing by the largest first prevents overflow
        divisors = combine.reduceat(weights, starts)
        weights /= divisors if len(divisors) == 1 else divisors.repeat(lengths)
    return queries
