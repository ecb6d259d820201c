"""Numbers as people write them: with either decimal mark, grouped digits, or a unit's sign."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.table import EMPTY, Table, first_true

_POINT = r"[+-]?((\d+|[1-9]\d{0,2}([, '’]\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_WRITTEN = {"point": _POINT, "comma": _POINT.replace("[,", "[.").replace(r"\.", ",")}
_UNIT = r"^([+-]?)[$€£¥] ?| ?[$€£¥%]$"
_NUMBER = re.compile("|".join(_WRITTEN.values()))
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def is_number(text: str) -> bool:
    plain = re.sub(r"\s", " ", text.replace("−", "-"))
    return _NUMBER.fullmatch(re.sub(_UNIT, "", plain)) is not None


def read_numbers(table: Table, column: int, decimal: str | None, remedy: str) -> np.ndarray:
    """The column as float32 [rows], with NaN where a cell is empty."""
    try:
        values = table.columns[column].cast(pa.float64(), safe=False)
        if table.separator and (decimal == "comma" or (not decimal and _in_doubt(table, column))):
            values = _parse(table, column, decimal, remedy)
    except pa.ArrowException:
        values = _parse(table, column, decimal, remedy)
    with np.errstate(over="ignore"):
        numbers = values.to_numpy().astype(np.float32)
    table.refuse(np.isinf(numbers), column, "is not a finite number")
    return numbers


def _in_doubt(table: Table, column: int) -> bool:
    """1.200 may be 1200 beside 950 or between semicolons, unless a value like 0.5 rules it out."""
    for text in (table.columns[column][:1000], table.columns[column]):
        pointed = pc.match_substring(text, ".")
        grouped = pc.match_substring_regex(text.filter(pointed), r"^\D*[1-9]\d{0,2}\.\d{3}\D*$")
        if not pc.all(grouped, min_count=0).as_py():
            return False
    whole = pc.and_not(pc.match_substring_regex(text, r"\d"), pointed) if len(grouped) else pointed
    return len(grouped) > 0 and (table.separator == ";" or pc.any(whole).as_py())


def _parse(table: Table, column: int, decimal: str | None, remedy: str) -> pa.ChunkedArray:
    text = pc.utf8_lower(pc.utf8_normalize(table.text(column), "NFKC"))
    text = pc.if_else(pc.is_in(text, pa.array(EMPTY)), None, pc.replace_substring(text, "−", "-"))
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
        unsure = "[.,]" if table.separator and _in_doubt(table, column) else ","
        cause = "has a decimal mark or a thousands separator; pass --decimal point or comma"
        table.refuse(pc.match_substring_regex(text, unsure), column, cause)
    text = pc.replace_substring_regex(text, "[, '’]" if marks[0] == "point" else "[. '’]", "")
    values = pc.replace_substring(text, ",", ".").cast(pa.float64())
    return pc.if_else(percent, pc.divide(values, 100), values)
