"""Numbers as people write them: with either decimal mark, grouped digits, or a unit's sign."""

import re
from contextlib import suppress
from dataclasses import replace
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading.cells import EMPTY, Cells
from fastppr.reading.table import Table, first_true

_POINT = r"[+-]?((\d+|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_WRITTEN = {"point": _POINT, "comma": _POINT.replace("[,", "[.").replace(r"\.", ",")}
_UNIT = r"^([+-]?)[$€£¥] ?| ?[$€£¥%]$"
_NUMBER = re.compile("|".join(_WRITTEN.values()))
PLAIN_NUMBER = r"(?:[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:[+-]?inf|nan))"  # as programs do
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def is_number(text: str) -> bool:
    plain = re.sub(r"\s", " ", text.replace("−", "-"))
    return _NUMBER.fullmatch(re.sub(_UNIT, "", plain)) is not None


def without_markers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """In lower case, and null where a cell is empty or says so."""
    lower = pc.utf8_lower(text)  # a new array, too: older Arrows' if_else garbles a slice of text
    return pc.if_else(pc.is_in(lower, pa.array(EMPTY)), None, lower)


def read_numbers(table: Table, column: int, decimal: str | None, remedy: str) -> np.ndarray:
    """float64 [rows], with NaN where a cell is empty. A cell that is a number is never parsed."""
    cells = table.columns[column]
    with suppress(pa.ArrowException):
        values = cells.typed.cast(pa.float64(), safe=False)
        point = decimal == "point" or (decimal is None and not _in_doubt(table, column))
        if point or not cells.is_text:
            return values.to_numpy()
    if not isinstance(cells.given, np.ndarray):
        return _parse(table, column, decimal, remedy)
    numeric = np.array([isinstance(cell, Real) for cell in cells.given], bool)
    columns = list(table.columns)
    columns[column] = Cells(np.where(numeric, "", cells.text.to_numpy()))
    parsed = _parse(replace(table, columns=columns), column, decimal, remedy)
    return np.where(numeric, cells.given, parsed).astype(np.float64)


def _in_doubt(table: Table, column: int) -> bool:
    """In a text file, 1.200 may be 1200 beside 950 or between semicolons, but not beside 0.5."""
    if not table.separator:
        return False
    cells = table.columns[column]
    for text in (cells.text[:1000], cells.text):  # the first rows nearly always settle it
        pointed = pc.match_substring(text, ".")
        grouped = pc.match_substring_regex(text.filter(pointed), r"^\D*[1-9]\d{0,2}\.\d{3}\D*$")
        if not pc.all(grouped, min_count=0).as_py():
            return False
    if not len(grouped):
        return False
    whole = pc.and_not(pc.match_substring_regex(text, r"\d"), pointed)
    return table.separator == ";" or pc.any(whole).as_py()


def _parse(table: Table, column: int, decimal: str | None, remedy: str) -> np.ndarray:
    text = without_markers(pc.utf8_normalize(table.columns[column].text, "NFKC"))
    text = pc.replace_substring(text, "−", "-")
    text = pc.coalesce(pc.take(list(TRUTH.values()), pc.index_in(text, pa.array(TRUTH))), text)
    percent, text = pc.ends_with(text, "%"), pc.replace_substring_regex(text, _UNIT, r"\1")
    misfits = {
        mark: first_true(pc.invert(pc.match_substring_regex(text, f"^{_WRITTEN[mark]}$")))
        for mark in ([decimal] if decimal else _WRITTEN)
    }
    marks = [mark for mark, row in misfits.items() if row is None]
    if not marks:
        row = max(row or 0 for row in misfits.values())
        raise table.fault(row, column, f"is not a number like the others; {remedy}")
    if len(marks) == 2:
        unsure = pc.match_substring_regex(text, "[.,]" if _in_doubt(table, column) else ",")
        choice = " or ".join(argument("decimal", mark) for mark in marks)
        table.refuse(unsure, column, f"has a decimal mark or a thousands separator; pass {choice}")
    text = pc.replace_substring_regex(text, "[, '’]" if marks[0] == "point" else "[. '’]", "")
    values = pc.replace_substring(text, ",", ".").cast(pa.float64())
    return pc.if_else(percent, pc.divide(values, 100), values).to_numpy()
