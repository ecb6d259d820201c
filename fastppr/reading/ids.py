"""Node ids: the column that holds them, and the mistakes that would add or merge nodes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading import headings
from fastppr.reading.cells import FAILED_FORMULAS, MISSING, Cells, spelled
from fastppr.reading.keywords import Options
from fastppr.reading.table import Table, first_true, listing

LINE_BREAK = "holds a line break; is a quote left open?"
_ROUNDED = "has ids that a spreadsheet or a float has rounded: {}; export them as text"
_SURNAMES = ["Nan", "Null"]  # no program writes a missing value like this


class Ids(NamedTuple):
    text: pa.DictionaryArray  # an item for each row
    given: Cells  # the distinct ids in their own type


def or_as_typed() -> str:
    return f"correct them, or pass {argument('as_typed', True)} if they are right"


def id_column(table: Table, remedy: str, taken: tuple[int | None, ...] = ()) -> int:
    """The column named as ids, or else the first. Row numbers give way to a column of names."""
    columns, free = table.columns, sorted(set(range(len(table.columns))) - set(taken))
    named = [at for at in table.named(headings.ID) if at in free]
    if not free or any(columns[at].text != columns[named[0]].text for at in named[1:]):
        raise table.unclear("the node ids", remedy)
    rest = sorted(set(free) - set(table.named(headings.INDEX)))
    if named or not rest or rest[0] == free[0] or pa.types.is_floating(columns[rest[0]].typed.type):
        return (named or free)[0]
    index, others = columns[free[0]].sample, columns[rest[0]].sample
    if not all(map(str.isdecimal, index)) or len(columns[rest[0]].text.unique()) < len(table):
        return free[0]
    if all(map(str.isdecimal, others)) and others != index:
        raise table.unclear("the node ids", remedy)
    return rest[0] if any(text[0].isalpha() for text in others) else free[0]


def require_ids(table: Table, column: int, codes: np.ndarray) -> None:
    if (row := first_true(codes < 0)) is not None:
        raise ValueError(f"{table.where(row)}: column {table.names[column]!r} has no node id")


def read_ids(table: Table, column: int, options: Options) -> Ids:
    """The ids, which must be present and of one kind."""
    codes, given = table.columns[column].encoded()
    require_ids(table, column, codes)
    if isinstance(given.given, np.ndarray) and isinstance(given.given[0], tuple):
        given = Cells(given.given, spelled(given.given))  # as the nodes of networkx are
    distinct = given.text.combine_chunks()
    if isinstance(given.given, np.ndarray):  # 7 and "7" have one text
        merged = distinct.dictionary_encode()
        codes, distinct = merged.indices.to_numpy()[codes], merged.dictionary

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (at := first_true(wrong)) is not None:
            place = f"{table.where(int(np.argmax(codes == at)))}: column {table.names[column]!r}"
            raise ValueError(f"{place} {cause.format(listing(distinct.filter(wrong)))}")

    refuse(pc.equal(distinct, ""), "has no node id")
    if pa.types.is_float32(given.typed.type):  # it holds whole numbers up to 2**24
        refuse(pc.greater_equal(distinct.cast(pa.float64()), 2**24), _ROUNDED)
    words = pc.invert(pc.ascii_is_decimal(distinct))
    if words.true_count and table.lines is not None:
        refuse(pc.match_substring(distinct, "\n"), LINE_BREAK)
    if words.true_count and not options.as_typed:
        refuse(pc.match_substring_regex(distinct, r"^\d([.,]\d+)?[eE]\+\d+$"), _ROUNDED)
        words = pc.and_not(words, pc.match_substring_regex(distinct, r"^-?\d+(\.\d+)?$"))
        if 4 * words.true_count <= len(distinct):
            refuse(words, "has a few words among numbers: {}; " + or_as_typed())
        markers = pc.is_in(pc.ascii_lower(distinct), pa.array(MISSING | FAILED_FORMULAS))
        markers = pc.and_not(markers, pc.is_in(distinct, pa.array(_SURNAMES)))
        refuse(markers, "has ids that mark a missing value: {}; " + or_as_typed())
    return Ids(pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), distinct), given)


def first_rows(
    table: Table, ids: pa.Array, rows: np.ndarray, columns: list[int], advice: str = ""
) -> np.ndarray:
    """Those of `rows` that are the first with their id. The others must repeat it in `columns`."""
    codes = ids.indices.take(rows)
    first = rows[np.asarray(pc.index_in(codes, codes))]
    if (first == rows).all():
        return rows
    for at in columns:
        text = table.columns[at].text
        if (again := first_true(pc.not_equal(text.take(rows), text.take(first)))) is not None:
            earlier, node = listing([text[first[again]]]), listing([ids[rows[again]]])
            cause = f"contradicts {earlier} for the node {node}, which is listed again{advice}"
            raise table.fault(rows[again], at, cause)
    return rows[first == rows]


def check_spelling(names: pa.Array, subject: str) -> None:
    """Stop if `names` differ only in case, Unicode form, a last point, or padding zeros."""
    plain = names
    if not pc.all(pc.string_is_ascii(names)).as_py():
        plain = pc.replace_substring_regex(pc.utf8_normalize(names, "NFKC"), r"\p{Cf}", "")
    plain = pc.ascii_rtrim(pc.utf8_lower(plain), ".")
    if pc.any(pc.ends_with(plain, ".0")).as_py():
        plain = pc.replace_substring_regex(plain, r"^(\d+)\.0$", r"\1")
    pairs = _twins(names, plain)
    if not pairs and pc.any(pc.match_like(plain, "0_%")).as_py():
        # One or two pairs like 007 and 7 are taken at their word. More show that zeros were lost.
        pairs = _twins(names, pc.replace_substring_regex(plain, r"^0+(\d+)$", r"\1"))
        pairs = pairs if len(pairs) > 2 else []
    if pairs:
        raise ValueError(f"{subject} differ only in spelling: {'; '.join(pairs)}; {or_as_typed()}")


def _twins(names: pa.Array, plain: pa.Array) -> list[str]:
    """Up to three pairs of names that have one plain form, with anything invisible spelled out."""
    if plain == names:
        return []
    first = np.asarray(pc.index_in(plain, plain))
    twins = np.flatnonzero(first != np.arange(len(first)))[:3]
    pairs = [(names[first[at]].as_py(), names[at].as_py()) for at in twins]
    return [f"{a!r} and {b!r}" if a.lower() == b.lower() else f"{a!a} and {b!a}" for a, b in pairs]
