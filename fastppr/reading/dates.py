"""Dates as days since 1970."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from fastppr.reading.cells import EMPTY
from fastppr.reading.table import Table

_MONTH = r"(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?P<day>\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})(?P<time>[ T]\d.*)?"
)
# pandas' own guess at a format knows neither years of two digits nor 12:00 AM.
_DAYS = [
    *(mark.join(order.split()) for mark in "/-." for order in ("%d %m %Y", "%m %d %Y", "%Y %m %d")),
    *("%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y"),
]
_CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


def is_date_type(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def read_days(table: Table, column: int, remedy: str) -> np.ndarray:
    """float64 [rows], with NaN where a cell is empty."""
    typed = table.columns[column].typed
    if is_date_type(typed.type):
        dates = typed.cast(pa.timestamp("us", "UTC"), safe=False).to_pandas()
    else:
        dates = _parse(table, column, remedy)
    return ((dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy()


def _parse(table: Table, column: int, remedy: str) -> pd.Series:
    """By the one format that fits every value."""
    text = table.columns[column].text.to_pandas()
    filled, formats = ~text.str.lower().isin(EMPTY), ["ISO8601"]
    if first := next(filter(None, map(DATE.fullmatch, text)), None):
        days = [f for f in _DAYS if pd.notna(pd.to_datetime(first["day"], "coerce", format=f))]
        formats += [day + clock for day in days for clock in (_CLOCKS if first["time"] else [""])]
    readings = [pd.to_datetime(text, "coerce", format=f, utc=True) for f in formats]
    misfits = [(dates.isna() & filled).to_numpy() for dates in readings]
    fitting = [dates for dates, wrong in zip(readings, misfits, strict=True) if not wrong.any()]
    if not fitting:
        row = max(int(wrong.argmax()) for wrong in misfits)
        raise table.fault(row, column, f"is not a date like the others; {remedy}")
    unsure = np.any([(dates != fitting[0]) & filled for dates in fitting], 0)
    table.refuse(unsure, column, "may have the day or the month first; write dates as 2024-01-31")
    return fitting[0]
