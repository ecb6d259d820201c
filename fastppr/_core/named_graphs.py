"""Reads the kinds of graph whose nodes have names: networkx, igraph, data frames and pairs."""

import itertools
import numbers
from typing import Any, NamedTuple

import numpy as np

from . import graph_formats
from .graph_formats import is_instance

# A frame's two columns are refused if their names say that the target comes first.
_SOURCE_WORDS, _TARGET_WORDS = ("source", "src", "from"), ("target", "dst", "to")


class Numbered(NamedTuple):
    """A graph in a form that `graph_formats` reads, and what that form cannot hold."""

    edges: Any
    num_nodes: Any = None
    edge_weight: Any = None
    names: Any = None

    def with_arguments(self, num_nodes: Any, edge_weight: Any, names: Any) -> "Numbered":
        """Adds the caller's arguments, which must not contradict what the graph itself says."""
        if None not in (num_nodes, self.num_nodes) and num_nodes != self.num_nodes:
            raise ValueError(f"the graph has {self.num_nodes} nodes, but num_nodes is {num_nodes}")
        for name, given in (("edge_weight", edge_weight), ("names", names)):
            if given is not None and getattr(self, name) is not None:
                raise ValueError(f"{name} cannot be given beside a graph that has its own")
        pairs = zip((num_nodes, edge_weight, names), self[1:], strict=True)
        return Numbered(self.edges, *(own if given is None else given for given, own in pairs))


def is_frame(value: Any) -> bool:
    kinds = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"))
    return any(is_instance(value, *kind) for kind in kinds)


def number_nodes(graph: Any) -> Numbered:
    """Gives named nodes their ids. Any other kind of graph passes through."""
    if graph_formats.is_networkx(graph):
        nodes = graph_formats.networkx_nodes(graph)
        return Numbered(graph, names=None if nodes == list(range(len(nodes))) else nodes)
    if is_instance(graph, "igraph", "Graph"):
        return _igraph(graph)
    if is_instance(graph, "pyarrow", "Table"):
        return _frame(graph, graph.column_names)
    if is_frame(graph):
        return _frame(graph, list(graph.columns))
    if _starts_with_a_string(graph):
        return _pairs(graph.tolist() if isinstance(graph, np.ndarray) else graph)
    return Numbered(graph)


def _igraph(graph: Any) -> Numbered:
    ends = itertools.chain.from_iterable(graph.get_edgelist())
    edges = np.fromiter(ends, np.int32, 2 * graph.ecount()).reshape(-1, 2).T
    weight = _weights(graph.es["weight"]) if "weight" in graph.edge_attributes() else None
    if not graph.is_directed():  # igraph follows an undirected loop from both of its ends
        edges = np.concatenate([edges, edges[::-1]], axis=1)
        weight = None if weight is None else np.tile(weight, 2)
    names = graph.vs["name"] if "name" in graph.vertex_attributes() else None
    return Numbered(edges, graph.vcount(), weight, names)


def _frame(frame: Any, columns: list[Any]) -> Numbered:
    known = {str(column).casefold(): column for column in columns}
    if len(known) < len(columns):
        raise ValueError(f"the data frame's columns must have distinct names, got {columns}")
    ends = [column for column in known if column != "weight"]
    if "source" in ends and "target" in ends:
        ends = ["source", "target"]
    elif len(ends) != 2 or ends[0] in _TARGET_WORDS or ends[1] in _SOURCE_WORDS:
        raise ValueError(
            "a data frame of edges needs the columns 'source' and 'target', or else just two "
            f"columns in that order, and may have one called 'weight'; got {columns}"
        )
    weight = _weights(frame[known["weight"]].to_numpy()) if "weight" in known else None
    sources, targets = (frame[known[end]].to_numpy() for end in ends)
    if sources.dtype != targets.dtype:  # a common type could round large ids
        sources, targets = sources.astype(object), targets.astype(object)
    return _number_ends(np.stack([sources, targets], axis=1), weight)


def _starts_with_a_string(graph: Any) -> bool:
    if isinstance(graph, np.ndarray):
        return graph.ndim == 2 and graph.dtype.kind in "UOT"
    if not isinstance(graph, list | tuple) or not graph or not isinstance(graph[0], list | tuple):
        return False
    return any(isinstance(end, str) for end in graph[0][:2])


def _pairs(rows: Any) -> Numbered:
    lengths = {len(row) if isinstance(row, list | tuple) else 0 for row in rows}
    if not (lengths <= {2} or lengths == {3}):
        raise ValueError(
            "edges between named nodes must all be pairs (source, target), or all be triples "
            "(source, target, weight)"
        )
    cells = np.fromiter(itertools.chain.from_iterable(rows), object)
    cells = cells.reshape(-1, max(lengths, default=2))
    return _number_ends(cells[:, :2], _weights(cells[:, 2]) if lengths == {3} else None)


def _number_ends(ends: np.ndarray, weight: np.ndarray | None) -> Numbered:
    """`ends` is [E, 2]. Integers are numbered in rising order, and others as they first appear."""
    import pandas

    ids, names = pandas.factorize(ends.ravel())
    if (ids < 0).any():
        raise ValueError(f"edge {int(ids.argmin()) // 2} lacks its source or its target")
    if pandas.api.types.infer_dtype(names) == "integer":
        order = np.argsort(names)
        ids, names = np.argsort(order)[ids], names[order]
    return Numbered(ids.reshape(-1, 2).T, None, weight, names)


def _weights(values: Any) -> np.ndarray:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        for kind in set(map(type, values)):
            if not issubclass(kind, numbers.Real):
                edge = list(map(type, values)).index(kind)
                raise TypeError(f"weights must be numbers, but edge {edge} has {values[edge]!r}")
    return np.asarray(values, np.float64)
