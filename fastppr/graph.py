"""`Graph`: edges, validated once and prepared for the kernels."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._core import checks, graph_cache, graph_formats
from ._core.node_names import NodeNames
from ._core.normalize import RULES, fixed_operator
from ._core.operator import Operator
from ._core.stored import check_format, for_any_process
from ._core.structure import Structure
from ._core.topology import MAX_NODES, SELF_LOOPS, check_limits
from ._core.torch_compat import eager_only
from .reading.graphs import Numbered, is_frame, lists_names, number_nodes

FORMAT_VERSION = 2  # of a pickled Graph with names; one without is written as version 1


class Graph:
    """An immutable graph with its normalised adjacency matrix Â.

    Args:
        edges: An integer tensor or array [2, E] of sources and targets, a torch sparse matrix or
            `SparseTensor` (row = target), or a SciPy matrix (row = source). Or, with named nodes:
            a networkx or igraph graph, a data frame with columns such as `source`, `target` and
            `weight`, or a list of pairs of strings, each perhaps followed by a weight.
        num_nodes: By default, one more than the largest id.
        edge_weight: [E], copied. Weights that are learned go to the call instead.
        self_loops: "keep" leaves each node its last loop or adds one of weight 1, "add" adds one
            regardless, "replace" sets the diagonal to 1, and "none" changes nothing. By default,
            what PyG does for this kind of input.
        normalize: What divides the weight of an edge from s to t. "symmetric": √(in(s) · in(t));
            "directed": √(out(s) · in(t)); "target": in(t); "source": out(s); or "none".
        copy: With False, contiguous int32 edges are used in place, as from a memory-mapped file,
            and must not change afterwards.
        names: [N], distinct, for edges that are given as ids. PageRank takes and returns them.
        undirected: Adds the reverse of each edge that is not a loop, after the given edges.
        edge_columns: A data frame's columns of sources, targets and perhaps weights. By default
            they are found as they are in a file.

    >>> fastppr.Graph([[0, 1, 1], [1, 0, 2]], num_nodes=4)
    Graph(num_nodes=4, num_edges=3, self_loops='keep', normalize='symmetric', device='cpu')
    >>> fastppr.Graph([("ada", "bob"), ("bob", "cy")], undirected=True).names
    ('ada', 'bob', 'cy')
    """

    @eager_only
    def __init__(
        self,
        edges: Any,
        num_nodes: int | None = None,
        edge_weight: Any = None,
        *,
        self_loops: str | None = None,
        normalize: str = "symmetric",
        copy: bool = True,
        names: Iterable[Hashable] | None = None,
        undirected: bool = False,
        edge_columns: Sequence[str | int] = (),
    ) -> None:
        read = _read(edges, edge_columns, has_weights=edge_weight is not None)
        edges, num_nodes, edge_weight, names = read.with_arguments(num_nodes, edge_weight, names)
        self._names = None if names is None else NodeNames(names)
        self._unnamed: Graph | None = None
        if isinstance(edge_weight, np.ndarray | list | tuple):
            edge_weight = graph_formats.from_numpy(np.asarray(edge_weight))
        if any(isinstance(x, Tensor) and x.requires_grad for x in (edges, edge_weight)):
            raise ValueError(
                "a Graph's weights are fixed, but these require grad; pass learned weights to "
                "the call, as in appnp(h, graph, edge_weight=weights), or detach them"
            )
        given = graph_formats.read(edges)
        given.weigh(edge_weight)
        if num_nodes is not None:
            num_nodes = checks.whole_number("num_nodes", num_nodes, MAX_NODES)
        if self._names is not None:
            if num_nodes not in (None, len(self._names.names)):
                raise ValueError(f"there are {len(self._names.names)} names for {num_nodes} nodes")
            num_nodes = len(self._names.names)
        checks.one_of("normalize", normalize, RULES)
        if self_loops is None:
            self_loops = "none" if normalize == "none" else given.self_loops
        checks.one_of("self_loops", self_loops, SELF_LOOPS)
        num_nodes = given.node_count(num_nodes)
        check_limits(given.edge_count, num_nodes or 0, self_loops)
        given = given.canonical()
        if given.weight is not None:
            checks.same_device("edge_weight", given.weight, "the edges", given.indices[0].device)
        given = given.both_ways() if undirected else given
        self._structure = Structure(given.edges(), num_nodes, self_loops, copy)
        self._weight = None if given.weight is None else given.weight.clone()
        self._operator = fixed_operator(self._structure, given.weight, normalize)
        self._operator.prepare()
        _ = self._operator.undirected  # found now, since compiled code could not
        graph_cache.remember(self._operator)

    @classmethod
    @eager_only
    def from_interactions(cls, matrix: Any, **options: Any) -> "Graph":
        """The undirected graph of a dense or sparse matrix [U, I], such as of users and items.

        Row u is node u and column i is node U + i. Each entry other than 0 is an edge's weight.
        `options` are the keywords of `Graph`.

        >>> fastppr.Graph.from_interactions([[1, 0, 1], [0, 0, 1]]).edges
        tensor([[0, 0, 1, 2, 4, 4],
                [2, 4, 4, 0, 0, 1]], dtype=torch.int32)
        """
        if is_frame(matrix):
            raise TypeError(
                "from_interactions needs a matrix, not a data frame. If each row is a user and an "
                "item, and no item has a user's name, call Graph(frame, undirected=True). If each "
                "column is an item, pass frame.to_numpy()"
            )
        if not graph_formats.is_scipy(matrix):
            if not isinstance(matrix, Tensor):
                matrix = graph_formats.from_numpy(np.asarray(matrix))
            if matrix.dim() != 2:
                raise ValueError(f"the matrix must have 2 axes, got {checks.describe(matrix)}")
            matrix = matrix.to_sparse_coo()
        given = graph_formats.read(matrix).canonical()
        assert given.shape is not None
        (rows, columns), (row_count, column_count) = given.pairs(), given.shape
        checks.node_ids("the matrix", rows, row_count)
        checks.node_ids("the matrix", columns, column_count)
        edges = torch.stack([rows.long(), columns.long() + row_count])
        return cls(edges, row_count + column_count, given.weight, undirected=True, **options)

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The nodes' names in the order of their ids, or None if they have only ids."""
        return None if self._names is None else self._names.names

    def without_names(self) -> "Graph":
        """Returns the same graph, sharing its memory, on which PageRank takes and returns ids."""
        if self._names is None:
            return self
        if self._unnamed is None:
            unnamed = Graph.__new__(Graph)
            vars(unnamed).update(vars(self), _names=None)
            self._unnamed = unnamed
        return self._unnamed

    @property
    def num_nodes(self) -> int:
        """N, the number of nodes."""
        return self._operator.topology.rows

    @property
    def num_edges(self) -> int:
        """E, the number of directed edges. It does not count added loops."""
        return self._operator.topology.edges.shape[1]

    @property
    def edges(self) -> Tensor:
        """An int32 copy [2, E] of the sources and targets, in `edge_weight`'s order."""
        return self._structure.edges().clone()

    @property
    def edge_weight(self) -> Tensor | None:
        """A copy [E] of the weights as they were given, or None if there are none."""
        return None if self._weight is None else self._weight.clone()

    @property
    def self_loops(self) -> str:
        """The rule for loops that the graph was made with."""
        return self._operator.topology.self_loops

    @property
    def normalize(self) -> str:
        """The rule of normalisation that the graph was made with."""
        return self._operator.rule

    @property
    def device(self) -> torch.device:
        """The device that holds the graph."""
        return self._operator.device

    def to(self, device: torch.device | str | int) -> "Graph":
        """Returns the graph prepared on `device`, or this one if it is already there."""
        edges = self._structure.edges().to(torch.device(device))
        if edges.device == self.device:
            return self
        weight = None if self._weight is None else self._weight.to(edges.device)
        rules: dict[str, Any] = {"self_loops": self.self_loops, "normalize": self.normalize}
        return Graph(edges, self.num_nodes, weight, copy=False, names=self.names, **rules)

    @eager_only
    def reorder(self) -> "Graph":
        """Finds a cache-friendly internal order now, not after a few calls. No result changes."""
        self._structure.reorder()
        self._operator.prepare()
        return self

    def __getstate__(self) -> Any:
        arguments: dict[str, Any] = {
            "edges": self.edges,  # copies: multiprocessing moves what it pickles
            "num_nodes": self.num_nodes,
            "edge_weight": self.edge_weight,
            "self_loops": self.self_loops,
            "normalize": self.normalize,
        }
        if self.names is None:
            return for_any_process({"format": 1, "arguments": arguments})
        arguments["names"] = list(self.names)
        return for_any_process({"format": FORMAT_VERSION, "arguments": arguments})

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, FORMAT_VERSION)
        Graph.__init__(self, **state["arguments"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Graph":
        return self

    def __repr__(self) -> str:
        return (
            f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}, "
            f"self_loops={self.self_loops!r}, normalize={self.normalize!r}, device='{self.device}')"
        )


torch.serialization.add_safe_globals([Graph])


def _read(edges: Any, edge_columns: Sequence[str | int], has_weights: bool) -> Numbered:
    if not (is_frame(edges) or lists_names(edges)):
        if edge_columns:
            raise ValueError(f"edge_columns is for a data frame, got {checks.describe(edges)}")
        return number_nodes(edges)
    from .reading.edges import named_edges  # this loads pandas and Arrow

    ends, weights, names = named_edges(edges, edge_columns, has_weights)
    return Numbered(ends, None, weights, names)


def names_of(graph: Graph) -> NodeNames | None:
    return graph._names


def operator_of(graph: Any) -> Operator:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph must be a fastppr.Graph, got {checks.describe(graph)}; "
            "prepare it once with fastppr.Graph(edges, num_nodes)"
        )
    return graph._operator
