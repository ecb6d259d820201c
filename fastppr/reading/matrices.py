"""Arrays, tensors and other libraries' graphs, whose rows are known by their position."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr.reading.cells import Cells, spelled
from fastppr.reading.edges import WEIGHT_RULE, Edges, edges_from_table, misfit_weights
from fastppr.reading.keywords import Options
from fastppr.reading.table import Table, first_true

MAX_ROWS = 10**8  # their ids, as text, must fit one Arrow array


@dataclass(frozen=True)
class Matrix:
    """Row i belongs to the node `ids[i]` or, without ids, to the node first_id + i."""

    origin: str
    values: Any  # a NumPy array or a SciPy sparse matrix
    first_id: int = 0
    ids: Cells | None = None
    column_names: np.ndarray | None = None

    def row_ids(self) -> Cells:
        rows = self.values.shape[0] if self.values.ndim else 0
        if rows > MAX_ROWS:
            raise ValueError(f"{self.origin} has {rows:,} rows; the limit is {MAX_ROWS:,}")
        if self.ids is None:
            return Cells.of(np.arange(rows) + self.first_id)
        if len(self.ids.text.unique()) < rows:
            raise ValueError(f"{self.origin} gives the same name to several nodes")
        return self.ids


def as_matrix(given: Any, role: str) -> Table | Matrix:
    """A tensor [2, E] of edges is always an edge_index, and so becomes a table."""
    is_tensor = hasattr(given, "detach")
    is_sparse = is_tensor and str(given.layout) != "torch.strided"
    if role == "edges" and (is_sparse or hasattr(given, "is_directed")):
        return _from_graph(role, given)
    if role == "edges" and is_tensor and given.shape[:-1] == (2,):
        return Table(role, ["source", "target"], [Cells.of(row) for row in _from_tensor(given)])
    if role != "features" and isinstance(given, list | tuple):
        given = np.array(given, object)
    if isinstance(given, np.ndarray) and np.ma.is_masked(given):  # what it hides is missing
        given = np.ma.filled(given.astype(object if role == "labels" else float), np.nan)
    values = _from_tensor(given) if is_tensor else given
    values = values if sp.issparse(values) else np.asarray(values)
    if not values.ndim:
        raise TypeError(f"{role} must be a path, an array or a frame, got {type(given).__name__}")
    return Matrix(role, values)


def pyg_parts(data: Any) -> dict[str, Matrix]:
    """The parts of a PyG `Data`, by role or by the name of a mask. Anything else has none."""
    if not hasattr(data, "edge_stores"):
        return {}
    if getattr(data, "edge_index", None) is None:
        raise ValueError(f"the {type(data).__name__} has no edge_index")
    parts = {"edges": _from_graph("edge_index", data.edge_index, data.edge_weight, data.num_nodes)}
    for name in ("x", "y", "train_mask", "val_mask", "valid_mask", "test_mask"):
        if (values := getattr(data, name, None)) is not None:
            role = {"x": "features", "y": "labels"}.get(name, name)
            parts[role] = Matrix(name, _from_tensor(values))
    return parts


def _from_tensor(tensor: Any) -> Any:
    if not hasattr(tensor, "detach"):  # a Data may hold arrays too
        return np.asarray(tensor)
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape)


def _from_graph(origin: str, graph: Any, weight: Any = None, size: int | None = None) -> Matrix:
    """A graph as `fastppr.Graph` reads it, with a row for each source."""
    from fastppr._core import graph_formats  # these load torch, which files do not need
    from fastppr.reading.graphs import number_nodes

    edges, size, weight, names = number_nodes(graph).with_arguments(size, weight, None)
    view = graph_formats.read(edges)
    view.weigh(graph_formats.from_numpy(weight) if isinstance(weight, np.ndarray) else weight)
    ends, size = _from_tensor(view.edges()), view.node_count(size) or 0
    if ends.size and not 0 <= ends.min() <= ends.max() < size:
        found = f"{ends.min()} to {ends.max()}"
        raise ValueError(f"edge_index must hold ids from 0 to {size - 1}, got {found}")
    weighted = view.weight is not None
    if graph_formats.is_networkx(graph):  # it gives the number of repeats as a weight
        weighted = any("weight" in attributes for *_, attributes in graph.edges(data=True))
    weights = _from_tensor(view.weight) if weighted else np.ones(ends.shape[1], bool)
    ids = None if names is None else Cells(Cells.of(names).given, spelled(names))
    return Matrix(origin, sp.coo_array((weights, tuple(ends)), (size, size)), ids=ids)


def edges_from_matrix(matrix: Matrix, options: Options) -> Edges:
    """A square matrix is an adjacency matrix, and a narrow array is a list of edges."""
    values, origin, shape = matrix.values, matrix.origin, matrix.values.shape
    if not sp.issparse(values) and matrix.first_id == 0 and len(shape) == 2 and values.size:
        if shape in ((2, 2), (3, 3)) or (shape == (2, 3) and values.dtype.kind not in "iu"):
            raise ValueError(
                f"{origin}: an array of shape {shape} can be read in more than one way; "
                "pass a list of tuples for a list of edges, or a sparse matrix for a matrix"
            )
        if shape[0] != shape[1] and (shape[0] == 2 or shape[1] in (2, 3)):
            columns = [Cells.of(column) for column in (values if shape[0] == 2 else values.T)]
            header = ["source", "target", "weight"][: len(columns)]
            return edges_from_table(Table(origin, header, columns), options)
    # A dense array that is not square may well be a table of something else.
    is_oblong = len(shape) == 2 and shape[0] != shape[1]
    apart = is_oblong and sp.issparse(values) if options.bipartite is None else options.bipartite
    if len(shape) != 2 or (is_oblong and not apart) or values.dtype.kind not in "biuf":
        raise ValueError(f"{origin}: a matrix must be square and real, got {values.dtype} {shape}")
    ids, entries = (
        replace(matrix, values=values.T if shape[1] > shape[0] else values).row_ids(),
        sp.coo_array(values),
    )
    nodes, ends = ids.text.combine_chunks(), np.stack([entries.row, entries.col])
    if (at := first_true(misfit_weights(entries.data))) is not None:
        raise ValueError(
            f"{origin}: the edge from {nodes[ends[0, at]]} to {nodes[ends[1, at]]} has the "
            f"weight {entries.data[at]:g}, which is not {WEIGHT_RULE}"
        )
    weights = None if (entries.data == 1).all() else entries.data.astype(np.float32)
    naming = f"numbered from {matrix.first_id}" if matrix.ids is None else "that have names"
    note = f"{origin}: an adjacency matrix, with nodes {naming}"
    return Edges(origin, nodes, [ids], ends, weights, [note], from_matrix=True, bipartite=apart)
