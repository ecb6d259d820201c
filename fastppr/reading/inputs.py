"""Whatever the user holds, as a table keyed by id or as a matrix keyed by position."""

import csv
import io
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
from python_calamine import CalamineWorkbook

from fastppr.data import read_npz
from fastppr.reading.options import Options
from fastppr.reading.table import Table, listing, to_column
from fastppr.reading.text import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BINARY = (".parquet", ".pq", ".mtx", ".npy", ".npz", *WORKBOOKS)
REFUSED = {
    ".zip .tar .tgz .7z .rar .xz": "an archive; unpack it and pass the files inside",
    ".pkl .pickle .gpickle .pt .pth": "a pickle, and loading one can run code; export it as CSV",
    ".json .jsonl .gml .graphml .gexf .net .dot": "in a format that is not read; export it as CSV",
}
REMEDIES = {  # for a word in a library's message
    "allow_pickle": "it holds pickled objects, and loading those can run code",
    "banner": "its first line must be like '%%MatrixMarket matrix coordinate real general'",
}


@dataclass(frozen=True)
class Matrix:
    """Row i belongs to the node `ids[i]` or, without ids, to the node first_id + i."""

    origin: str
    values: Any  # a NumPy array or a SciPy sparse matrix
    first_id: int = 0
    ids: Any = None
    column_names: np.ndarray | None = None


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def open_bundle(given: Any) -> dict[str, Matrix]:
    """The parts, by role, of a PyG `Data` or a dataset's npz file. Anything else has none."""
    if hasattr(given, "edge_stores"):
        if getattr(given, "edge_index", None) is None:
            raise ValueError(f"the {type(given).__name__} has no edge_index")
        edges = _from_core(given.edge_index, getattr(given, "edge_weight", None), given.num_nodes)
        tensors = {"labels": ("y", given.y), "features": ("x", given.x)}.items()
        parts = {
            role: Matrix(name, _from_tensor(t)) for role, (name, t) in tensors if t is not None
        }
        return parts | {"edges": Matrix("edge_index", edges)}
    if not is_path(given) or Path(given).suffix.lower() != ".npz":
        return {}
    if zipfile.is_zipfile(given) and zipfile.Path(given, "format.npy").exists():
        return {}  # written by scipy.sparse.save_npz
    dataset, origin = read_npz(given), str(given)
    parts = {"edges": Matrix(origin, dataset.adjacency, ids=dataset.node_names)}
    if (labels := dataset.labels) is not None:
        if dataset.class_names is not None and len(dataset.class_names) >= dataset.num_classes:
            labels = np.append(dataset.class_names, "")[labels]
        parts["labels"] = Matrix(origin, labels)
    if dataset.features is not None:
        parts["features"] = Matrix(origin, dataset.features, column_names=dataset.feature_names)
    return parts


def open_input(given: Any, role: str, options: Options) -> Table | Matrix:
    opened = _open_file(Path(given), role, options) if is_path(given) else _convert(given, role)
    if isinstance(opened, Table) and not len(opened):
        raise ValueError(f"{opened.origin} has no rows")
    return opened


def _open_file(path: Path, role: str, options: Options) -> Table | Matrix:
    path.open("rb").close()  # the system's own message, if it is missing or a folder
    origin, suffix = str(path), Path(path.name.lower().removesuffix(".gz")).suffix
    for suffixes, cause in REFUSED.items():
        if suffix in suffixes.split():
            raise ValueError(f"{path} is {cause}")
    if suffix not in BINARY:
        return read_text(origin, _decode(path, options.encoding_of(role)), role, options)
    try:
        if suffix == ".mtx":
            return Matrix(origin, scipy.io.mmread(path), first_id=1)
        if suffix == ".npy":
            with path.open("rb") as file:
                return Matrix(origin, np.lib.format.read_array(file, allow_pickle=False))
        if suffix == ".npz":
            matrix = sp.load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return Matrix(origin, matrix)
        if suffix not in WORKBOOKS:
            return _from_arrow(origin, pyarrow.parquet.read_table(path))
        sheet = _sheet_as_csv(path, role)
    except Exception as error:  # each library has its own ways to report a damaged file
        cause = next((text for word, text in REMEDIES.items() if word in str(error)), str(error))
        raise ValueError(f"{path} cannot be read as {suffix[1:]}: {cause}") from None
    return read_text(origin, sheet, role, options, ",")


def _decode(path: Path, encoding: str) -> str:
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding) as stream:
            if "\0" not in (text := stream.read()):
                return text.replace("\ufeff", "")
    except (OSError, LookupError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    except UnicodeError:
        pass
    raise ValueError(
        f"{path} is not {encoding} text; pass --encoding, such as cp1252 for Excel's plain CSV "
        "or utf-16 for its Unicode Text"
    )


def _sheet_as_csv(path: Path, role: str) -> str:
    """The sheet that is named for the role, or else the only one that has cells."""
    book = CalamineWorkbook.from_path(str(path))
    names = [name for name in book.sheet_names if name.casefold() == role] or book.sheet_names
    sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names]
    if sum(map(bool, sheets)) > 1:
        raise ValueError(f"it has the sheets {listing(names)}; name one of them '{role}'")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(  # a sheet keeps 15 digits of a number
        [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row]
        for row in max(sheets, key=len)
    )
    return text.getvalue()


def _convert(given: Any, role: str) -> Table | Matrix:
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
        return _from_arrow(role, pa.table(given))
    if hasattr(given, "is_multigraph") and role == "edges":
        return Matrix(role, _from_core(given), ids=_networkx_names(given))
    if hasattr(given, "detach"):
        values = _from_tensor(given)
        if role == "edges" and not sp.issparse(values) and values.shape[:-1] == (2,):
            return Table(role, ["source", "target"], [to_column(row) for row in values])
        return Matrix(
            role, _from_core(given) if role == "edges" and sp.issparse(values) else values
        )
    values = given if sp.issparse(given) else np.asarray(given)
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


def _from_arrow(origin: str, table: pa.Table) -> Table:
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


def _from_core(graph: Any, weight: Any = None, size: int | None = None) -> sp.coo_array:
    """Any graph that `fastppr.Graph` takes, as a matrix with a row for each source."""
    from fastppr import sources  # this loads torch, which files do not need

    view = sources.read(graph)
    view.weigh(weight)
    ends, size = _from_tensor(view.edges()), view.node_count(size) or 0
    if ends.size and not 0 <= ends.min() <= ends.max() < size:
        found = f"{ends.min()} to {ends.max()}"
        raise ValueError(f"edge_index must hold ids from 0 to {size - 1}, got {found}")
    weights = np.ones(ends.shape[1], bool) if view.weight is None else _from_tensor(view.weight)
    return sp.coo_array((weights, tuple(ends)), (size, size))


def _networkx_names(graph: Any) -> list[str]:
    from fastppr import sources

    return [str(node) for node in sources.networkx_nodes(graph)]
