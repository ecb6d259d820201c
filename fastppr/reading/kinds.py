"""The kind of a column of features, and its cells as numbers or as words."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.numbers import TRUTH, is_number, read_numbers
from fastppr.reading.table import EMPTY, Table

MAX_CATEGORIES = 1_000  # each becomes a feature
REMEDY = "correct it, or pass --category-columns or --ignore-columns"
_MONTH = r"(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?P<day>\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})(?P<time>[ T]\d.*)?"
)
_DAYS = [
    *(mark.join(order.split()) for mark in "/-." for order in ("%d %m %Y", "%m %d %Y", "%Y %m %d")),
    *("%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y"),
]
_CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_LIST = re.compile(r"\[[-+.,\deE\s]+\]|[-+.\deE]+(, ?[-+.\deE]+){2,}")


def kind_of(table: Table, column: int) -> str:
    """Numbers, booleans, dates, lists, categories or text, by what most of the values are."""
    if pa.types.is_dictionary(table.columns[column].type):
        return "categories"
    try:
        table.columns[column].cast(pa.float64(), safe=False)
        return "booleans" if pa.types.is_boolean(table.columns[column].type) else "numbers"
    except pa.ArrowException:
        filled = table.text(column).filter(pc.not_equal(table.text(column), ""))
    distinct = filled.unique().sort()  # so that the rows' order changes nothing
    sample = distinct[:: 1 + len(distinct) // 1000].to_pylist()
    values = [value for value in sample if value.casefold() not in EMPTY]
    if values and all(value.casefold() in TRUTH for value in values):
        return "booleans"
    for kind, fits in (("numbers", is_number), ("dates", _DATE.fullmatch)):
        if 4 * sum(bool(fits(value)) for value in values) >= 3 * len(values):
            return kind
    if all(map(_LIST.fullmatch, values)) and len({len(_items(value)) for value in values}) == 1:
        return "lists"
    count = len(pc.utf8_lower(distinct).unique())
    return "categories" if count <= min(MAX_CATEGORIES, len(filled) / 2 + 1) else "text"


def read_cells(table: Table, column: int, kind: str, decimal: str | None) -> np.ndarray:
    """Strings [rows, 1] for categories and text; otherwise float32 [rows, k], NaN where empty."""
    if kind in ("numbers", "booleans"):
        return read_numbers(table, column, decimal, REMEDY)[:, None]
    text = table.text(column)
    if kind in ("categories", "text"):
        plain = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
        return pc.replace_substring_regex(plain, r"^(\d+)\.0$", r"\1").to_numpy()[:, None]
    cells = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(EMPTY)), "", text).to_pylist()
    read = _read_dates if kind == "dates" else _read_lists
    return read(table, column, cells).astype(np.float32)


def _items(cell: str) -> list[str]:
    return cell.strip("[]").replace(",", " ").split()


def _read_lists(table: Table, column: int, cells: list[str]) -> np.ndarray:
    values = np.full((len(cells), len(_items(max(cells, key=bool))) or 1), np.nan)
    for row in np.flatnonzero(list(map(bool, cells))).tolist():
        try:
            values[row] = np.array(_items(cells[row]), float).reshape(values.shape[1])
        except ValueError:
            cause = f"is not a list of {values.shape[1]:,} numbers; {REMEDY}"
            raise table.fault(row, column, cause) from None
    return values


def _read_dates(table: Table, column: int, cells: list[str]) -> np.ndarray:
    """Days since 1970, by the one format that fits every value."""
    import pandas as pd  # it takes half a second to load

    text, first = pd.Series(cells), _DATE.fullmatch(next(filter(_DATE.fullmatch, cells), ""))
    clocks = _CLOCKS if first and first["time"] else [""]
    day = first["day"] if first else ""
    days = [f for f in _DAYS if not pd.isna(pd.to_datetime(day, format=f, errors="coerce"))]
    formats = ["ISO8601", *(day + clock for day in days for clock in clocks)]
    readings = [pd.to_datetime(text, format=f, utc=True, errors="coerce") for f in formats]
    misfits = [(dates.isna() & (text != "")).to_numpy() for dates in readings]
    fitting = [dates for dates, wrong in zip(readings, misfits, strict=True) if not wrong.any()]
    if not fitting:
        row = max(int(wrong.argmax()) for wrong in misfits)
        raise table.fault(row, column, f"is not a date like the others; {REMEDY}")
    unsure = np.any([(dates != fitting[0]) & (text != "") for dates in fitting], 0)
    table.refuse(unsure, column, "may have the day or the month first; write dates as 2024-01-31")
    elapsed = (fitting[0] - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return elapsed.to_numpy()[:, None]
