"""The one writer of tables: CSV that is safe in a spreadsheet, or Parquet that changes nothing."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fastppr._files import atomic_path
from fastppr.reading.cells import Cells
from fastppr.reading.formats import BINARY, PARQUET, REFUSED, format_of
from fastppr.reading.numbers import is_number


class Names(NamedTuple):
    """A column of ids or labels: those at `rows` of `cells`, which are prepared only once."""

    cells: Cells
    rows: np.ndarray


Batch = Mapping[str, Names | np.ndarray]  # an array holds numbers or booleans


def check_table_name(path: str | os.PathLike[str]) -> None:
    """Refuse a name that promises another format, since programs would misread the file."""
    suffix, compression = format_of(Path(path))
    other = suffix in (".tsv", ".sif", *BINARY, *REFUSED) and (compression or suffix not in PARQUET)
    if other or path == "-":
        raise ValueError(f"cannot write {path}: name a CSV or Parquet file, as in out.parquet")


def write_table(
    path: str | os.PathLike[str], batches: Iterable[Batch], decimals: int | None = None
) -> int:
    """Write each batch as it comes, and return the number of rows. The file appears when whole.

    In a CSV file, fractions are rounded to `decimals` places, if that is given.
    """
    check_table_name(path)
    suffix, compression = format_of(Path(path))
    with atomic_path(path) as target, pa.output_stream(target, compression) as file:
        if suffix in PARQUET:
            return _write_parquet(file, map(_typed, batches))
        return _write_csv(file, batches, decimals)


def _typed(batch: Batch) -> pa.Table:
    pairs = batch.items()
    return pa.table(
        {k: v.cells.typed.take(v.rows) if isinstance(v, Names) else v for k, v in pairs}
    )


def _write_parquet(file: pa.NativeFile, tables: Iterator[pa.Table]) -> int:
    first, count = next(tables), 0
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            count += len(table)
    return count


def _write_csv(file: pa.NativeFile, batches: Iterable[Batch], decimals: int | None) -> int:
    prepared, count = cache(_for_spreadsheets), 0

    def write(batch: Batch) -> int:
        columns, quoting = {}, "none"
        for name, column in batch.items():
            if isinstance(column, Names):
                text, needs_quotes = prepared(column.cells)
                columns[name] = text.take(column.rows)
                quoting = "needed" if needs_quotes else quoting
            elif column.dtype.kind == "f" and decimals is not None:
                columns[name] = pa.array(column, pa.float64()).cast(pa.decimal128(18, decimals))
            else:
                columns[name] = column
        table = pa.table(columns)
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style=quoting))
        return len(table)

    for number, batch in enumerate(batches):
        if number == 0:
            header = Cells.of(list(batch))
            write({name: Names(header, np.array([at])) for at, name in enumerate(batch)})
        count += write(batch)
    return count


def _for_spreadsheets(cells: Cells) -> tuple[pa.Array, bool]:
    """The text, with an apostrophe before each formula, and whether any of it needs quotes."""
    text = cells.text.combine_chunks()
    signed = pc.match_substring_regex(pc.utf8_ltrim_whitespace(text), "^[-=+@]")
    safe = [cell if is_number(cell) else "'" + cell for cell in text.filter(signed).to_pylist()]
    text = pc.replace_with_mask(text, signed, pa.array(safe, text.type))
    return text.cast(pa.large_string()), pc.match_substring_regex(
        text, '[",;\t\r\n]'
    ).true_count > 0
