"""Graphs in memory, in the forms that the core reads, with the names of their nodes.

`import fastppr` loads this, so it imports neither pandas nor Arrow.
"""

import itertools
import sys
from collections.abc import Collection
from numbers import Integral, Number, Real
from typing import Any, NamedTuple

import numpy as np

from fastppr._core import graph_formats
from fastppr._core.graph_formats import is_instance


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


def lists_names(edges: Any) -> bool:
    """Whether these are rows that start with names, and not the two rows of an edge_index."""
    if isinstance(edges, np.ndarray):
        return edges.ndim == 2 and edges.dtype.kind in "UOT"
    if not isinstance(edges, list | tuple) or not edges or not isinstance(edges[0], list | tuple):
        return False
    ends = edges[0][:2]
    return any(
        isinstance(x, str) or not (isinstance(x, Number) or hasattr(x, "ndim")) for x in ends
    )


def number_nodes(graph: Any, attribute: str | None = "weight") -> Numbered:
    """Gives the nodes of networkx and igraph their ids. Any other kind of graph passes through.

    Their weights are the edges' `attribute`.
    """
    if graph_formats.is_networkx(graph):
        nodes = graph_formats.networkx_nodes(graph)
        if attribute != "weight" and nodes:
            _require_attribute(
                attribute, {key for *_, data in graph.edges(data=True) for key in data}
            )
            convert = sys.modules["networkx"].to_scipy_sparse_array
            graph = convert(graph, nodes, np.float64, attribute)
        return Numbered(graph, names=None if nodes == list(range(len(nodes))) else nodes)
    if is_instance(graph, "igraph", "Graph"):
        return _igraph(graph, attribute)
    if _could_be_two_edges(graph):
        raise ValueError(
            f"{graph} could be two edges, or the sources and the targets of an edge_index; pass "
            "pandas.DataFrame(edges) for the former, or torch.tensor(edges) for the latter"
        )
    return Numbered(graph)


def _could_be_two_edges(rows: Any) -> bool:
    """Two lists of three are the documented form of an edge_index, but two tuples are not."""
    if not isinstance(rows, list | tuple) or len(rows) != 2:
        return False
    if not all(isinstance(row, list | tuple) and len(row) in (2, 3) for row in rows):
        return False
    first, second = rows
    if not all(isinstance(cell, Integral) for cell in (*first, *second)):
        return False
    same_either_way = first[1] == second[0]
    return not same_either_way if len(first) == 2 else isinstance(first, tuple)


def _require_attribute(attribute: str | None, present: Collection[str]) -> None:
    if attribute not in (None, "weight", *present):
        raise ValueError(f"no edge has the attribute {attribute!r}; they have {list(present)}")


def _igraph(graph: Any, attribute: str | None) -> Numbered:
    _require_attribute(attribute, graph.edge_attributes())
    ends = itertools.chain.from_iterable(graph.get_edgelist())
    edges, weight = np.fromiter(ends, np.int32, 2 * graph.ecount()).reshape(-1, 2).T, None
    if attribute in graph.edge_attributes():
        values = graph.es[attribute]
        if wrong := [kind for kind in set(map(type, values)) if not issubclass(kind, Real)]:
            edge = list(map(type, values)).index(wrong[0])
            raise TypeError(f"weights must be numbers, but edge {edge} has {values[edge]!r}")
        weight = np.array(values, np.float64)
    if not graph.is_directed():  # igraph follows an undirected loop from both of its ends
        edges = np.concatenate([edges, edges[::-1]], axis=1)
        weight = None if weight is None else np.tile(weight, 2)
    names = graph.vs["name"] if "name" in graph.vertex_attributes() else None
    return Numbered(edges, graph.vcount(), weight, names)
