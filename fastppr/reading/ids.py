"""Node ids: the column that holds them, and the mistakes that would add or merge nodes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.options import Options
from fastppr.reading.table import MISSING, Matrix, Table, first_true, listing

MAX_MATRIX_ROWS = 10**8  # their ids, as text, must fit one Arrow array
AS_TYPED = "correct them, or pass --as-typed if they are right"
LINE_BREAK = "holds a line break; is a quote left open?"
ROUNDED = "has ids that a spreadsheet or a float has rounded: {}; export them as text"


def id_column(table: Table, flag: str, taken: tuple[int | None, ...] = ()) -> int:
    """The column named as ids, or else the first. Row numbers give way to a column of names."""
    free = sorted(set(range(len(table.columns))) - set(taken))
    named = [at for at in table.named("id") if at in free]
    if not free or any(table.text(at) != table.text(named[0]) for at in named[1:]):
        raise table.unclear("the node ids", flag)
    rest = sorted(set(free) - set(table.named("index")))
    if named or not rest or rest[0] == free[0] or pa.types.is_floating(table.columns[rest[0]].type):
        return (named or free)[0]
    index, others = table.sample(free[0]), table.sample(rest[0])
    if not all(map(str.isdecimal, index)) or len(table.text(rest[0]).unique()) < len(table):
        return free[0]
    if all(map(str.isdecimal, others)) and others != index:
        raise table.unclear("the node ids", flag)
    return rest[0] if any(text[0].isalpha() for text in others) else free[0]


def read_id_column(table: Table, column: int, options: Options) -> pa.DictionaryArray:
    """The ids, which must be present and of one kind."""
    ids = _encoded(table.text(column))
    distinct, name = ids.dictionary, table.names[column]

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (at := first_true(wrong)) is not None:
            place = f"{table.where(pc.index(ids.indices, at).as_py())}: column {name!r}"
            raise ValueError(f"{place} {cause.format(listing(distinct.filter(wrong)))}")

    refuse(pc.equal(distinct, ""), "has no node id")
    if pa.types.is_float32(table.columns[column].type):  # it holds whole numbers up to 2**24
        refuse(pc.greater_equal(distinct.cast(pa.float64()), 2**24), ROUNDED)
    words = pc.invert(pc.ascii_is_decimal(distinct))
    if pc.any(words).as_py() and table.lines is not None:
        refuse(pc.match_substring(distinct, "\n"), LINE_BREAK)
    if pc.any(words).as_py() and not options.as_typed:
        rounded = pc.match_substring_regex(distinct, r"^\d([.,]\d+)?[eE]\+\d+$")
        refuse(rounded, ROUNDED)
        words = pc.and_(words, pc.invert(pc.match_substring_regex(distinct, r"^-?\d+(\.\d+)?$")))
        if 4 * words.true_count <= len(distinct):
            refuse(words, "has a few words among numbers: {}; " + AS_TYPED)
        markers = pc.is_in(pc.ascii_lower(distinct), pa.array(MISSING))
        refuse(markers, "has ids that mark a missing value: {}; " + AS_TYPED)
    return ids


def _encoded(text: pa.ChunkedArray) -> pa.DictionaryArray:
    """Ids that are plain integers are hashed as such, which is faster."""
    digits = text[0].as_py().isdecimal() and pc.all(pc.ascii_is_decimal(text)).as_py()
    digits = digits and pc.max(pc.binary_length(text)).as_py() <= 18  # which int64 holds
    if not digits or pc.any(pc.not_equal(text.filter(pc.starts_with(text, "0")), "0")).as_py():
        return text.combine_chunks().dictionary_encode()
    ids = text.cast(pa.int64()).combine_chunks().dictionary_encode()
    return pa.DictionaryArray.from_arrays(ids.indices, ids.dictionary.cast(pa.string()))


def first_rows(table: Table, ids: pa.Array, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    """Which of `rows` are the first with their id. The others must repeat it in `columns`."""
    codes = ids.indices.take(rows)
    first = rows[np.asarray(pc.index_in(codes, codes))]
    for at in columns if (first != rows).any() else ():
        text = table.text(at)
        if (again := first_true(pc.not_equal(text.take(rows), text.take(first)))) is not None:
            earlier, node = listing([text[first[again]]]), listing([ids[rows[again]]])
            cause = f"contradicts {earlier} for the node {node}, which is listed again"
            raise table.fault(rows[again], at, cause)
    return first == rows


def row_ids(matrix: Matrix) -> pa.Array:
    rows = matrix.values.shape[0] if matrix.values.ndim else 0
    if rows > MAX_MATRIX_ROWS:
        raise ValueError(f"{matrix.origin} has {rows:,} rows; the limit is {MAX_MATRIX_ROWS:,}")
    ids = pa.array(np.arange(rows) + matrix.first_id if matrix.ids is None else matrix.ids)
    if matrix.ids is not None and len(ids.unique()) < rows:
        raise ValueError(f"{matrix.origin} gives the same name to several nodes")
    return ids.cast(pa.string())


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
        raise ValueError(f"{subject} differ only in spelling: {'; '.join(pairs)}; {AS_TYPED}")


def _twins(names: pa.Array, plain: pa.Array) -> list[str]:
    """Up to three pairs of names that have one plain form, with anything invisible spelled out."""
    if plain == names:
        return []
    first = np.asarray(pc.index_in(plain, plain))
    twins = np.flatnonzero(first != np.arange(len(first)))[:3]
    pairs = [(names[first[at]].as_py(), names[at].as_py()) for at in twins]
    return [f"{a!r} and {b!r}" if a.lower() == b.lower() else f"{a!a} and {b!a}" for a, b in pairs]
