"""Reads each kind of graph that users hold, without importing the library that it comes from."""

import sys
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import checks, device
from .torch_compat import compressed_values, stored_coordinates


@dataclass(slots=True)
class GraphInput:
    """Views of a caller's graph, cheap enough to take on every call."""

    # An edge list [2, E], or the pointers and indices of a compressed matrix.
    indices: tuple[Tensor, ...]
    # Whether the first row, or the compressed axis, holds the targets.
    target_first: bool
    weight: Tensor | None = None
    # The sizes of the first and second axis, if the format knows them.
    shape: tuple[int, int] | None = None
    # What PyG does about self-loops for this format.
    self_loops: str = "keep"
    # False for NumPy, SciPy and networkx, which have no device.
    from_torch: bool = True
    _inspected: tuple[Tensor, bool] | None = field(default=None, init=False)

    @property
    def edge_count(self) -> int:
        return self.indices[-1].shape[-1]

    def edges(self) -> Tensor:
        """[2, E]: sources, then targets."""
        return self.pairs().flip(0) if self.target_first else self.pairs()

    def pairs(self) -> Tensor:
        """[2, E] with the axes in the caller's order; for an edge list, its own tensor."""
        return self.indices[0] if len(self.indices) == 1 else self._inspect()[0]

    def _inspect(self) -> tuple[Tensor, bool]:
        """A matrix's pairs, and whether it is known to be canonical. A GPU is waited for once."""
        if self._inspected is not None:
            return self._inspected
        pairs, verdicts = self.indices[0], {}
        if len(self.indices) == 2:
            pointers, second = self.indices
            ends_fit = (pointers[0] == 0) & (pointers[-1] == len(second))
            verdicts["valid"] = ends_fit & (pointers.diff() >= 0).all()
            pairs = torch.stack([_expanded(pointers, len(second)), second])
        if self.from_torch and not (self.weight is not None and self.weight.requires_grad):
            # CSC is the one format whose first axis is the matrix's second.
            rows, columns = pairs if self.target_first else reversed(pairs.unbind())
            along_row = (rows[:-1] == rows[1:]) & (columns[:-1] < columns[1:])
            ascending = ((rows[:-1] < rows[1:]) | along_row).all()
            nonzero = True if self.weight is None else (self.weight != 0).all()
            verdicts["canonical"] = ascending & nonzero
        on_host = device.download([*verdicts.values()], "preparing a graph")
        found = dict(zip(verdicts, map(bool, on_host), strict=True))
        if not found.get("valid", True):
            raise ValueError("the sparse matrix's pointers do not match its indices")
        inspected = pairs, found.get("canonical", False)
        self._inspected = inspected if self.from_torch else None  # SciPy's are read only once
        return inspected

    def canonical(self) -> "GraphInput":
        """A matrix with its entries in order, duplicates added up and stored zeros left out.

        Equal matrices then have equal edges. An edge list, or a matrix in that form, is returned
        as it is. The values must not take gradients.
        """
        if self.shape is None or not self.from_torch:  # SciPy's were made so when they were read
            return self
        pairs, is_canonical = self._inspect()
        if is_canonical:
            return self
        pairs = pairs if self.target_first else pairs.flip(0)
        shape = self.shape if self.target_first else self.shape[::-1]
        weight = torch.ones_like(pairs[0]) if self.weight is None else self.weight
        for ids, size in zip(pairs, shape, strict=True):
            checks.node_ids("the matrix", ids, size)
        matrix = torch.sparse_coo_tensor(pairs, weight, shape, check_invariants=False).coalesce()
        kept = matrix.values() != 0
        indices, weight = (matrix.indices()[:, kept],), matrix.values()[kept]
        return replace(self, indices=indices, target_first=True, weight=weight, shape=shape)

    def both_ways(self) -> "GraphInput":
        """An edge list of these edges, followed by the reverses of those that are not loops."""
        edges, weight = self.edges(), self.weight
        crossing = edges[0] != edges[1]
        added = crossing if not crossing.all() else slice(None)
        weight = None if weight is None else torch.cat([weight, weight[added]])
        edges = torch.cat([edges, edges[:, added].flip(0)], 1)
        return replace(self, indices=(edges,), target_first=False, weight=weight)

    def node_count(self, given: int | None) -> int | None:
        if self.shape is None:
            return given
        if self.shape[0] != self.shape[1]:
            raise ValueError(f"an adjacency matrix must be square, got shape {list(self.shape)}")
        if given is not None and given != self.shape[0]:
            raise ValueError(f"the matrix has {self.shape[0]} nodes, but {given} were expected")
        return self.shape[0]

    def weigh(self, edge_weight: Any) -> None:
        if edge_weight is None:
            return
        if self.shape is not None:
            raise ValueError(
                "edge_weight cannot be given beside a sparse matrix or networkx graph; "
                "put the weights in its values"
            )
        self.weight = checks.edge_weights(edge_weight, self.edge_count)


def _expanded(pointers: Tensor, count: int) -> Tensor:
    """The row of each of `count` entries. Unlike `repeat_interleave`, it survives bad pointers."""
    starts = pointers[1:-1].clamp(0, count)
    steps = pointers.new_zeros(count + 1).index_add_(0, starts, torch.ones_like(starts))
    return steps[:count].cumsum_(0)


def read(graph: Any) -> GraphInput:
    if isinstance(graph, Tensor):
        return _edge_index(graph) if graph.layout is torch.strided else _torch_sparse(graph)
    if isinstance(graph, np.ndarray | list | tuple):
        array = np.asarray(graph)
        array = array if array.size else array.astype(np.int64)  # [[], []] has no type of its own
        return _edge_index(from_numpy(array), from_torch=False)
    if is_instance(graph, "torch_sparse", "SparseTensor"):
        pointers, columns, values = graph.csr()
        return GraphInput((pointers, columns), True, values, tuple(graph.sparse_sizes()), "replace")
    if is_instance(graph, "dgl", "DGLGraph"):
        return _edge_index(torch.stack(graph.edges()))
    if is_networkx(graph):
        if len(graph) == 0:
            return GraphInput((torch.empty(2, 0).int(),), False, shape=(0, 0), from_torch=False)
        convert = sys.modules["networkx"].to_scipy_sparse_array
        return _scipy(convert(graph, networkx_nodes(graph), np.float64))
    if is_scipy(graph):
        return _scipy(graph)
    raise TypeError(
        "a graph must be an edge_index, a torch or SciPy sparse matrix, a SparseTensor or a "
        "networkx graph (a Graph also takes igraph, a data frame or a list of pairs of names), "
        f"got {checks.describe(graph)}"
    )


def is_networkx(graph: Any) -> bool:
    return is_instance(graph, "networkx", "Graph")


def networkx_nodes(graph: Any) -> list[Any]:
    """Nodes 0 to N-1 keep their numbers, in any order. Others go by the graph's order."""
    numbers = range(len(graph))
    return list(numbers if all(number in graph for number in numbers) else graph)


def is_scipy(matrix: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(matrix)


def from_numpy(array: np.ndarray) -> Tensor:
    """A tensor that shares `array`'s memory where torch can. It must not be written to."""
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array of real numbers, got one of {array.dtype}")
    dtype = np.dtype(np.int64) if array.dtype.kind == "u" else array.dtype.newbyteorder("=")
    array = np.require(array, dtype, ["C", "A"])
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()  # NumPy ignores the strides of short axes, and torch does not
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def is_instance(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _edge_index(edges: Tensor, from_torch: bool = True) -> GraphInput:
    if type(edges).__name__ == "EdgeIndex":
        edges = edges.as_tensor()  # type: ignore[attr-defined]
    if not checks.is_integral(edges):
        raise TypeError(f"edge_index must hold integers, got {checks.describe(edges)}")
    if edges.ndim != 2 or edges.shape[0] != 2:
        raise ValueError(f"edge_index must have shape [2, edges], got {list(edges.shape)}")
    return GraphInput((edges,), False, from_torch=from_torch)


def _torch_sparse(matrix: Tensor) -> GraphInput:
    if matrix.dim() != 2 or matrix.dense_dim() != 0 or matrix.is_complex():
        raise ValueError(f"a sparse matrix must be real with 2 axes, got {checks.describe(matrix)}")
    indices: tuple[Tensor, ...]
    if matrix.layout is torch.sparse_coo and not matrix.requires_grad:
        pairs, values = stored_coordinates(matrix)
        indices = (pairs,)
    elif matrix.layout is torch.sparse_coo:
        coalesced = matrix.coalesce()  # only then are the values differentiable
        indices, values = (coalesced.indices(),), coalesced.values()
    elif matrix.layout is torch.sparse_csr:
        indices, values = (matrix.crow_indices(), matrix.col_indices()), compressed_values(matrix)
    elif matrix.layout is torch.sparse_csc:
        indices = (matrix.ccol_indices(), matrix.row_indices())
        return GraphInput(
            indices, False, compressed_values(matrix), (matrix.shape[1], matrix.shape[0]), "add"
        )
    else:
        raise TypeError(f"a sparse matrix must be COO, CSR or CSC, got {matrix.layout}")
    return GraphInput(indices, True, values, (matrix.shape[0], matrix.shape[1]), "add")


def _scipy(matrix: Any) -> GraphInput:
    if matrix.ndim != 2:
        raise ValueError(f"a sparse matrix must have 2 axes, got shape {list(matrix.shape)}")
    # A new object on the same arrays: the caller's remembers its format even after being edited.
    given = matrix.tocsr()
    matrix = type(given)((given.data, given.indices, given.indptr), given.shape)
    matrix.check_format()
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    indices = (from_numpy(matrix.indptr), from_numpy(matrix.indices))
    return GraphInput(indices, False, from_numpy(matrix.data), matrix.shape, from_torch=False)
