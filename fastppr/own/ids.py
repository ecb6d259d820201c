"""Which column holds the node ids? A wrong guess would join on the wrong one, unnoticed."""

import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.table import Table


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
    return counts_from(values, 0) or counts_from(values, 1)


def counts_from(values: list[str], start: int) -> bool:
    return values == [str(start + at) for at in range(len(values))]
