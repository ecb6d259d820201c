"""Is the first row of a text file a header?

Evidence decides. A wrong guess would add or lose a node, and nothing later would notice.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.ids import counts_from
from fastppr.own.names import is_known, is_number, means, name_ends
from fastppr.own.options import Options
from fastppr.own.table import PATTERN_ROWS, Table, sample

Columns = Sequence[pa.ChunkedArray]


def with_header(
    table: Table, role: str, options: Options, known: Columns = (), beside: Sequence[Table] = ()
) -> Table:
    """Move the header, if there is one, out of the rows.

    `known` holds the node ids of files already read, and `beside` the files yet to be read.
    """
    if table.lines is None:
        return table
    first = _first_row(table)
    chosen = {
        "edges": options.edge_columns,
        "labels": options.label_columns,
        "features": [options.feature_id, *options.ignore_columns],
    }[role]
    rest = _without_repeats(table.keep(slice(1, None)), first)
    known = [*known, *(_likely_ids(other, rest.columns[:2]) for other in beside)]
    has_header: bool | None
    if role in options.header or role in options.no_header:
        has_header = role in options.header
    elif any(name in first and not is_number(str(name)) for name in chosen):
        has_header = True
    elif _is_numbered(first):
        has_header = _has_numbered_header(table, role, known, beside)
    else:
        has_header = _has_header(first, rest.columns, role, known)
        if has_header is None and _all_start_with_nodes(table, beside):
            has_header = False  # user1,user2 names nodes, and no other file has a header
    if has_header is None:
        raise ValueError(
            f"{table.where(0)}: {' '.join(first)[:60]!r} could be a header or a row; "
            f"pass --header {role} or --no-header {role}"
        )

    if has_header:
        table = replace(rest, header=first)
    if not len(table):
        raise ValueError(f"{table.origin} has a header but no rows")
    width = len(first)
    while width > 1 and not first[width - 1] and pc.max(table.text(width - 1)).as_py() == "":
        width -= 1  # a separator at the end of every line
    return replace(table, columns=table.columns[:width], header=table.header and first[:width])


def _first_row(table: Table) -> list[str]:
    return [column[0].as_py() or "" for column in table.columns]


def _likely_ids(table: Table, ends: Columns) -> pa.ChunkedArray:
    """The first column, without a first value that may be a header."""
    ids = table.text(0)
    first = ids[0].as_py()
    return ids if is_number(first) or (not is_known(first) and _occurs(first, ends)) else ids[1:]


def _all_start_with_nodes(edges: Table, beside: Sequence[Table]) -> bool:
    texts = [other for other in beside if other.lines is not None]
    ends = [column[1:] for column in edges.columns[:2]]
    return bool(texts) and all(_occurs(_first_row(table)[0], ends) for table in (edges, *texts))


def _without_repeats(table: Table, header: list[str]) -> Table:
    """Files that were joined end to end repeat their header. But node1,node2 may be an edge too."""
    if not any(map(is_known, header)):
        return table
    pairs = zip(table.columns[:2], header, strict=False)
    repeats = np.all([pc.equal(column, name).fill_null(False) for column, name in pairs], axis=0)
    if not repeats.any():
        return table
    rest = table.keep(~repeats)
    return table if all(_occurs(name, rest.columns[:2]) for name in header[:2]) else rest


def _has_header(first: list[str], body: Columns, role: str, known: Columns) -> bool | None:
    """None if the evidence does not decide."""
    if not first[0] and all(first[1:2]):
        return True  # the unnamed index of pandas or R
    ids = sample(body[0])

    def is_id(value: str, columns: Columns) -> bool:
        return _shape(value) in set(map(_shape, ids)) - {value} or _occurs(value, columns)

    # Values of the first row that recur where such values belong show it to be data.
    if role == "edges":
        if any(map(is_number, first[:2])) and not is_known(first[0]):
            return False
        recur = [is_id(value, [*body[:2], *known]) for value in first[:2]]
        plausible = all(map(is_known, first[:2])) and not any(map(is_number, first))
    else:
        if is_number(first[0]):
            return False
        recur = [is_id(first[0], known)]
        if role == "labels" and first[-1] and not is_number(first[-1]):
            recur.append(_occurs(first[-1], body[-1:]))
        twins = len(first) > 1 and len(first[0]) > 1 and name_ends(*first[:2])  # R's V1,V2
        plausible = twins or means(first[0], "id")
    names = sum(map(is_known, first))
    above_numbers = any(
        name and not is_number(name) and _all_numbers(column)
        for name, column in zip(first, body, strict=True)
    )
    if any(recur):
        if not plausible:
            return False
        new = not all(recur) if names > 1 else not recur[0]
        return True if new or above_numbers else None
    if names or above_numbers or means(first[0], "subject"):
        return True

    # As data, this row would be about nodes that appear nowhere else.
    numbers = list(filter(is_number, first))
    if numbers and (role == "edges" or not all(map(str.isdecimal, numbers))):
        return False
    if role == "features" and len(numbers) > 2 and counts_from(first[1:], int(numbers[0])):
        return True  # years, or the columns of an array
    if role == "edges" and len(first) > 1:
        letters = any(len(name) == 1 for name in ids) and len(first[0]) == 1
        if any(name_ends(*pair) for pair in permutations(first[:3], 2)) and not letters:
            return True
        ids += sample(body[1])
        if _all_listed(body[:2], known):
            return True
    if role == "labels" and not numbers:
        if means(first[-1], "answer"):
            return True
        if _all_listed(body[:1], known):
            return True  # the only isolated node would also be the only one of its class
    return all(_is_unlike(name, ids) for name in first[: 2 if role == "edges" else 1]) or None


def _is_numbered(row: list[str]) -> bool:
    """0,1,2 is what pandas writes above columns that have no names."""
    return len(row) > 1 and counts_from(row, 0)


def _is_from_pandas(table: Table) -> bool:
    """Whether the first row is 0,1,... above a column where a small integer is out of place."""
    return _is_numbered(_first_row(table)) and any(
        _is_unlike(str(at), values) or (values and not any(map(is_number, values)))
        for at, values in enumerate(sample(column[1:]) for column in table.columns)
    )


def _has_numbered_header(
    table: Table, role: str, known: Columns, beside: Sequence[Table]
) -> bool | None:
    body = table.keep(slice(1, None)).columns
    if _is_from_pandas(table):
        return True
    if role != "edges":
        fits = len(body) == 2 and _occurs("0", known) and not _occurs("0", body[:1])
        return False if fits else None
    if any(other.lines is not None and _is_from_pandas(other) for other in beside):
        return None
    if len(body[0]) < PATTERN_ROWS:
        return False
    if not _occurs("0", [*body[:2], *known]):
        # As an edge, it would add the only unlisted node, the only leaf, or a pair on its own.
        degrees = pa.chunked_array(body[0].chunks + body[1].chunks).value_counts().field("counts")
        no_leaves = pc.min(degrees).as_py() > 1
        if _all_listed(body[:2], known) or no_leaves or not _occurs("1", body[:2]):
            return None
    # A real edge 0,1 comes first because the rows or the ids are in order. Then low ids follow.
    rows = zip(*(sample(column)[:PATTERN_ROWS] for column in body[:2]), strict=False)
    lows = [min(map(int, row)) for row in rows if all(map(str.isdecimal, row))]
    return None if lows != sorted(lows) and min(lows[:2]) > 4 else False


def _occurs(value: str, columns: Columns) -> bool:
    return any(pc.index(column, value).as_py() >= 0 for column in columns)


def _all_numbers(column: pa.ChunkedArray) -> bool:
    values = sample(column)
    return bool(values) and all(map(is_number, values))


def _all_listed(columns: Columns, known: Columns) -> bool:
    """Whether one of `known` has all the first ids of these columns, too many for chance."""
    return len(columns[0]) >= PATTERN_ROWS and any(
        all(pc.all(pc.is_in(column[:1000], ids)).as_py() for column in columns) for ids in known
    )


def _is_unlike(name: str, values: list[str]) -> bool:
    """Whether all of many values share a form that `name` lacks, such as a digit or an @."""
    if len(values) < PATTERN_ROWS:
        return False
    shapes = set(map(_shape, values))
    if len(shapes) == 1:
        return _shape(name) not in shapes
    common = set.intersection(*map(_marks, values))
    return not common <= _marks(name)


def _marks(name: str) -> set[str]:
    """The punctuation in a name, with 0 for any digit and A for any capital."""
    kept = (char for char in name if char.isupper() or not char.isalpha())
    return {"0" if char.isdigit() else "A" if char.isupper() else char for char in kept}


def _shape(name: str) -> str:
    """The same for user1 and user27."""
    return re.sub(r"\d+", "\0", name)
