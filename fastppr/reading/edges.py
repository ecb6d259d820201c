"""The edges in a table. `Graph` and `load` both take its columns and weights from here."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading import headings
from fastppr.reading.cells import Cells
from fastppr.reading.dates import DATE
from fastppr.reading.frames import as_table
from fastppr.reading.ids import read_ids, require_ids
from fastppr.reading.keywords import Options
from fastppr.reading.numbers import is_number, read_numbers
from fastppr.reading.table import MANY, Table, counts_up

WEIGHT_RULE = "a weight of 0 or more that float32 holds (0, or 1.2e-38 to 3.4e38)"
_YEAR_DAY_OR_SECONDS = re.compile(r"(19|20)\d\d(\d{4})?|\d{9,}(\.\d*)?")
_TIME = re.compile(DATE.pattern + r"|\d\d?:\d\d(:\d\d.*| .*)?|(19|20)\d\d-\d\d")


@dataclass(frozen=True)
class Edges:
    origin: str
    nodes: pa.Array  # the distinct ids, as text
    given: list[Cells]  # the same ids in their own types, in any order
    ends: np.ndarray  # [2, E] positions in `nodes`: source; target
    weights: np.ndarray | None
    notes: list[str]
    from_matrix: bool = False  # then `nodes` follows the rows, and no other node exists
    bipartite: bool = False  # a source and a target with one id are two nodes


def named_edges(
    given: Any, edge_columns: Sequence[str | int], has_weights: bool, bipartite: bool | None
) -> tuple[np.ndarray, np.ndarray | None, list[Any]]:
    """For `Graph`: ends [2, E], weights, and names. Integers rise, and others are as they appear.

    If the caller `has_weights` already, a column such as `score` is not taken for them. The
    names of a `bipartite` graph are pairs of a side and an id, and the sources come first.
    """
    table = as_table(given.tolist() if isinstance(given, np.ndarray) else given, "edges")
    if table is None:
        raise ValueError("the edges must all be pairs (source, target), or all be triples")
    options, levels = (
        Options(edge_columns=edge_columns, bipartite=bipartite),
        getattr(given, "index", None),
    )
    columns = _columns(table, options, getattr(levels, "nlevels", 0))
    guessed = not (edge_columns or table.named(headings.WEIGHT))
    weights = None if guessed and has_weights else _weights(table, columns, options)
    if guessed and weights is not None:  # a Graph takes negative weights only if they are named so
        table.refuse(~(weights >= 0), columns[2], f"is no weight; pass {_choice()} to ignore it")
    codes, distinct = Cells.joined([table.columns[at] for at in columns[:2]]).encoded()
    ends, names = codes.reshape(2, len(table)), distinct.objects
    for at, end in zip(columns, ends, strict=False):
        require_ids(table, at, end)
    integers = pd.api.types.infer_dtype(names) == "integer"
    order = np.argsort(np.asarray(distinct.given)) if integers else pd.unique(ends.T.ravel())
    ends, names = np.argsort(order)[ends], names[order]
    if not _is_bipartite(table, columns, ends, options):
        return ends, weights, names.tolist()
    ends, sources, targets = kept_apart(ends)
    sided = [("source", name) for name in names[sources]]
    return ends, weights, sided + [("target", name) for name in names[targets]]


def kept_apart(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ends that number the sources and then the targets, and the former numbers of both."""
    used = [np.bincount(end) > 0 for end in ends]
    sources, targets = map(np.flatnonzero, used)
    new = [(np.cumsum(mask, dtype=np.int32) - 1)[end] for mask, end in zip(used, ends, strict=True)]
    return np.stack([new[0], new[1] + len(sources)]), sources, targets


def ids_overlap(ends: np.ndarray) -> bool:
    return bool(np.isin(*ends, kind="table").any())


def _is_bipartite(table: Table, columns: list[int], ends: np.ndarray, options: Options) -> bool:
    if options.bipartite is not None or table.bipartite:
        return options.bipartite is not False
    first, second = (table.names[at] for at in columns[:2])
    if headings.name_two_kinds(first, second) and ids_overlap(ends):
        raise ValueError(
            f"{table.origin}: {first!r} and {second!r} name two kinds of node, but share ids; "
            f"pass {argument('bipartite', True)} to keep them apart, or "
            f"{argument('bipartite', False)} if one id is one node"
        )
    return False


def edges_from_table(table: Table, options: Options) -> Edges:
    """For `load`, which compares ids by their text and refuses those that look like mistakes."""
    columns = _columns(table, options)
    with ThreadPoolExecutor(2) as pool:  # hashing the ids is the largest part of loading
        halves = list(pool.map(lambda at: read_ids(table, at, options), columns[:2]))
    by_rule = not (options.edge_columns or options.as_typed)
    for at, half in zip(columns, halves, strict=False):
        if by_rule and table.lines is not None and len(table) >= MANY and len(half.given) == 1:
            raise table.fault(0, at, f"is in every row; if it is a node, pass {_choice()}")
    lone = pa.array(table.lone_nodes, pa.string()).dictionary_encode()
    encoded = pa.chunked_array([*(half.text for half in halves), lone]).unify_dictionaries().chunks
    ends = np.stack([half.indices for half in encoded[:2]])
    if (weights := _weights(table, columns, options)) is not None:
        wrong, cells = misfit_weights(weights), table.columns[columns[2]]
        if cells.is_text and len(zeros := np.flatnonzero(weights == 0)):  # 1e-400 reads as 0
            wrong[zeros] = pc.match_substring_regex(cells[zeros].text, "^[^eE]*[1-9]")
        remedy = f"correct or rescale the weights, or if they are none, pass {_choice()}"
        table.refuse(wrong, columns[2], f"is not {WEIGHT_RULE}; {remedy}")
        weights = weights.astype(np.float32)
    notes = table.describe(dict(zip(("source", "target", "weight"), columns, strict=False)))
    given = [half.given for half in halves]
    apart = _is_bipartite(table, columns, ends, options)
    return Edges(table.origin, encoded[0].dictionary, given, ends, weights, notes, bipartite=apart)


def misfit_weights(weights: np.ndarray) -> np.ndarray:
    """A mask of the weights that are negative or missing, or that float32 would lose."""
    limits = np.finfo(np.float32)
    return (weights != 0) & ~((weights >= limits.tiny) & (weights <= limits.max))


def _choice(*columns: str | int) -> str:
    return argument("edge_columns", list(columns or ("SOURCE", "TARGET")))


def _weights(table: Table, columns: list[int], options: Options) -> np.ndarray | None:
    remedy = f"if the column holds no weights, pass {_choice()}"
    return read_numbers(table, columns[2], options.decimal, remedy) if columns[2:] else None


def _columns(table: Table, options: Options, levels: int = 0) -> list[int]:
    """The source, the target and perhaps the weight: as chosen, by name, or as the only two.

    The first `levels` columns are a frame's index. They give way to two others, whatever the names.
    """
    if chosen := [table.find(column) for column in options.edge_columns]:
        if len(set(chosen)) < len(chosen):
            raise ValueError(f"{argument('edge_columns')} names one column twice")
        return chosen
    if len(table.columns) == 1 and table.separator:
        separator = argument("separator")
        raise ValueError(f"{table.origin} has one column, and an edge needs two; see {separator}")
    index = table.named(headings.INDEX)
    if index[:1] == [1] and not table.names[1]:  # this is under a merged heading, and no index
        del index[0]
    free = [at for at in range(len(table.columns)) if at not in index]
    if len(free) == 3 and (not table.header or [table.names[at] for at in free] == ["0", "1", "2"]):
        _check_third_column(table, free)
        return free
    ends, strength = _named_ends(table)
    weight = table.named(headings.WEIGHT)
    if not weight and len(free) > 2:
        candidates = table.named(strength)
        weight = [at for at in candidates if any(map(is_number, table.columns[at].sample))]
    others = [at for at in free if at not in weight]
    if not ends:
        beside = [at for at in range(levels, len(table.columns)) if at not in weight]
        ends = beside if levels and len(beside) == 2 else others
        ends = ends[::-1] if len(ends) == 2 and _target_is_first(table, *ends) else ends
    if len(ends) != 2 or len(weight) > 1 or (len(others) > 2 and _is_period(table, ends[0])):
        remedy = f"{_choice()} or {_choice('SOURCE', 'TARGET', 'WEIGHT')}"
        raise table.unclear("source, target and weight", remedy)
    return ends + weight


def _named_ends(table: Table) -> tuple[list[int], str]:
    """The two columns with listed names, if any, and the pattern for a weight beside them."""
    for names in headings.DIRECTED_ENDS + headings.OTHER_ENDS:
        source, target, strength = names
        first, second = table.named(source), table.named(target)
        if len(first) == len(second) == 1:
            ends = first + second
            return ends if names in headings.DIRECTED_ENDS else sorted(ends), strength
    return [], headings.STRENGTH


def _target_is_first(table: Table, first: int, second: int) -> bool:
    """One telling name is enough. A single letter is none, as v,w shows."""
    pairs = ((table.names[first], headings.TARGET), (table.names[second], headings.SOURCE))
    return any(len(name) > 1 and headings.means(name, pattern) for name, pattern in pairs)


def _is_period(table: Table, source: int) -> bool:
    """Whether `start` or `from` is the time at which an edge began, and not its source."""
    name, values = table.names[source], table.columns[source].sample
    if headings.means(name, "start") and all(map(_YEAR_DAY_OR_SECONDS.fullmatch, values)):
        return True
    return headings.means(name, "start|from") and all(map(_TIME.fullmatch, values))


def _check_third_column(table: Table, columns: list[int]) -> None:
    """Three columns without names are source, target and weight, unless they can be otherwise."""
    first, second, third = (table.columns[at].sample for at in columns)
    words = [not any(map(is_number, values)) for values in (first, second, third)]
    a, b, c = (table.names[at] if table.header else at + 1 for at in columns)
    if words[2] or (words[1] and not words[0]):
        other = f"{_choice(a, c)} or {_choice(a, b)} if the other column names a relation"
    elif all(map(_YEAR_DAY_OR_SECONDS.fullmatch, third)):
        other = f"{_choice(a, b)} if the third column holds times"
    elif len(third) > 1 and counts_up(first) and all(map(str.isdecimal, third)):
        other = f"{_choice(b, c)} if the first column numbers the rows"
    else:
        return
    usual = f"{_choice(a, b, c)} for source, target and weight"
    raise ValueError(f"{table.where(0)} can be read in two ways; pass {other}, or {usual}")
