"""What stands above the rows of a text file or a sheet: comments, a title, counts and a header.

It is decided by that file and the options, or not at all.
"""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading.cells import EMPTY, Cells
from fastppr.reading.headings import OTHER_ENDS, has_names
from fastppr.reading.keywords import Options
from fastppr.reading.numbers import is_number
from fastppr.reading.table import MANY, Table, counts_up, listing

SAMPLE_LINES, TITLE_LINES = 50, 8  # the sample must outvote the title
_ENDS_IN_ID = re.compile(r"[ _-](?i:id)$|[a-z]I[dD]$")  # as customer_id and userId do


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]  # without the marker of a comment


class Top(NamedTuple):
    """The table has `width` columns and starts after `skipped` lines that are no comments."""

    width: int
    skipped: int
    header: list[str] | None  # if it is in a comment or is short, and so is not the first row
    notes: list[str]


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(map(len, rows))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_top(
    origin: str, head: list[Line], comments: list[Line], count: int, role: str, options: Options
) -> Top:
    """`head` is the first few of the `count` lines that are neither blank nor comments."""
    if not head:
        remedy = f"; if its comments are rows, pass {argument('comment', '')}" if comments else ""
        raise ValueError(f"{origin} has no rows{remedy}")
    width = usual_width([line.cells for line in head])[0]
    titles, header = _titles(head, width, count, role)
    notes = [f"{origin}: skipped the title {listing([line.text])}" for line in head[:titles]]
    commented = _commented_header(origin, head[titles:], comments, width, role, options)
    return Top(width, titles + bool(header), header or commented, notes)


def _commented_header(
    origin: str, head: list[Line], comments: list[Line], width: int, role: str, options: Options
) -> list[str] | None:
    """The header, if a comment above the rows is one. A comment that may be a row is refused."""
    rows = [line.cells for line in head[1:] or head if len(line.cells) == width]
    below = [[row[at] for row in rows if row[at].casefold() not in EMPTY] for at in range(width)]

    def is_header(row: list[str]) -> bool:
        words = not any(map(is_number, row)) and _words_above_numbers(row, below)
        return words or _has_listed_names(row, below, role) or _is_chosen(row, role, options)

    first, header = head[0], None
    has_one = len(first.cells) == width and is_header(first.cells)
    wanted = not has_one and role not in options.no_header
    for line in comments:
        if len(line.cells) != width or line.cells == header:
            continue
        named = _has_listed_names(line.cells, below, role)
        like_a_row = options.comment is None and re.match("[#%][^ #%]", line.text)
        fits = named or (like_a_row and is_header(line.cells))
        if fits and wanted and header is None and line.number < first.number:
            header = line.cells
        elif like_a_row and not named:
            raise ValueError(
                f"{origin}, line {line.number}: {listing([line.text])} could be a comment or a "
                f"row; pass {argument('comment', line.text[0])} if it is a comment, "
                f"{argument('comment', '')} if it is a row"
            )
    return header


def _titles(head: list[Line], width: int, count: int, role: str) -> tuple[int, list[str] | None]:
    """The number of title lines, and the line after them if it is a header that lacks a cell."""
    rows, titles = [line.cells for line in head], 0
    for at, row in enumerate(rows[: min(TITLE_LINES, len(rows) - 1)] if width > 1 else []):
        below, named, remaining = rows[at + 1 :], has_names(row, role), count - at - 1
        counts = len(row) == 1 or (remaining > MANY and str(remaining) in row)
        if titles == at and len(row) < width and counts and "".join(row).isdecimal():
            titles += 1
            continue
        values = {cell for other in below if not has_names(other[:8], role) for cell in other[:8]}
        if is_number(row[0]) or any(c and c in values and not is_number(c) for c in row[:8]):
            break  # this is data
        if named and len(row) == width and row[1] and not has_names(below[0], role):
            return at, None
        if width > 2 and len(row) == width - 1 and (named or head[at].text.startswith('"')):
            # R gives row names no heading, and some programs end only the rows with a separator.
            return at, ["", *row] if any(other[-1] for other in below) else [*row, ""]
        one_value = role != "ids" and sum(map(bool, row)) == 1 and (row[0] or width > 2)
        if titles == at and (len(row) != width or one_value):
            titles += 1
    return titles, None


def with_header(table: Table, role: str, options: Options) -> Table:
    """Move the header, if there is one, out of the rows, and drop columns that hold nothing."""
    first = table.header or [cells[:1].text[0].as_py() for cells in table.columns]
    filled = [at for at, c in enumerate(table.columns) if first[at] or pc.max(c.text).as_py()]
    filled = filled or [0]
    first, columns = [first[at] for at in filled], [table.columns[at] for at in filled]
    table = replace(table, columns=columns)
    body = table if table.header else table.keep(slice(1, None))
    if has_names(first, role) and _occurs(first[0], body.columns[0]):
        # Files that were joined end to end repeat their header.
        same = [pc.equal(cells.text, first[at]) for at, cells in enumerate(body.columns[:3])]
        body = body.keep(np.flatnonzero(~np.all(same, axis=0)))
    if table.header or role in options.header or role in options.no_header:
        is_header = bool(table.header) or role in options.header
    elif _is_chosen(first, role, options):
        is_header = True
    else:
        counts = role == "edges" and _gives_counts(first, body)
        if counts and (len(first) == 3 or int(first[1]) > int(first[0])):  # so it is no edge
            note = f"{table.origin}: skipped the counts {listing([' '.join(first)])}"
            return replace(body, notes=[*table.notes, note])
        is_header, is_data = _evidence(first, body, role)
        if is_header == is_data or counts:
            raise ValueError(
                f"{table.where(0)}: {listing(first, 3)} could be a header or a row; "
                f"pass {argument('header', role)} or {argument('no_header', role)}"
            )
        if is_data and _like_pandas_header(first, table):
            advice = f"if pandas wrote it, pass {argument('header', role)}"
            note = f"{table.where(0)} is read as data; {advice}"
            return replace(table, notes=[*table.notes, note])
    if is_header and not len(body):
        raise ValueError(f"{table.origin} has a header but no rows")
    return replace(body, header=first) if is_header else table


def _is_chosen(row: list[str], role: str, options: Options) -> bool:
    """Whether the user has named a column by a word of this row."""
    chosen = {
        "edges": options.edge_columns,
        "labels": [*options.label_columns, options.split_column],
        "features": [options.feature_id, *options.ignore_columns, *options.category_columns],
    }
    return any(name in row and not is_number(str(name)) for name in chosen.get(role, ()))


def _gives_counts(first: list[str], body: Table) -> bool:
    """Whether the first row fits as "nodes edges", or as MatrixMarket's "nodes nodes edges"."""
    nodes, edges = first[0], str(len(body))
    fits = nodes.isdecimal() and first in ([nodes, edges], [nodes, nodes, edges])
    if not fits or len(body) <= MANY:
        return False
    ids = pa.chunked_array([chunk for cells in body.columns[:2] for chunk in cells.text.chunks])
    numbered = pc.all(pc.ascii_is_decimal(ids)).as_py()
    return numbered and pc.max(ids.cast(pa.float64())).as_py() <= int(nodes)


def _occurs(text: str, *columns: Cells) -> bool:
    return any(pc.index(cells.text, text).as_py() >= 0 for cells in columns)


def _words(row: list[str]) -> list[int]:
    return [at for at, cell in enumerate(row) if not (cell.casefold() in EMPTY or is_number(cell))]


def _words_above_numbers(row: list[str], below: list[list[str]]) -> bool:
    return any(below[at] and all(map(is_number, below[at])) for at in _words(row))


def _has_listed_names(row: list[str], below: list[list[str]], role: str) -> bool:
    """node1 is the name of a column, but not above node3."""
    stem = row[0].rstrip("12")
    alike = any(value.startswith(stem) for value in below[0])
    return has_names(row, role) or (has_names(row, role, OTHER_ENDS) and not (stem and alike))


def _like_pandas_header(first: list[str], table: Table) -> bool:
    return len(first) > 1 and first[0] == "0" and counts_up(first) and table.separator != " "


def _evidence(first: list[str], body: Table, role: str) -> tuple[bool, bool]:
    """Whether anything shows the first row to be a header, and whether anything shows a row."""
    if role == "ids" or len(first) == 1:
        named = not first[0] or has_names(first, role)
        return named, not named
    below = [cells.sample for cells in body.columns]
    if _like_pandas_header(first, body):
        return _evidence_on_pandas_header(below, len(body), role)
    id_name = bool(_ENDS_IN_ID.search(first[0])) and not any(map(_ENDS_IN_ID.search, below[0]))
    header = not first[0] or has_names(first, role) or id_name or _words_above_numbers(first, below)
    if role == "edges":
        ends = [end for end in first[:2] if end] if first[0] else []
        data = any(is_number(end) or _occurs(end, *body.columns[:2]) for end in ends)
        header = header or (not data and _has_listed_names(first, below, role))
    else:
        # A header can repeat by chance in a column, as 0 does in user,0,1,2 or y does in id,y.
        names = [at for at in _words(first) if has_names([first[at]], role)]
        numbered = len(first) > 2 and counts_up(first[1:])
        cells = names or (_words(first) if header or numbered else range(len(first)))
        repeated = any(first[at] and _occurs(first[at], body.columns[at]) for at in cells)
        data = is_number(first[0]) or repeated
    # Whole numbers, such as years, can name the columns of features. No other number names one.
    numbers = [c for c in first if is_number(c) and not (role == "features" and c.isdecimal())]
    return header, data or (bool(numbers) and not header)


def _evidence_on_pandas_header(below: list[list[str]], rows: int, role: str) -> tuple[bool, bool]:
    """pandas writes 0,1 above columns without names. In sorted data, a low id comes next."""
    if any(values and not any(map(is_number, values)) for values in below):
        return True, False
    if role == "edges":
        ends = [*below[0][:1], *below[1][:1]]
        # As a weight, the 2 of 0,1,2 is out of place above fractions or above the same edge.
        odd = len(below) > 2 and (ends == ["0", "1"] or not all(map(str.isdecimal, below[2])))
        return False, not rows or (not odd and bool({*ends} & {"0", "1"}))
    return False, role == "labels" and below[0][:1] == ["1"]
