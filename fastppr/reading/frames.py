"""Data frames, and lists of rows, as tables."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from fastppr.reading.cells import Cells
from fastppr.reading.table import Table


def as_table(given: Any, role: str) -> Table | None:
    """None for what is no table, such as an array."""
    if isinstance(given, dict) and role == "labels":
        given = list(given.items())
    if isinstance(given, list | tuple) and role != "features":
        is_rows = all(issubclass(kind, list | tuple) for kind in set(map(type, given)))
        return _from_rows(given, role) if is_rows else None
    if hasattr(given, "iloc"):
        name = "label" if role == "labels" else getattr(given, "name", None)
        return _from_pandas(role, given.to_frame(name) if given.ndim == 1 else given)
    if hasattr(given, "to_arrow") or hasattr(given, "__arrow_c_stream__"):
        return from_arrow(role, pa.table(given.to_arrow() if hasattr(given, "to_arrow") else given))
    return None


def from_arrow(origin: str, table: pa.Table) -> Table:
    if (table.schema.pandas_metadata or {}).get("index_columns"):
        return _from_pandas(origin, table.to_pandas(integer_object_nulls=True))
    return Table(origin, table.column_names, [Cells.of(column) for column in table.columns])


def _from_pandas(origin: str, frame: Any) -> Table:
    """The index becomes the first column, as it does in the CSV that pandas writes."""
    levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
    columns = [(level.name or "index", level) for level in levels] + list(frame.items())
    return Table(origin, [str(name) for name, _ in columns], [Cells.of(c) for _, c in columns])


def _from_rows(rows: list | tuple, role: str) -> Table:
    header = ["id", "label"] if role == "labels" else ["source", "target", "weight"]
    widths = set(map(len, rows)) or {2}
    if widths not in ({2}, {len(header)}):
        triples = ", or all be triples that end in a weight" if role == "edges" else ""
        raise ValueError(f"the {role} must all be pairs ({header[0]}, {header[1]}){triples}")
    cells = np.fromiter(itertools.chain.from_iterable(rows), object).reshape(-1, *widths)
    if cells.shape == (2, 3) and isinstance(rows[0], list) and len({*map(type, cells.flat)}) == 1:
        raise ValueError(
            "edges could be two weighted edges or an edge_index; pass tuples for the former, "
            "or a data frame of sources and targets for the latter"
        )
    return Table(role, header[: cells.shape[1]], [Cells(column) for column in cells.T])
