"""A file of any format as a table or a matrix."""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp
from python_calamine import CalamineWorkbook

from fastppr.data import read_npz
from fastppr.reading.objects import from_arrow
from fastppr.reading.options import Options
from fastppr.reading.table import Matrix, Table, listing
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


def dataset_parts(path: Path) -> dict[str, Matrix]:
    """The parts, by role, of a dataset's npz file. Any other file has none."""
    if path.suffix.lower() != ".npz":
        return {}
    if zipfile.is_zipfile(path) and zipfile.Path(path, "format.npy").exists():
        return {}  # written by scipy.sparse.save_npz
    dataset, origin = read_npz(path), str(path)
    parts = {"edges": Matrix(origin, dataset.adjacency, ids=dataset.node_names)}
    if (labels := dataset.labels) is not None:
        if dataset.class_names is not None and len(dataset.class_names) >= dataset.num_classes:
            labels = np.append(dataset.class_names, "")[labels]
        parts["labels"] = Matrix(origin, labels)
    if dataset.features is not None:
        parts["features"] = Matrix(origin, dataset.features, column_names=dataset.feature_names)
    return parts


def open_file(path: Path, role: str, options: Options) -> Table | Matrix:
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
            return from_arrow(origin, pyarrow.parquet.read_table(path))
        sheet = _sheet_as_csv(path, role)
    except Exception as error:  # each library has its own ways to report a damaged file
        cause = next((text for word, text in REMEDIES.items() if word in str(error)), str(error))
        raise ValueError(f"{path} cannot be read as {suffix[1:]}: {cause}") from None
    return read_text(origin, sheet, role, options, sheet=True)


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
    opened = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet.to_python(skip_empty_area=False) for sheet in opened]
    if sum(map(bool, sheets)) > 1:
        raise ValueError(f"it has the sheets {listing(names)}; name one of them '{role}'")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(  # a sheet keeps 15 digits of a number
        [f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row]
        for row in max(sheets, key=len)
    )
    return text.getvalue()
