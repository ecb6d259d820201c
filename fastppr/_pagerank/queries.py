"""Turns the ways in which people ask for PageRank into lists of node ids on the host."""

import numbers
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, graph_formats, torch_compat
from fastppr._core.node_names import NodeNames, as_list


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
    """A query for each of `nodes`."""
    return NodeLists(np.arange(len(nodes) + 1), nodes, np.ones(len(nodes)))


def _is_matrix(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) or graph_formats.is_scipy(value)


def _is_list(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not is_scalar


@dataclass(frozen=True)
class QueryReader:
    """Reads the arguments that name nodes of one graph."""

    num_nodes: int
    names: NodeNames | None

    def queries(self, seeds: Any, reset: Any) -> NodeLists:
        """Each query's nodes in rising order, with weights above 0 that add up to 1."""
        if reset is not None:
            if seeds is not None:
                raise ValueError("give seeds or reset, not both")
            return _normalised(self._matrix("reset", reset))
        if seeds is None:
            return single_seeds(np.arange(self.num_nodes))
        if graph_formats.is_scipy(seeds) or getattr(seeds, "ndim", 1) > 1:
            raise ValueError(
                f"seeds must be a list of nodes or dicts, got {checks.describe(seeds)}; "
                "pass a matrix of weights as reset="
            )
        if isinstance(seeds, Set):  # networkx's `graph.nodes` is also a mapping
            seeds = list(seeds)
        is_name = isinstance(seeds, tuple) and self.names is not None and seeds in self.names
        if is_name or isinstance(seeds, Mapping) or not _is_list(seeds):
            seeds = [seeds.tolist() if hasattr(seeds, "tolist") else seeds]
        if not isinstance(seeds, range) and not _is_matrix(seeds):
            seeds = as_list(seeds)
            if any(issubclass(kind, Mapping) for kind in set(map(type, seeds))):
                return _normalised(self._dicts(seeds))
        return single_seeds(self._ids("seeds", seeds))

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
            nodes = self._ids("exclude", [node for row in rows for node in row])
            lists = NodeLists(offsets_of([len(row) for row in rows]), nodes)
        if len(lists) != count:
            raise ValueError(f"exclude has {len(lists)} rows, but there are {count} queries")
        return lists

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
        if isinstance(nodes, Tensor):
            nodes = _on_host(what, nodes)
        if self.names is not None:
            return self.names.ids(what, as_list(nodes))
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
        ids = ids.astype(np.int64)
        checks.node_ids(what, torch.from_numpy(ids), self.num_nodes)
        return ids

    def _dicts(self, seeds: list[Any]) -> NodeLists:
        queries = [seed if isinstance(seed, Mapping) else {seed: 1} for seed in seeds]
        weights = [weight for query in queries for weight in query.values()]
        for kind in set(map(type, weights)):
            if not issubclass(kind, numbers.Real | Tensor | np.bool_):
                raise TypeError(f"the weights of seeds must be numbers, got a {kind.__name__}")
        nodes = self._ids("seeds", [node for query in queries for node in query])
        lists = NodeLists(offsets_of([len(query) for query in queries]), nodes)
        order = np.lexsort((nodes, lists.owners()))
        return NodeLists(lists.offsets, nodes[order], np.fromiter(weights, np.float64)[order])

    def _matrix(self, what: str, matrix: Any) -> NodeLists:
        """The entries other than 0 of a matrix [S, N] or a vector [N]."""
        from scipy import sparse

        if isinstance(matrix, Mapping):
            raise TypeError(f"{what} must be a matrix; pass a dict of weights as seeds")
        self._check_labels(what, matrix)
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
            rows, nodes = matrix.nonzero()
            offsets = offsets_of(np.bincount(rows, minlength=len(matrix)))
            return NodeLists(offsets, nodes.astype(np.int64), matrix[rows, nodes].astype(float))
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


def _normalised(queries: NodeLists) -> NodeLists:
    weights, owners = queries.weights, queries.owners()
    assert weights is not None
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        at = is_valid.argmin()
        raise ValueError(
            f"a query's weights must be finite and not negative, but query {owners[at]} has "
            f"{weights[at]}"
        )
    kept = weights > 0
    weights, owners = weights[kept], owners[kept]
    lengths = np.bincount(owners, minlength=len(queries))
    if not lengths.all():
        raise ValueError(f"query {lengths.argmin()} has no node with a weight above 0")
    offsets = offsets_of(lengths)
    for combine in (np.maximum, np.add):  # dividing by the largest first prevents overflow
        weights /= combine.reduceat(weights, offsets[:-1])[owners]
    return NodeLists(offsets, queries.nodes[kept], weights)
