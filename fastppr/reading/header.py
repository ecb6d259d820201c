"""Is the first row a header? It is decided by that file and the flags, or not at all."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from fastppr.reading.numbers import is_number
from fastppr.reading.options import Options
from fastppr.reading.table import EMPTY, Table, counts_up, listing, means

ENDS_IN_ID = re.compile(r"[ _-](?i:id)$|[a-z]I[dD]$")  # as customer_id and userId do


def has_names(row: list[str], role: str) -> bool:
    """Whether a row has the documented column names."""
    if role == "ids":  # here a word such as "class" is a node
        return any(re.fullmatch(r"(?i)node([ _]?id)?|id|seeds?", cell) for cell in row)
    found = {kind for kind in ("source", "target", "id", "label") for c in row if means(c, kind)}
    return {"source", "target"} <= found if role == "edges" else bool(found & {"id", "label"})


def with_header(table: Table, role: str, options: Options) -> Table:
    """Move the header, if there is one, out of the rows, and drop columns that hold nothing."""
    filled = [c for c in table.columns if c[0].as_py() or pc.max(c).as_py()]
    table = replace(table, columns=filled or table.columns)
    first, body = [column[0].as_py() or "" for column in table.columns], table.keep(slice(1, None))
    if has_names(first, role) and pc.index(body.columns[0], first[0]).as_py() >= 0:
        # Files that were joined end to end repeat their header.
        same = [pc.equal(c, first[at]).fill_null(False) for at, c in enumerate(body.columns[:3])]
        body = body.keep(~np.all(same, axis=0))
    chosen = {
        "edges": options.edge_columns,
        "labels": [*options.label_columns, options.split_column],
        "features": [options.feature_id, *options.ignore_columns, *options.category_columns],
    }.get(role, ())
    if role in (*options.header, *options.no_header):
        is_header = role in options.header
    elif any(name in first and not is_number(str(name)) for name in chosen):
        is_header = True
    else:
        is_header, is_data = _evidence(first, body, role)
        if is_header == is_data:
            raise ValueError(
                f"{table.where(0)}: {listing(first, 3)} could be a header or a row; "
                f"pass --header {role} or --no-header {role}"
            )
    if is_header and not len(body):
        raise ValueError(f"{table.origin} has a header but no rows")
    if not is_header and role not in options.no_header and _like_pandas_header(first, table):
        note = f"{table.where(0)} is read as data; if pandas wrote it, pass --header {role}"
        return replace(table, notes=[*table.notes, note])
    return replace(body, header=first) if is_header else table


def _like_pandas_header(first: list[str], table: Table) -> bool:
    return len(first) > 1 and first[0] == "0" and counts_up(first) and table.separator != " "


def _evidence(first: list[str], body: Table, role: str) -> tuple[bool, bool]:
    """Whether anything shows the first row to be a header, and whether anything shows a row."""
    if role == "ids" or len(first) == 1:
        named = not first[0] or has_names(first, role)
        return named, not named
    if _like_pandas_header(first, body):
        return _evidence_on_pandas_header(body, role)
    words = [at for at, c in enumerate(first) if c.casefold() not in EMPTY and not is_number(c)]
    above_numbers = (values and all(map(is_number, values)) for values in map(body.sample, words))
    id_name = bool(ENDS_IN_ID.search(first[0])) and not any(map(ENDS_IN_ID.search, body.sample(0)))
    header = not first[0] or has_names(first, role) or id_name or any(above_numbers)

    def recurs(at: int, columns: list) -> bool:
        return bool(first[at]) and any(pc.index(c, first[at]).as_py() >= 0 for c in columns)

    if role == "edges":
        ends = (0, 1) if first[0] else ()
        data = any(is_number(first[at]) or recurs(at, body.columns[:2]) for at in ends)
    else:
        # A header can repeat by chance in a column, as 0 does in user,0,1,2 or y does in id,y.
        names = [at for at in words if has_names([first[at]], role)]
        numbered = len(first) > 2 and counts_up(first[1:])
        cells = names or (words if header or numbered else range(len(first)))
        data = is_number(first[0]) or any(recurs(at, body.columns[at : at + 1]) for at in cells)
    # Whole numbers, such as years, can name the columns of features. No other number names one.
    numbers = [c for c in first if is_number(c) and not (role == "features" and c.isdecimal())]
    return header, data or (bool(numbers) and not header)


def _evidence_on_pandas_header(body: Table, role: str) -> tuple[bool, bool]:
    """pandas writes 0,1 above columns without names. In sorted data, a low id comes next."""
    below = [body.sample(at) for at in range(len(body.columns))]
    if any(values and not any(map(is_number, values)) for values in below):
        return True, False
    if role == "edges":
        ends = [*below[0][:1], *below[1][:1]]
        # As a weight, the 2 of 0,1,2 is out of place above fractions or above the same edge.
        odd = len(below) > 2 and (ends == ["0", "1"] or not all(map(str.isdecimal, below[2])))
        return False, not len(body) or (not odd and bool({*ends} & {"0", "1"}))
    return False, role == "labels" and below[0][:1] == ["1"]
