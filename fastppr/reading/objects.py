"""Frames, arrays, tensors and other libraries' graphs as a table or a matrix."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from fastppr.reading.table import Matrix, Table, to_column


def pyg_parts(data: Any) -> dict[str, Matrix]:
    """The parts, by role, of a PyG `Data`. Anything else has none."""
    if not hasattr(data, "edge_stores"):
        return {}
    if getattr(data, "edge_index", None) is None:
        raise ValueError(f"the {type(data).__name__} has no edge_index")
    parts = {"edges": _from_graph("edge_index", data.edge_index, data.edge_weight, data.num_nodes)}
    for role, name in (("labels", "y"), ("features", "x")):
        if getattr(data, name) is not None:
            parts[role] = Matrix(name, _from_tensor(getattr(data, name)))
    return parts


def convert(given: Any, role: str) -> Table | Matrix:
    if isinstance(given, dict) and role == "labels":
        given = list(given.items())
    if isinstance(given, list | tuple) and role != "features":
        if all(isinstance(row, list | tuple) for row in given):
            return _from_rows(given, role)
        given = np.array(given, dtype=object)
    if hasattr(given, "iloc"):
        name = "label" if role == "labels" else getattr(given, "name", None)
        return _from_frame(role, given.to_frame(name) if given.ndim == 1 else given)
    if hasattr(given, "__arrow_c_stream__"):
        return from_arrow(role, pa.table(given))
    is_tensor = hasattr(given, "detach")
    is_sparse = is_tensor and str(given.layout) != "torch.strided"
    if role == "edges" and (is_sparse or hasattr(given, "is_multigraph")):
        return _from_graph(role, given)
    if is_tensor and role == "edges" and given.shape[:-1] == (2,):
        return Table(role, ["source", "target"], [to_column(row) for row in _from_tensor(given)])
    values = _from_tensor(given) if is_tensor else given
    values = values if sp.issparse(values) else np.asarray(values)
    if not values.ndim:
        raise TypeError(f"{role} must be a path, an array or a frame, got {type(given).__name__}")
    return Matrix(role, values)


def _from_rows(rows: list | tuple, role: str) -> Table:
    header = ["id", "label"] if role == "labels" else ["source", "target", "weight"]
    widths = set(map(len, rows)) or {2}
    if widths not in ({2}, {len(header)}):
        raise ValueError(f"every item of {role} must hold {', '.join(header)}, in that order")
    if len(rows) == 2 and widths == {3} and isinstance(rows[0], list):
        raise ValueError("edges could be two weighted edges or an edge_index; pass tuples")
    return Table(role, header[: widths.pop()], [to_column(c) for c in zip(*rows, strict=True)])


def _from_frame(origin: str, frame: Any) -> Table:
    """The index becomes the first column, as it does in the CSV that pandas writes."""
    levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
    columns = [(level.name or "index", level) for level in levels] + list(frame.items())
    return Table(origin, [str(name) for name, _ in columns], [to_column(c) for _, c in columns])


def from_arrow(origin: str, table: pa.Table) -> Table:
    if (table.schema.pandas_metadata or {}).get("index_columns"):
        return _from_frame(origin, table.to_pandas(integer_object_nulls=True))
    return Table(origin, table.column_names, table.columns)


def _from_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape)


def _from_graph(origin: str, graph: Any, weight: Any = None, size: int | None = None) -> Matrix:
    """A graph in a form that `fastppr.Graph` takes, with a row for each source."""
    from fastppr._core import graph_formats  # this loads torch, which files do not need

    view = graph_formats.read(graph)
    view.weigh(weight)
    ends, size = _from_tensor(view.edges()), view.node_count(size) or 0
    if ends.size and not 0 <= ends.min() <= ends.max() < size:
        found = f"{ends.min()} to {ends.max()}"
        raise ValueError(f"edge_index must hold ids from 0 to {size - 1}, got {found}")
    weights = np.ones(ends.shape[1], bool) if view.weight is None else _from_tensor(view.weight)
    named = graph_formats.is_networkx(graph)
    ids = [str(node) for node in graph_formats.networkx_nodes(graph)] if named else None
    return Matrix(origin, sp.coo_array((weights, tuple(ends)), (size, size)), ids=ids)
