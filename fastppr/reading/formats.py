"""A file of any format as a table or a matrix."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.data import read_npz
from fastppr.reading.cells import Cells
from fastppr.reading.frames import from_arrow
from fastppr.reading.keywords import Options
from fastppr.reading.matrices import Matrix
from fastppr.reading.numbers import PLAIN_NUMBER
from fastppr.reading.table import Table, listing
from fastppr.reading.text import read_text
from fastppr.reading.workbooks import read_sheet, sheet_table

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BINARY = (".mtx", ".npy", ".npz", *PARQUET, *WORKBOOKS)
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
REFUSED = {
    suffix: cause
    for suffixes, cause in (
        (".zip .tar .tgz .7z .rar .xz", "an archive; unpack it and pass the files inside"),
        (".pkl .pickle .gpickle .pt .pth", "a pickle, which can run code; export it as CSV"),
        (".json .jsonl .gml .graphml .gexf .net .dot", "not a format that is read; export a CSV"),
    )
    for suffix in suffixes.split()
}
_REMEDIES = {  # for a word in a library's message
    "allow_pickle": "it holds pickled objects, and loading those can run code",
    "banner": "its first line must be like '%%MatrixMarket matrix coordinate real general'",
}
_ENTRY = rf"\d+[ \t]+\d+(?:[ \t]+{PLAIN_NUMBER})*|{PLAIN_NUMBER}"  # of a sparse or a dense matrix
_SOUND_LINES = rf"\A(?:[ \t]*(?:{_ENTRY})?[ \t\r]*(?:%[^\n\x00]*)?\n)*"


def format_of(path: Path) -> tuple[str, str | None]:
    """The suffix that names the format, in lower case, and Arrow's name for the compression."""
    name = Path(path.name.lower())
    compression = COMPRESSIONS.get(name.suffix)
    return (Path(name.stem) if compression else name).suffix, compression


def dataset_parts(path: Path) -> dict[str, Matrix]:
    """The parts, by role, of a dataset's npz file. Any other file has none."""
    if path.suffix.lower() != ".npz":
        return {}
    if zipfile.is_zipfile(path) and zipfile.Path(path, "format.npy").exists():
        return {}  # written by scipy.sparse.save_npz
    dataset, origin = read_npz(path), str(path)
    ids = None if dataset.node_names is None else Cells.of(dataset.node_names)
    parts = {"edges": Matrix(origin, dataset.adjacency, ids=ids)}
    if (labels := dataset.labels) is not None:
        if dataset.class_names is not None and len(dataset.class_names) >= dataset.num_classes:
            labels = np.append(dataset.class_names, "")[labels]
        parts["labels"] = Matrix(origin, labels)
    if dataset.features is not None:
        parts["features"] = Matrix(origin, dataset.features, column_names=dataset.feature_names)
    return parts


def open_file(path: Path, role: str, options: Options) -> Table | Matrix:
    path.open("rb").close()  # the system's own message, if it is missing or a folder
    origin, (suffix, compression) = str(path), format_of(path)
    if suffix in REFUSED:
        raise ValueError(f"{path} is {REFUSED[suffix]}")
    if suffix not in BINARY:
        encoding = options.encoding_of(role)
        return read_text(origin, _decode(path, compression, encoding), suffix, role, options)
    try:
        if suffix == ".mtx":
            return Matrix(origin, _matrix_market(path, compression), first_id=1)
        if suffix == ".npy":
            with path.open("rb") as file:
                return Matrix(origin, np.lib.format.read_array(file, allow_pickle=False))
        if suffix == ".npz":
            matrix = sp.load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return Matrix(origin, matrix)
        if suffix in PARQUET:
            return from_arrow(origin, pyarrow.parquet.read_table(path))
        sheet = read_sheet(path, role)
    except Exception as error:  # each library has its own ways to report a damaged file
        cause = next((text for word, text in _REMEDIES.items() if word in str(error)), str(error))
        raise ValueError(f"{path} cannot be read as {suffix[1:]}: {cause}") from None
    return sheet_table(origin, sheet, role, options)


def _decode(path: Path, compression: str | None, encoding: str) -> str:
    try:
        with io.TextIOWrapper(pa.input_stream(path, compression), encoding) as stream:
            if "\0" not in (text := stream.read()):
                return text.replace("\ufeff", "")
    except (OSError, LookupError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    except UnicodeError:
        pass
    raise ValueError(
        f"{path} is not {encoding} text; pass {argument('encoding', 'cp1252')} for Excel's plain "
        f"CSV, {argument('encoding', 'utf-16')} for its Unicode Text, or another encoding"
    )


def _matrix_market(path: Path, compression: str | None) -> Any:
    """SciPy takes as much of a value as makes a number of the declared kind, so 0,5 would be 0."""
    with pa.input_stream(path, compression) as stream:
        data = stream.read() + b"\n"  # SciPy can crash without it, or on a zero byte
    whole = pa.array([data], pa.large_binary())
    if not pc.match_substring_regex(whole, _SOUND_LINES + r"\z")[0].as_py():
        rest = pc.replace_substring_regex(whole, _SOUND_LINES, "", max_replacements=1)[0].as_py()
        number = data.count(b"\n", 0, len(data) - len(rest)) + 1
        line = listing([rest.partition(b"\n")[0].strip().decode(errors="replace")])
        raise ValueError(f"line {number}: {line} is neither a comment nor an entry like '1 2 0.5'")
    as_real = re.sub(rb"(?i)\A([^\n]*) integer ", rb"\1 real ", data, count=1)
    return scipy.io.mmread(io.BytesIO(as_real))
