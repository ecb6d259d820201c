"""`Graph`: edges, validated once and prepared for the kernels."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

from . import checks, native, sources
from .normalize import RULES, fixed_operator
from .operators import Operator
from .structure import MAX_NODES, SELF_LOOPS, Structure, check_limits

FORMAT_VERSION = 1  # of a pickled Graph or SparseFeatures
# Below this, a GPU's L2 cache holds the iterate in any order.
FEWEST_NODES_TO_REORDER_ON_GPU = 100_000


@contextlib.contextmanager
def making_constants() -> Iterator[None]:
    """Tensors made inside are ordinary ones, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.no_grad(), temporarily_clear_interpreter_stack():
        yield


def prepare_on_gpu(operator: Operator) -> None:
    """Does now what the first calls would otherwise synchronise for."""
    edges = operator.topology.edges
    if not edges.is_cuda:
        return
    assert operator.structure is not None
    if operator.topology.rows >= FEWEST_NODES_TO_REORDER_ON_GPU:
        operator.structure.reorder()
    for transposed in (False, True):
        for ids in (False, True):
            native.operands(operator, transposed, torch.float32, ids)


def check_format(state: dict[str, Any]) -> None:
    if state["format"] != FORMAT_VERSION:
        raise ValueError(f"this pickle has format {state['format']}, which needs a newer fastppr")


class Graph:
    """An immutable graph with its normalised adjacency matrix Â.

    Args:
        edges: An integer tensor or array [2, E] of sources and targets, a torch sparse matrix or
            `SparseTensor` (row = target), or a SciPy matrix or networkx graph (row = source).
        num_nodes: By default, one more than the largest id.
        edge_weight: [E], copied. Weights that are learned go to the call instead.
        self_loops: "keep" leaves each node its last loop or adds one of weight 1, "add" adds one
            regardless, "replace" sets the diagonal to 1, and "none" changes nothing. By default,
            what PyG does for this kind of input.
        normalize: What divides the weight of an edge from s to t. "symmetric": √(in(s) · in(t));
            "directed": √(out(s) · in(t)); "target": in(t); "source": out(s); or "none".
        copy: With False, contiguous int32 edges are used in place, as from a memory-mapped file,
            and must not change afterwards.
    """

    def __init__(
        self,
        edges: Any,
        num_nodes: int | None = None,
        edge_weight: Any = None,
        *,
        self_loops: str | None = None,
        normalize: str = "symmetric",
        copy: bool = True,
    ) -> None:
        if isinstance(edge_weight, np.ndarray | list | tuple):
            edge_weight = sources.from_numpy(np.asarray(edge_weight))
        source = sources.read(edges)
        source.weigh(edge_weight)
        if num_nodes is not None:
            num_nodes = checks.whole_number("num_nodes", num_nodes, MAX_NODES)
        self._normalize = checks.one_of("normalize", normalize, RULES)
        if self_loops is None:
            self_loops = "none" if normalize == "none" else source.self_loops
        checks.one_of("self_loops", self_loops, SELF_LOOPS)
        num_nodes, weight = source.node_count(num_nodes), source.weight
        check_limits(source.edge_count, num_nodes or 0, self_loops)
        if weight is not None:
            checks.same_device("edge_weight", weight, "the edges", source.indices[0].device)
            if weight.requires_grad:
                raise ValueError(
                    "a Graph's weights are fixed, but these require grad; pass learned weights to "
                    "the call, as in appnp(h, graph, edge_weight=weights), or detach them"
                )
        with making_constants():
            self._structure = Structure(source.edges(), num_nodes, self_loops, copy)
            self._weight = None if weight is None else weight.clone()
            self._operator = fixed_operator(self._structure, weight, normalize)
            prepare_on_gpu(self._operator)
            # Then Â is similar to a symmetric matrix with its spectrum in [-1, 1].
            self._has_real_spectrum = normalize != "none" and self._is_undirected()

    def _is_undirected(self) -> bool:
        if self._weight is None or self._operator.values is None:
            return self._structure.symmetric
        symmetric = self._operator.symmetric_values or self._structure.symmetric_with(self._weight)
        return symmetric and bool((self._weight >= 0).all())

    @property
    def num_nodes(self) -> int:
        return self._operator.topology.rows

    @property
    def num_edges(self) -> int:
        """As given, without added loops."""
        return self._operator.topology.edges.shape[1]

    @property
    def edges(self) -> Tensor:
        """A copy: int32 [2, E], sources then targets, in the order that `edge_weight=` follows."""
        return self._operator.topology.edges.clone()

    @property
    def edge_weight(self) -> Tensor | None:
        """A copy of the weights as given."""
        return None if self._weight is None else self._weight.clone()

    @property
    def self_loops(self) -> str:
        return self._operator.topology.self_loops

    @property
    def normalize(self) -> str:
        return self._normalize

    @property
    def device(self) -> torch.device:
        return self._operator.topology.edges.device

    def to(self, device: torch.device | str | int) -> "Graph":
        edges = self._operator.topology.edges.to(torch.device(device))
        if edges.device == self.device:
            return self
        weight = None if self._weight is None else self._weight.to(edges.device)
        rules: dict[str, Any] = {"self_loops": self.self_loops, "normalize": self.normalize}
        return Graph(edges, self.num_nodes, weight, copy=False, **rules)

    def reorder(self) -> "Graph":
        """Finds a cache-friendly internal order now, not after a few calls. No result changes."""
        self._structure.reorder()
        prepare_on_gpu(self._operator)
        return self

    def __getstate__(self) -> dict[str, Any]:
        arguments = {
            "edges": self.edges,  # copies: multiprocessing moves what it pickles
            "num_nodes": self.num_nodes,
            "edge_weight": self.edge_weight,
            "self_loops": self.self_loops,
            "normalize": self.normalize,
        }
        return {"format": FORMAT_VERSION, "arguments": arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        Graph.__init__(self, **state["arguments"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Graph":
        return self

    def __repr__(self) -> str:
        return (
            f"Graph(num_nodes={self.num_nodes}, num_edges={self.num_edges}, "
            f"self_loops={self.self_loops!r}, normalize={self.normalize!r}, device='{self.device}')"
        )


torch.serialization.add_safe_globals([Graph])


def operator_of(graph: Any) -> Operator:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"graph must be a fastppr.Graph, got {checks.describe(graph)}; "
            "prepare it once with fastppr.Graph(edges, num_nodes)"
        )
    return graph._operator
