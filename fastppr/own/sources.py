"""Whatever the user holds, as a table keyed by id or as a matrix keyed by position."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp

from fastppr.data import read_npz
from fastppr.own.options import Options
from fastppr.own.table import Table
from fastppr.own.text import read_text

MAX_MATRIX_ROWS = 10**8  # their ids, as text, must fit one Arrow array
REFUSED = {
    ".zip .tar .tgz .7z .rar .xz": "an archive; unpack it and pass the files inside",
    ".xlsx .xls .ods": 'a workbook; save the sheet as "CSV UTF-8"',
    ".pkl .pickle .gpickle .pt .pth": "a pickle, and loading one can run code; export it as CSV",
    ".json .jsonl .gml .graphml .gexf .net .dot": "in a format that is not read; export it as CSV",
}


@dataclass(frozen=True)
class Matrix:
    """Row i belongs to the node `ids[i]` or, without ids, to the node first_id + i."""

    origin: str
    values: Any  # a NumPy array or a SciPy sparse matrix
    first_id: int = 0
    ids: np.ndarray | None = None
    column_names: np.ndarray | None = None

    def row_ids(self) -> pa.Array:
        rows = self.values.shape[0]
        if rows > MAX_MATRIX_ROWS:
            raise ValueError(f"{self.origin} has {rows:,} rows; the limit is {MAX_MATRIX_ROWS:,}")
        if self.ids is None:
            return pa.array(np.arange(rows) + self.first_id).cast(pa.string())
        ids = pa.array(self.ids, pa.string())
        if len(ids.unique()) < rows:
            raise ValueError(f"{self.origin} gives the same name to several nodes")
        return ids


Source = Table | Matrix


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_same(first: Any, second: Any) -> bool:
    if is_path(first) and is_path(second):
        return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
    return first is second


def open_bundle(source: Any) -> dict[str, Source]:
    """The parts, by role, of a PyG `Data` or a dataset's npz file. Anything else has none."""
    if hasattr(source, "edge_stores") and hasattr(source, "num_nodes"):
        return _from_pyg(source)
    if not is_path(source) or Path(source).suffix.lower() != ".npz" or _is_scipy_npz(source):
        return {}
    dataset, origin = read_npz(source), str(source)
    parts: dict[str, Source] = {"edges": Matrix(origin, dataset.adjacency, ids=dataset.node_names)}
    if (labels := dataset.labels) is not None:
        names = dataset.class_names
        if names is not None and len(names) >= dataset.num_classes:
            labels = np.append(names, "")[labels]
        parts["labels"] = Matrix(origin, labels)
    if dataset.features is not None:
        parts["features"] = Matrix(origin, dataset.features, column_names=dataset.feature_names)
    return parts


def _is_scipy_npz(path: Any) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "format.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _from_pyg(data: Any) -> dict[str, Source]:
    if getattr(data, "edge_index", None) is None:
        raise ValueError(f"the {type(data).__name__} has no edge_index")
    ends, weight = _from_tensor(data.edge_index), getattr(data, "edge_weight", None)
    weights = np.ones(ends.shape[1], bool) if weight is None else _from_tensor(weight)
    size = data.num_nodes
    if ends.size and not 0 <= ends.min() <= ends.max() < size:
        raise ValueError(
            f"edge_index must hold ids from 0 to {size - 1}, got {ends.min()} to {ends.max()}"
        )
    parts: dict[str, Source] = {
        "edges": Matrix("edge_index", sp.coo_array((weights, tuple(ends)), (size, size)))
    }
    for role, name in (("labels", "y"), ("features", "x")):
        if (tensor := getattr(data, name, None)) is not None:
            parts[role] = Matrix(name, _from_tensor(tensor))
    return parts


def open_source(source: Any, role: str, options: Options) -> Source:
    if is_path(source):
        return _open_file(Path(source), options)
    if hasattr(source, "adj") and hasattr(source, "edges") and not hasattr(source, "iloc"):
        raise TypeError("pass a networkx graph as networkx.to_pandas_edgelist(graph)")
    if isinstance(source, dict) and role == "labels":
        source = list(source.items())
    if isinstance(source, list | tuple) and role != "features":
        if not source:
            raise ValueError(f"{role} has no rows")
        if all(isinstance(row, list | tuple) for row in source):
            return _from_rows(source, role)
        source = np.array(source, dtype=object)
    if hasattr(source, "to_frame") and hasattr(source, "index"):  # a pandas Series
        source = source.to_frame("label" if role == "labels" else source.name or "value")
    if hasattr(source, "iloc"):
        frame = source.rename(columns=str)
        mixed = dict.fromkeys(frame.columns[frame.dtypes == np.dtype(object)], "string")
        return _from_arrow(role, pa.Table.from_pandas(frame.astype(mixed), preserve_index=True))
    if hasattr(source, "__arrow_c_stream__"):
        return _from_arrow(role, pa.table(source))
    if hasattr(source, "detach"):
        values = _from_tensor(source)
        if role == "edges" and sp.issparse(values):
            values = values.T  # in torch the row is the target
        elif role == "edges" and values.ndim == 2 and len(values) == 2:
            return Table(role, ["source", "target"], [to_column(row) for row in values])
        return Matrix(role, values)
    values = source if sp.issparse(source) else np.asarray(source)
    if not values.ndim:
        raise TypeError(
            f"{role} must be a path, an array or a data frame, got {type(source).__name__}"
        )
    return Matrix(role, values)


def _open_file(path: Path, options: Options) -> Source:
    path.open("rb").close()  # the system's own message, if it is missing or a folder
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for suffixes, cause in REFUSED.items():
        if suffix in suffixes.split():
            raise ValueError(f"{path} is {cause}")
    if suffix not in (".parquet", ".pq", ".mtx", ".npy", ".npz"):
        return read_text(path, options)
    try:
        if suffix == ".mtx":
            return Matrix(str(path), scipy.io.mmread(path), first_id=1)
        if suffix == ".npy":
            with path.open("rb") as file:
                return Matrix(str(path), np.lib.format.read_array(file, allow_pickle=False))
        if suffix == ".npz":
            matrix = sp.load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return Matrix(str(path), matrix)
        return _from_arrow(str(path), pyarrow.parquet.read_table(path))
    except Exception as error:  # each library has its own ways to report a damaged file
        cause = str(error)
        if "allow_pickle" in cause:
            cause = "it holds pickled objects, and loading those can run code"
        raise ValueError(f"{path} cannot be read as {suffix[1:]}: {cause}") from None


def _from_rows(rows: list | tuple, role: str) -> Table:
    header = ["id", "label"] if role == "labels" else ["source", "target", "weight"]
    width = len(rows[0])
    if not 2 <= width <= len(header) or any(len(row) != width for row in rows):
        raise ValueError(f"every item of {role} must hold {', '.join(header)}, in that order")
    if (len(rows), width) == (2, 3) and isinstance(rows[0], list):
        raise ValueError("edges could be two weighted edges or an edge_index; pass tuples")
    return Table(role, header[:width], [to_column(column) for column in zip(*rows, strict=True)])


def to_column(values: Any) -> pa.ChunkedArray:
    """A sequence as an Arrow column; None and NaN are missing, and mixed types become text."""
    try:
        return pa.chunked_array([pa.array(values, from_pandas=True)])
    except (pa.ArrowException, OverflowError):
        return to_column([None if v is None or v != v else str(v) for v in values])


def _from_arrow(origin: str, table: pa.Table) -> Table:
    """A pandas index becomes the first column, as it does in the CSV that pandas writes."""
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"{origin} has no rows")
    columns = list(zip(table.column_names, table.columns, strict=True))
    for index in reversed((table.schema.pandas_metadata or {}).get("index_columns", [])):
        if isinstance(index, dict):
            rows = np.arange(index["start"], index["stop"], index["step"])
            if len(rows) == table.num_rows:
                columns.insert(0, (index["name"] or "index", to_column(rows)))
        elif index in table.column_names:
            values = columns.pop([name for name, _ in columns].index(index))[1]
            columns.insert(0, ("index" if index.startswith("__index") else index, values))
    return Table(origin, [name for name, _ in columns], [values for _, values in columns])


def _from_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tensor.shape)
