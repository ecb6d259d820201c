"""`Graph`: edges, validated once and prepared for the kernels."""

from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._core import checks, graph_cache, graph_formats
from ._core.given_edges import GivenEdges
from ._core.node_names import NodeNames, as_list
from ._core.normalize import RULES, fixed_operator
from ._core.operator import Operator
from ._core.stored import check_format, for_any_process
from ._core.structure import Structure
from ._core.topology import MAX_NODES, SELF_LOOPS, check_limits
from ._core.torch_compat import eager_only
from .reading.graphs import Numbered, is_frame, lists_names, number_nodes

# A pickled Graph has the oldest format that holds it, so that earlier releases read what they can.
PLAIN_FORMAT, NAMED_FORMAT, BIPARTITE_FORMAT = 1, 2, 3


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
        undirected: Adds the reverse of each edge that is not a loop, after the given edges. With
            False, a list of ids that happens to be symmetric stays directed when it is changed.
        edge_columns: A data frame's columns of sources, targets and perhaps weights. By default
            they are found as they are in a file.
        bipartite: The sources and the targets of a frame or a list are two kinds of node, which may
            share ids. Their names are pairs such as `("source", 1)` and `("target", 1)`, but
            PageRank takes and returns the plain ids. The graph is undirected by default.
        weight_attribute: The attribute of networkx's or igraph's edges that holds weights, or None.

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
        undirected: bool | None = None,
        edge_columns: Sequence[str | int] = (),
        bipartite: bool | None = None,
        weight_attribute: str | None = "weight",
    ) -> None:
        if weight_attribute != "weight" and not hasattr(edges, "is_directed"):
            raise ValueError("weight_attribute is for networkx and igraph; see edge_columns")
        read = _read(edges, edge_columns, edge_weight is not None, bipartite, weight_attribute)
        undirected = True if bipartite and undirected is None else undirected
        stated = _direction(edges)  # a graph that says it is undirected has its reverses already
        direction = stated if undirected is None else undirected
        edges, num_nodes, edge_weight, names = read.with_arguments(num_nodes, edge_weight, names)
        named = None if names is None else NodeNames(names, bool(bipartite))
        edge_weight = _as_tensor(edge_weight)
        if any(isinstance(x, Tensor) and x.requires_grad for x in (edges, edge_weight)):
            raise ValueError(
                "a Graph's weights are fixed, but these require grad; pass learned weights to "
                "the call, as in appnp(h, graph, edge_weight=weights), or detach them"
            )
        given = graph_formats.read(edges)
        given.weigh(edge_weight)
        if num_nodes is not None:
            num_nodes = checks.whole_number("num_nodes", num_nodes, MAX_NODES)
        if named is not None:
            if num_nodes not in (None, len(named.names)):
                raise ValueError(f"there are {len(named.names)} names for {num_nodes} nodes")
            num_nodes = len(named.names)
        checks.one_of("normalize", normalize, RULES)
        if self_loops is None:
            self_loops = "none" if normalize == "none" else given.self_loops
        checks.one_of("self_loops", self_loops, SELF_LOOPS)
        num_nodes = given.node_count(num_nodes)
        check_limits(given.edge_count, num_nodes or 0, self_loops)
        given = given.canonical()
        if given.weight is not None:
            checks.same_device("edge_weight", given.weight, "the edges", given.indices[0].device)
        listed = given.edge_count
        given = given.both_ways() if undirected and not stated else given
        structure = Structure(given.edges(), num_nodes, self_loops, copy)
        weight = None if given.weight is None else given.weight.clone()
        self._hold(
            GivenEdges(structure, weight, direction, given.edge_count - listed), normalize, named
        )
        self._prepare()

    def _hold(self, given: GivenEdges, normalize: str, names: NodeNames | None) -> "Graph":
        self._given, self._normalize, self._names = given, normalize, names
        self._operator: Operator | None = None
        return self

    @eager_only
    def _prepare(self) -> Operator:
        operator = fixed_operator(self._given.structure, self._given.weight, self._normalize)
        operator.prepare()
        if operator.undirected:  # found now, since compiled code could not
            self._given.kept["symmetric"] = True
        graph_cache.remember(operator)
        self._operator = operator
        return operator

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
                "item, call Graph(frame, bipartite=True). If each column is an item, pass "
                "frame.to_numpy()"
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

    @eager_only
    def with_edges(self, edges: Any, edge_weight: Any = None, **options: Any) -> "Graph":
        """Returns a graph that also has `edges`, and the nodes that they name for the first time.

        `edges` is a list of tuples, a data frame, or an integer tensor or array [2, M], and the
        one option is `edge_columns`. A missing weight is 1. Repeated edges add up, and an
        undirected graph gets the reverses too. New nodes come last.

        >>> fastppr.Graph([("ada", "bob")], undirected=True).with_edges([("cy", "ada")]).edges
        tensor([[0, 2, 1, 0],
                [1, 0, 0, 2]], dtype=torch.int32)
        """
        ends, weight, names = self._find(edges, edge_weight, adding=True, **options)
        nodes = max(self.num_nodes, checks.node_ids("edges", ends, MAX_NODES))
        if weight is not None and not bool(weight.isfinite().all()):
            raise ValueError("the weights of the new edges must be finite")
        return self._with(self._given.plus(ends, weight, nodes), names)

    @eager_only
    def without_edges(self, edges: Any, **options: Any) -> "Graph":
        """Returns a graph without `edges`, their repeats and, if undirected, their reverses.

        They are given as for `with_edges`, and each must exist. Every node stays.
        """
        ends, _, _ = self._find(edges, None, adding=False, **options)
        checks.node_ids("edges", ends, self.num_nodes)
        given, missing = self._given.without_edges(ends)
        if missing.any():
            pair = ends[:, missing.cpu()][:, 0].numpy()
            source, target = pair.tolist() if self._names is None else self._names.of(pair)
            raise ValueError(f"the graph has no edge from {source!r} to {target!r}")
        return self._with(given, self._names)

    @eager_only
    def without_nodes(self, nodes: Iterable[Hashable]) -> "Graph":
        """Returns a graph without a list of nodes and their edges.

        Where nodes have only ids, no id changes, so those nodes remain as isolated ones.
        """
        if isinstance(nodes, str) or not isinstance(nodes, Iterable):
            raise TypeError(f"nodes must be a list, as in [{nodes!r}]")
        if self._names is None:
            ids = checks.node_selection(
                "nodes", as_list(nodes), self.num_nodes, torch.device("cpu")
            )
            return self._with(self._given.without_nodes(ids, renumber=False), None)
        gone = self._names.ids("nodes", as_list(nodes))
        given = self._given.without_nodes(torch.from_numpy(gone), renumber=True)
        return self._with(given, self._names.without(gone))

    def _find(
        self, edges: Any, weight: Any, adding: bool, edge_columns: Sequence[str | int] = ()
    ) -> tuple[Tensor, Tensor | None, NodeNames | None]:
        """The ids [2, M] and the weights of some edges, and the names with any that they add."""
        names = self._names
        edges = list(edges) if isinstance(edges, Iterator | Set) else edges
        if names is None and self.num_nodes == 0 and (is_frame(edges) or lists_names(edges)):
            names = NodeNames([])
        rows = isinstance(edges, list | tuple) and (
            names is not None or tuple in map(type, edges[:1])
        )
        read = _read(
            edges, edge_columns, weight is not None, bool(names and names.bipartite), rows=rows
        )
        pairs, _, weight, given_names = read.with_arguments(None, weight, None)
        given = graph_formats.read(pairs)
        if given.shape is not None or hasattr(edges, "is_directed"):
            raise TypeError("edges must be a list, a frame or an array [2, M], not a whole graph")
        given.weigh(_as_tensor(weight))
        ends = given.edges().cpu().long()
        if names is None and given_names is not None:
            ends = checks.node_list("edges", _ids_only(given_names), MAX_NODES, ends.device)[ends]
        elif names is not None:
            if given_names is None:  # these integers are names too
                distinct, ends = ends.unique(return_inverse=True)
                given_names = distinct.tolist()
            names = names.extended(given_names) if adding else names
            ends = torch.from_numpy(names.ids("edges", given_names))[ends]
        return ends, None if given.weight is None else given.weight.detach(), names

    def _with(self, given: GivenEdges, names: NodeNames | None) -> "Graph":
        graph = Graph.__new__(Graph)._hold(given, self._normalize, names)
        # PageRank does not use Â, so a graph that serves it puts that work off until it is needed.
        if self._operator is not None and not self._given.kept.keys() - {"symmetric"}:
            graph._prepare()
        return graph

    def __contains__(self, node: Any) -> bool:
        """Whether a node has this name or, without names, this id."""
        if self._names is not None:
            return node in self._names
        return isinstance(node, Integral) and 0 <= int(node) < self.num_nodes

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The nodes' names in the order of their ids, or None if they have only ids."""
        return None if self._names is None else self._names.names

    def without_names(self) -> "Graph":
        """Returns the same graph, sharing its memory, on which PageRank takes and returns ids."""
        if self._names is None:
            return self
        graph = Graph.__new__(Graph)._hold(self._given, self._normalize, None)
        graph._operator = self._operator
        return graph

    @property
    def num_nodes(self) -> int:
        """N, the number of nodes."""
        return self._given.structure.topology.rows

    @property
    def num_edges(self) -> int:
        """E, the number of directed edges. It does not count added loops."""
        return self._given.structure.topology.edges.shape[1]

    @property
    def edges(self) -> Tensor:
        """An int32 copy [2, E] of the sources and targets, in `edge_weight`'s order."""
        return self._given.structure.edges().clone()

    @property
    def edge_weight(self) -> Tensor | None:
        """A copy [E] of the weights as they were given, or None if there are none."""
        return None if self._given.weight is None else self._given.weight.clone()

    @property
    def self_loops(self) -> str:
        """The rule for loops that the graph was made with."""
        return self._given.structure.topology.self_loops

    @property
    def normalize(self) -> str:
        """The rule of normalisation that the graph was made with."""
        return self._normalize

    @property
    def device(self) -> torch.device:
        """The device that holds the graph."""
        return self._given.structure.topology.edges.device

    @eager_only
    def to(self, device: torch.device | str | int) -> "Graph":
        """Returns the graph prepared on `device`, or this one if it is already there."""
        edges = self._given.structure.edges().to(torch.device(device))
        if edges.device == self.device:
            return self
        weight = None if self._given.weight is None else self._given.weight.to(edges.device)
        structure = Structure(edges, self.num_nodes, self.self_loops, copy=False)
        graph = Graph.__new__(Graph)
        graph._hold(
            replace(self._given, structure=structure, weight=weight), self._normalize, self._names
        )._prepare()
        return graph

    @eager_only
    def reorder(self) -> "Graph":
        """Finds a cache-friendly internal order now, not after a few calls. No result changes."""
        self._given.structure.reorder()
        operator_of(self).prepare()
        return self

    def __getstate__(self) -> Any:
        arguments: dict[str, Any] = {
            "edges": self.edges,  # copies: multiprocessing moves what it pickles
            "num_nodes": self.num_nodes,
            "edge_weight": self.edge_weight,
            "self_loops": self.self_loops,
            "normalize": self.normalize,
        }
        facts = {name: getattr(self._given, name) for name in ("undirected", "reverses", "changed")}
        state = {"format": PLAIN_FORMAT, "arguments": arguments, "facts": facts}
        if self._names is not None:
            arguments["names"] = list(self._names.names)
            state["format"] = BIPARTITE_FORMAT if self._names.bipartite else NAMED_FORMAT
        return for_any_process(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, BIPARTITE_FORMAT)
        Graph.__init__(self, **state["arguments"])
        self._given = replace(self._given, **state.get("facts", {}))
        if state["format"] == BIPARTITE_FORMAT:
            self._names = NodeNames(state["arguments"]["names"], bipartite=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Graph":
        return self

    def __repr__(self) -> str:
        return (
            f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}, "
            f"self_loops={self.self_loops!r}, normalize={self.normalize!r}, device='{self.device}')"
        )


torch.serialization.add_safe_globals([Graph])


def _read(
    edges: Any,
    edge_columns: Sequence[str | int],
    has_weights: bool,
    bipartite: bool | None,
    weight_attribute: str | None = "weight",
    rows: bool = False,
) -> Numbered:
    """`rows` says that a list is one of edges, even if it holds only integers."""
    rows = rows or (isinstance(edges, list | tuple) and bool(bipartite or not edges))
    if not (rows or is_frame(edges) or lists_names(edges)):
        if edge_columns:
            raise ValueError(f"edge_columns is for a data frame, got {checks.describe(edges)}")
        if bipartite:
            raise ValueError(
                f"a bipartite graph takes a data frame or a list of tuples, got "
                f"{checks.describe(edges)}; for a matrix, see Graph.from_interactions"
            )
        return number_nodes(edges, weight_attribute)
    from .reading.edges import named_edges  # this loads pandas and Arrow

    ends, weights, names = named_edges(edges, edge_columns, has_weights, bipartite)
    return Numbered(ends, None, weights, names)


def _direction(edges: Any) -> bool | None:
    """Whether this kind of graph says that it is undirected."""
    if hasattr(edges, "is_directed"):  # networkx and igraph
        return not edges.is_directed()
    return False if is_frame(edges) or lists_names(edges) else None


def _as_tensor(weight: Any) -> Any:
    is_array = isinstance(weight, np.ndarray | list | tuple)
    return graph_formats.from_numpy(np.asarray(weight)) if is_array else weight


def _ids_only(names: list[Any]) -> list[Any]:
    if wrong := [name for name in names if not isinstance(name, Integral)]:
        raise ValueError(f"edges has {wrong[0]!r}, but this graph's nodes have only ids")
    return names


def given_edges_of(graph: Graph) -> GivenEdges:
    return graph._given


def names_of(graph: Graph) -> NodeNames | None:
    return graph._names


def operator_of(graph: Any) -> Operator:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph must be a fastppr.Graph, got {checks.describe(graph)}; "
            "prepare it once with fastppr.Graph(edges, num_nodes)"
        )
    return graph._operator or graph._prepare()
