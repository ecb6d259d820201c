"""Is the first row of a text file a header? Which column holds the node ids?

Both are decided by evidence. A wrong guess would add or lose a node, or join on the wrong column,
and nothing later would notice.
"""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.names import is_known, is_number, means
from fastppr.own.options import Options
from fastppr.own.table import Table


def with_header(table: Table, role: str, options: Options, known: list[pa.ChunkedArray]) -> Table:
    """Move the header, if there is one, out of the rows. `known` holds other files' node ids."""
    if table.lines is None:
        return table
    first = [column[0].as_py() or "" for column in table.columns]
    chosen = {
        "edges": options.edge_columns,
        "labels": options.label_columns,
        "features": [options.feature_id, *options.ignore_columns],
    }[role]
    if role in options.header or role in options.no_header:
        has_header = role in options.header
    else:
        named = any(name in first and not is_number(str(name)) for name in chosen)
        has_header = named or _has_header(table, first, role, known)

    if has_header:
        table = replace(table.keep(slice(1, None)), header=first)
        if any(map(is_known, first)):
            table = _without_repeats(table, first)
    if not len(table):
        raise ValueError(f"{table.origin} has a header but no rows")
    width = len(first)
    while width > 1 and not first[width - 1] and pc.max(table.text(width - 1)).as_py() == "":
        width -= 1  # a separator at the end of every line
    return replace(table, columns=table.columns[:width], header=table.header and first[:width])


def _without_repeats(table: Table, header: list[str]) -> Table:
    """Files that were joined end to end repeat their header."""
    pairs = zip(table.columns[:2], header, strict=False)
    repeats = np.all([pc.equal(column, name).fill_null(False) for column, name in pairs], axis=0)
    return table.keep(~repeats) if repeats.any() else table


def _has_header(table: Table, first: list[str], role: str, known: list[pa.ChunkedArray]) -> bool:
    rest = table.keep(slice(1, None))
    body = (_without_repeats(rest, first) if is_known(first[0]) else rest).columns
    unclear = ValueError(
        f"{table.where(0)}: {' '.join(first)[:60]!r} could be a header or a row; "
        f"pass --header {role} or --no-header {role}"
    )

    def occurs(value: str, columns: list[pa.ChunkedArray]) -> bool:
        return any(pc.index(column, value).as_py() >= 0 for column in columns)

    def is_id(value: str, columns: list[pa.ChunkedArray]) -> bool:
        shapes = {_shape(other) for other in _sample(body[0])}
        return _shape(value) in shapes - {value} or occurs(value, columns)

    def all_numbers(column: pa.ChunkedArray) -> bool:
        values = _sample(column)
        return bool(values) and all(map(is_number, values))

    if not first[0] and all(first[1:2]):
        return True  # the unnamed index of pandas or R
    numbered = [str(at) for at in range(len(first))]  # pandas' default names
    if first == numbered and len(body[0]) and not any(map(is_number, _sample(body[0]))):
        return True

    # Values of the first row that recur where such values belong show it to be data.
    if role == "edges":
        if any(map(is_number, first[:2])) and not is_known(first[0]):
            return False
        recur = [is_id(value, body[:2] + known) for value in first[:2]]
        plausible = all(map(is_known, first[:2]))
    else:
        if first == numbered and (len(first) > 2 or not occurs("0", known)):
            raise unclear
        if is_number(first[0]):
            return False
        recur = [is_id(first[0], known)]
        if role == "labels" and first[-1] and not is_number(first[-1]):
            recur.append(occurs(first[-1], body[-1:]))
        plausible = means(first[0], "id")
    names = sum(map(is_known, first))
    if (names and not any(recur)) or (plausible and names > 1 and not all(recur)):
        return True
    if any(recur) and not plausible:
        return False
    if not any(recur):
        pairs = zip(first, body, strict=True)
        if any(all_numbers(column) and name and not is_number(name) for name, column in pairs):
            return True
        if role == "edges" and any(map(is_number, first)):
            return False
        if role == "features" and len(first) > 3 and first[1:] == numbered[:-1]:
            return True
    raise unclear


def _sample(column: pa.ChunkedArray) -> list[str]:
    return list(filter(None, column[:100].to_pylist()))


def _shape(name: str) -> str:
    """The same for user1 and user27."""
    return re.sub(r"\d+", "\0", name)


def id_column(table: Table, nodes: pa.Array, flag: str, taken: int | None = None) -> int:
    """The column named as ids, or else the first; beside an index, the one that fits `nodes`.

    `taken` is the column of labels. A table without one holds features, and must list every node.
    """
    free = [at for at in range(len(table.columns)) if at != taken]
    index = [at for at in table.named("index") if at != taken]
    others = [at for at in free if at not in index]
    named = [at for at in table.named("id") if at != taken]
    if not index and others and others[0] not in named and table.named("id"):
        named.insert(0, others[0])
    candidates = named or index + others[:1]
    if index and named and all(table.names[at].casefold() == "name" for at in named):
        candidates = index + named
    if len(candidates) > 1:
        candidates = [at for at in candidates if _fits(table.text(at), nodes, taken is None)]
    if not candidates or any(table.text(at) != table.text(candidates[0]) for at in candidates[1:]):
        raise table.unclear("the column of node ids", flag)
    key = candidates[-1]
    if taken is not None and key in index and counts_rows(table, key):
        ids = table.text(key)
        if _shared(ids, nodes) < min(len(ids), len(nodes)):
            raise ValueError(
                f"{table.origin} has no ids but its row numbers, from {ids[0]}, and not all of "
                f"those are nodes; add a column of ids, or pass {flag} if they are the ids"
            )
    return key


def _shared(ids: pa.ChunkedArray, nodes: pa.Array) -> int:
    return len(ids.filter(pc.is_in(ids, nodes)).unique())


def _fits(ids: pa.ChunkedArray, nodes: pa.Array, complete: bool) -> bool:
    shared = _shared(ids, nodes)
    return shared == len(nodes) if complete else 2 * shared > min(len(ids), len(nodes))


def counts_rows(table: Table, column: int) -> bool:
    """Whether a column merely numbers the rows, from 0 or from 1."""
    values = table.text(column)[:1000].to_pylist()
    return any(values == [str(start + row) for row in range(len(values))] for start in (0, 1))
