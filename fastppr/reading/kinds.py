"""The kind of a column of features, and its cells as numbers or as text."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading.cells import EMPTY, FAILED_FORMULAS, Cells
from fastppr.reading.dates import DATE, is_date_type, read_days
from fastppr.reading.numbers import PLAIN_NUMBER, TRUTH, is_number, read_numbers, without_markers
from fastppr.reading.table import Table

MEASURED, COUNTED = ("numbers", "booleans", "dates", "lists"), ("categories", "text")
MAX_CATEGORIES = 1_000  # each becomes a feature
_ITEM = f"(?:{PLAIN_NUMBER}|(?i:none|null))"
_LIST = rf"^(?:\[\s*{_ITEM}(?:[,\s]+{_ITEM})*[,\s]*\]|{_ITEM}(?:, ?{_ITEM}){{2,}})$"


def kind_of(cells: Cells) -> str:
    """By the type of the values or, if they are text, by what most of them are."""
    typed = cells.typed
    if cells.categorical:
        return "categories"
    if is_date_type(typed.type):
        return "dates"
    with suppress(pa.ArrowException):
        typed.cast(pa.float64(), safe=False)
        return "booleans" if pa.types.is_boolean(typed.type) else "numbers"
    if _holds_lists(typed.type) and _are_vectors(typed):
        return "lists"
    filled = cells.text.filter(pc.not_equal(cells.text, ""))
    distinct = filled.unique().sort()  # so that the rows' order changes nothing
    sample, unknown = distinct[:: 1 + len(distinct) // 1000].to_pylist(), EMPTY | FAILED_FORMULAS
    values = [value for value in sample if value.casefold() not in unknown]
    if values and all(value.casefold() in TRUTH for value in values):
        return "booleans"
    for kind, fits in (("numbers", is_number), ("dates", DATE.fullmatch)):
        if 4 * sum(bool(fits(value)) for value in values) >= 3 * len(values):
            return kind
    if all(re.match(_LIST, value) for value in values) and _are_vectors(_split(pa.array(values))):
        return "lists"
    count = len(pc.utf8_lower(distinct).unique())
    return "categories" if count <= min(MAX_CATEGORIES, len(filled) / 2 + 1) else "text"


def read_cells(table: Table, column: int, kind: str, decimal: str | None) -> np.ndarray:
    """Strings [rows] for categories and text; otherwise float32 [rows, k], NaN where empty."""
    if kind in COUNTED:
        return table.columns[column].text.to_numpy()
    remedy = f"correct it, or pass {argument('category_columns')} or {argument('ignore_columns')}"
    if kind == "lists":
        values = _read_lists(table, column, remedy)
    elif kind == "dates":
        values = read_days(table, column, remedy)[:, None]
    else:
        values = read_numbers(table, column, decimal, remedy)[:, None]
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    table.refuse(np.isinf(values).any(axis=1), column, "is not a finite number")
    return values


def _holds_lists(kind: pa.DataType) -> bool:
    """Whether this is a type for lists of numbers."""
    item = getattr(kind, "value_type", pa.string())
    return pa.types.is_integer(item) or pa.types.is_floating(item)


def _are_vectors(lists: pa.Array | pa.ChunkedArray) -> bool:
    """Whole numbers in lists of several lengths are tags, which are read as words."""
    items = pc.list_flatten(lists).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    alike = len(pc.list_value_length(lists).drop_null().unique()) == 1
    return len(items) > 0 and (alike or bool((np.nan_to_num(items) % 1).any()))


def _split(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    text = pc.replace_substring_regex(pc.utf8_trim(text, "[], \t\n"), "(?i)none|null", "nan")
    return pc.ascii_split_whitespace(pc.replace_substring(text, ",", " "))


def _read_lists(table: Table, column: int, remedy: str) -> np.ndarray:
    cells = table.columns[column]
    lists = cells.typed
    if not _holds_lists(lists.type):
        text = without_markers(cells.text)
        others = pc.invert(pc.match_substring_regex(text, _LIST))
        table.refuse(others, column, f"is not a list of numbers; {remedy}")
        lists = _split(text)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = np.bincount(lengths[lengths > 0], minlength=2)[1:].argmax() + 1  # the commonest
    wrong = (lengths > 0) & (lengths != width)
    table.refuse(wrong, column, f"is not a list of {width:,} numbers; {remedy}")
    values = np.full((len(table), width), np.nan)
    items = pc.list_flatten(lists).cast(pa.float64(), safe=False)
    values[lengths > 0] = items.to_numpy().reshape(-1, width)
    return values
