"""What stands above the rows of a text file or a sheet: comments, a title, counts and a header."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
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


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(map(len, rows))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def find_top(
    origin: str, head: list[Line], count: int, role: str
) -> tuple[list[str], list[str] | None]:
    """A note for each line of the title, and the line after it if that is a header short of a cell.

    `head` is the first few of the `count` lines that are neither blank nor comments.
    """
    if not head:
        remedy = f"if its lines start with # or %, pass {argument('comment', '')}"
        raise ValueError(f"{origin} has no rows; {remedy}")
    rows = [line.cells for line in head]
    notes = [f"{origin}: skipped the title {listing([line.text])}" for line in head]
    width, titles = usual_width(rows)[0], 0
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
            return notes[:at], None
        if width > 2 and len(row) == width - 1 and (named or head[at].text.startswith('"')):
            # R gives row names no heading, and some programs end only the rows with a separator.
            return notes[:at], ["", *row] if any(other[-1] for other in below) else [*row, ""]
        one_value = role != "ids" and sum(map(bool, row)) == 1 and (row[0] or width > 2)
        if titles == at and (len(row) != width or one_value):
            titles += 1
    return notes[:titles], None


def with_header(table: Table, comments: list[Line], role: str, options: Options) -> Table:
    """Move the header, if there is one, out of the rows, and drop columns that hold nothing."""
    header = _commented_header(table, comments, role, options) or table.header
    first = header or table.row(0)
    filled = [at for at, c in enumerate(table.columns) if first[at] or pc.max(c.text).as_py()]
    filled = filled or [0]
    first = [first[at] for at in filled]
    table = replace(table, columns=[table.columns[at] for at in filled])
    body = table if header else table.keep(slice(1, None))
    if has_names(first, role) and _occurs(first[0], body.columns[0]):
        # Files that were joined end to end repeat their header.
        same = [pc.equal(cells.text, first[at]) for at, cells in enumerate(body.columns[:3])]
        body = body.keep(np.flatnonzero(~np.all(same, axis=0)))
    if role in options.no_header and not header:
        return table
    if not header and role not in options.header:
        counts = role == "edges" and _gives_counts(first, body)
        if counts and (len(first) == 3 or int(first[1]) > int(first[0])):  # so it is no edge
            note = f"{table.origin}: skipped the counts {listing([' '.join(first)])}"
            return replace(body, notes=[*table.notes, note])
        if counts or (is_header := _is_header(first, body, role, options)) is None:
            raise ValueError(
                f"{table.where(0)}: {listing(first, 3)} could be a header or a row; "
                f"pass {argument('header', role)} or {argument('no_header', role)}"
            )
        if not is_header:
            advice = f"if pandas wrote it, pass {argument('header', role)}"
            notes = [*table.notes, f"{table.where(0)} is read as data; {advice}"]
            return replace(table, notes=notes) if _like_pandas_header(first, table) else table
    if not len(body):
        raise ValueError(f"{table.origin} has a header but no rows")
    return replace(body, header=first)


def _commented_header(
    table: Table, comments: list[Line], role: str, options: Options
) -> list[str] | None:
    """The header, if a comment above the rows is one. A comment that may be a row is refused."""
    assert table.lines is not None
    header = None
    wanted = bool(comments) and not table.header and role not in options.no_header
    wanted = wanted and not _is_header(table.row(0), table.keep(slice(1, None)), role, options)
    for number, text, cells in comments:
        if len(cells) != len(table.columns) or cells == header:
            continue
        named = has_names(cells, role)
        like_a_row = options.comment is None and re.match("[#%][^ #%]", text.lstrip())
        above = wanted and header is None and number < table.lines[0]
        if above and (named or (like_a_row and _is_header(cells, table, role, options))):
            header = cells
        elif like_a_row and not named:
            raise ValueError(
                f"{table.origin}, line {number}: {listing([text])} could be a comment or a row; "
                f"pass {argument('comment', text.lstrip()[0])} if it is a comment, "
                f"{argument('comment', '')} if it is a row"
            )
    return header


def _gives_counts(first: list[str], body: Table) -> bool:
    """Whether the first row fits as "nodes edges", or as MatrixMarket's "nodes nodes edges"."""
    nodes, edges = first[0], str(len(body))
    if not nodes.isdecimal() or first not in ([nodes, edges], [nodes, nodes, edges]):
        return False
    ids = Cells.joined(body.columns[:2]).text
    numbered = len(body) > MANY and pc.all(pc.ascii_is_decimal(ids)).as_py()
    return numbered and pc.max(ids.cast("float64")).as_py() <= int(nodes)


def _occurs(text: str, *columns: Cells) -> bool:
    return bool(text) and any(pc.index(cells.text, text).as_py() >= 0 for cells in columns)


def _like_pandas_header(first: list[str], table: Table) -> bool:
    return len(first) > 1 and first[0] == "0" and counts_up(first) and table.separator != " "


def _is_header(first: list[str], body: Table, role: str, options: Options) -> bool | None:
    """None if the signs of a header and those of a row are both present, or both absent."""
    if any(name in first and not is_number(str(name)) for _, name in options.chosen(role)):
        return True
    if role == "ids" or len(first) == 1:
        return not first[0] or has_names(first, role)
    below = [cells.sample for cells in body.columns]
    if _like_pandas_header(first, body):
        return _is_pandas_header(below, role) if len(body) else False
    words = [at for at, c in enumerate(first) if not (c.casefold() in EMPTY or is_number(c))]
    above_numbers = any(below[at] and all(map(is_number, below[at])) for at in words)
    id_name = bool(_ENDS_IN_ID.search(first[0])) and not any(map(_ENDS_IN_ID.search, below[0]))
    header = not first[0] or has_names(first, role) or id_name or above_numbers
    if role == "edges":
        ends = first[:2] if first[0] else []
        data = any(is_number(end) or _occurs(end, *body.columns[:2]) for end in ends)
        if not (header or data) and has_names(first, role, OTHER_ENDS):  # node1, not above node3
            header = not any(value.startswith(first[0].rstrip("12")) for value in below[0])
    else:
        # A header can repeat by chance in a column, as 0 does in user,0,1,2 or y does in id,y.
        names = [at for at in words if has_names([first[at]], role)]
        numbered = len(first) > 2 and counts_up(first[1:])
        cells = names or (words if header or numbered else range(len(first)))
        data = is_number(first[0]) or any(_occurs(first[at], body.columns[at]) for at in cells)
    # Whole numbers, such as years, can name the columns of features. No other number names one.
    numbers = [c for c in first if is_number(c) and not (role == "features" and c.isdecimal())]
    data = data or (bool(numbers) and not header)
    return None if header == data else header


def _is_pandas_header(below: list[list[str]], role: str) -> bool | None:
    """pandas writes 0,1 above columns without names. In sorted data, a low id comes next."""
    if any(values and not any(map(is_number, values)) for values in below):
        return True
    ends = [*below[0][:1], *below[1][:1]]
    if role != "edges":
        return False if role == "labels" and ends[:1] == ["1"] else None
    # As a weight, the 2 of 0,1,2 is out of place above fractions or above the same edge.
    odd = len(below) > 2 and (ends == ["0", "1"] or not all(map(str.isdecimal, below[2])))
    return False if not odd and {*ends} & {"0", "1"} else None
