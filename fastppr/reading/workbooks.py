"""A sheet of a workbook as a table, whose cells keep their types."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastppr.reading.cells import Cells
from fastppr.reading.keywords import Options
from fastppr.reading.layout import SAMPLE_LINES, Line, find_top, with_header
from fastppr.reading.table import Table, listing

DIGITS = 15  # a sheet keeps no more of a number


def read_sheet(path: Path, role: str) -> list[list[Any]]:
    """The rows of the sheet that is named for the role, or else of the only one that has cells."""
    try:
        from python_calamine import CalamineWorkbook, CellError
    except ImportError:  # its releases for Python 3.10 turn a failed formula into an empty cell
        raise ValueError(
            "that needs Python 3.11 and python-calamine 0.12; export it as CSV"
        ) from None

    def plain(cell: Any) -> Any:
        if isinstance(cell, float):
            return int(cell) if cell.is_integer() and abs(cell) < 10**DIGITS else cell
        if isinstance(cell, str):
            return cell.strip() or None
        return cell.value if isinstance(cell, CellError) else cell

    book = CalamineWorkbook.from_path(str(path))
    names = [name for name in book.sheet_names if name.casefold() == role] or book.sheet_names
    opened = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet.to_python(skip_empty_area=False, preserve_errors=True) for sheet in opened]
    if sum(map(bool, sheets)) > 1:
        raise ValueError(f"it has the sheets {listing(names)}; name one of them '{role}'")
    return [list(map(plain, row)) for row in max(sheets, key=len)]


def sheet_table(origin: str, sheet: list[list[Any]], role: str, options: Options) -> Table:
    shown, rows, comments = [list(map(_shown, row)) for row in sheet], [], []
    for at, cells in enumerate(shown):
        if cells[0].startswith(options.comment_markers):
            comments.append(Line(at + 1, cells[0], [cells[0].lstrip("#% "), *cells[1:]]))
        elif any(cells):
            rows.append(at)
    head = [Line(at + 1, " ".join(shown[at]).strip(), shown[at]) for at in rows[:SAMPLE_LINES]]
    titles, _ = find_top(origin, head, len(rows), role)
    kept = np.array(rows[len(titles) :])
    values, texts = np.array(sheet, object)[kept].T, np.array(shown, object)[kept].T
    pairs = zip(values, texts, strict=True)
    columns = [Cells(cells, pa.chunked_array([text], pa.string())) for cells, text in pairs]
    return with_header(Table(origin, None, columns, kept + 1, "", titles), comments, role, options)


def _shown(cell: Any) -> str:
    if cell is None:
        return ""
    return f"{cell:.{DIGITS}g}" if isinstance(cell, float) else str(cell)
