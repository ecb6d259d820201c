"""A table from any source, whose errors name the file and the line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.names import NUMBER, means

PATTERN_ROWS = 10  # what fewer values have in common may be chance


def sample(column: pa.ChunkedArray) -> list[str]:
    """The first values of a column of text that are not empty."""
    return list(filter(None, column[:100].to_pylist()))


def listing(items: list[str], limit: int = 8) -> str:
    return ", ".join(map(repr, items[:limit])) + (", ..." if len(items) > limit else "")


def first_true(mask: pa.Array | pa.ChunkedArray) -> int | None:
    at = pc.index(mask, True).as_py()
    return None if at < 0 else at


@dataclass(frozen=True)
class Table:
    origin: str  # a path, or a name for data in memory
    header: list[str] | None
    columns: list[pa.ChunkedArray]
    lines: np.ndarray | None = None  # of each row, in a text file
    notes: list[str] = field(default_factory=list)
    may_be_cut: bool = False  # the text does not end with a line break
    multiline: bool = False  # some quoted value holds one

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def names(self) -> list[str]:
        return self.header or [str(at + 1) for at in range(len(self.columns))]

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.origin}, {place}"

    def keep(self, rows: np.ndarray | slice) -> "Table":
        """The rows of a text file that a mask or a slice selects."""
        assert self.lines is not None
        columns = [c[rows] if isinstance(rows, slice) else c.filter(rows) for c in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows])

    def named(self, kind: str) -> list[int]:
        """The columns whose names say that they hold `kind`."""
        return [at for at, name in enumerate(self.header or []) if means(name, kind)]

    def find(self, column: str | int) -> int:
        """The column that the user chose: by name, by name in another case, or by number."""
        wanted, names = str(column), self.names
        for same in (str, str.casefold):
            found = [at for at, name in enumerate(names) if same(name) == same(wanted)]
            if len(found) > 1:
                raise ValueError(f"{self.origin} has {len(found)} columns named {wanted!r}")
            if found:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
        raise ValueError(f"{self.origin} has no column {wanted!r}; it has {listing(names)}")

    def unclear(self, what: str, flag: str) -> ValueError:
        columns = listing(self.names) if self.header else f"its {len(self.columns)} columns"
        return ValueError(f"{self.origin}: cannot tell {what} among {columns}; pass {flag}")

    def cut_short(self, last: str, whole: str) -> ValueError:
        return ValueError(
            f"{self.where(len(self) - 1)}: the file ends at {last!r}, which may be {whole} "
            "cut short; if the file is whole, end it with a line break"
        )

    def check_last_value(self, columns: Sequence[int]) -> None:
        """Without a final line break, a last value that is shorter than all others was cut."""
        if not self.may_be_cut or len(self.columns) - 1 not in columns or len(self) <= PATTERN_ROWS:
            return
        values = self.text(len(self.columns) - 1)
        last, earlier = values[-1].as_py(), values[:-1]
        decimals = all(re.fullmatch(r"[+-]?\d+[.,]\d+", value) for value in sample(earlier))
        tails = pc.replace_substring_regex(values, r"^[+-]?\d*", "") if decimals else values
        lengths = np.asarray(pc.binary_length(tails))
        missing = lengths[:-1].min() - lengths[-1]
        if not last or missing <= 0 or pc.index(self.text(0), last).as_py() >= 0:
            return
        # Where lengths vary, one decimal less may be a final zero, and a short id just short.
        begun = missing > 1 if decimals else pc.any(pc.starts_with(earlier, last)).as_py()
        if begun or not np.ptp(lengths[:-1]):
            raise self.cut_short(last, f"a value like {earlier[-1].as_py()!r}")

    def describe(self, roles: dict[str, int], used: Sequence[int] = ()) -> str:
        """How the table was read, for the user to check."""
        names = self.names
        parts = [f"{len(self):,} rows" + ("" if self.header else ", no header")]
        parts += [f"{role} in column {names[at]!r}" for role, at in roles.items()]
        taken = {*roles.values(), *used}
        if rest := [name for at, name in enumerate(names) if at not in taken]:
            parts.append(f"ignored {listing(rest, 5)}")
        return f"{self.origin}: " + "; ".join(parts)

    def text(self, column: int) -> pa.ChunkedArray:
        """The column as strings, empty where a value is missing."""
        values = self.columns[column]
        if pa.types.is_floating(values.type):  # one missing value turns integers into these
            values = pc.if_else(pc.is_nan(values), None, values)
            if pc.all(pc.equal(values, pc.floor(values))).as_py():
                values = values.cast(pa.int64())
        try:
            return values.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise ValueError(
                f"{self.origin}: column {self.names[column]!r} holds {values.type}, not text"
            ) from None

    def ids(self, column: int) -> pa.ChunkedArray:
        ids = self.text(column)
        if (row := first_true(pc.equal(ids, ""))) is not None:
            raise ValueError(f"{self.where(row)}: no node id in column {self.names[column]!r}")
        self.check_single_lines(ids)
        return ids

    def check_single_lines(self, values: pa.ChunkedArray) -> None:
        """Two stray quotes make one value of all the rows between them."""
        row = first_true(pc.match_substring(values, "\n")) if self.multiline else None
        if row is not None:
            raise ValueError(
                f"{self.where(row)}: a value holds a line break; is a quote left open?"
            )

    def numbers(self, columns: list[int], hint: str) -> np.ndarray:
        """These columns as finite float32 [rows, columns]."""
        parsed = {at: _to_float(self.columns[at]) for at in columns}
        odd = [at for at in columns if parsed[at] is None]
        # 0,5 and 1,25 show that the comma is a decimal one; 1,250 does not.
        evidence = r"^[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+[eE][+-]?\d+)$"
        comma = any(pc.any(pc.match_substring_regex(self.text(at), evidence)).as_py() for at in odd)
        for at in columns if comma else odd:
            parsed[at] = self._parse_numbers(at, comma, hint)
        matrix = np.empty((len(columns), len(self)), np.float32)
        with np.errstate(over="ignore"):
            for values, at in zip(matrix, columns, strict=True):
                values[:] = parsed[at]
        if not np.isfinite(matrix).all():
            row, at = np.argwhere(~np.isfinite(matrix.T))[0]
            raise self._not_a_number(row, columns[at], "")
        return matrix.T

    def _parse_numbers(self, column: int, comma: bool, hint: str) -> np.ndarray | None:
        text = pc.ascii_lower(self.text(column))
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(text, word), digit, text)
        pattern = NUMBER.replace(r"\.", ",") if comma else NUMBER
        valid = pc.match_substring_regex(text, f"^{pattern}$")
        if (row := first_true(pc.invert(valid))) is not None:
            if pc.match_substring_regex(text[row], r"^[+-]?\d[\d,. ']*$").as_py():
                hint = "; write numbers with one decimal mark and no thousands separator"
            elif pc.any(valid).as_py():
                hint = ""  # the column is the right one
            raise self._not_a_number(row, column, hint)
        return _to_float(pc.replace_substring(text, ",", "."))

    def _not_a_number(self, row: int, column: int, hint: str) -> ValueError:
        value = self.columns[column][row].as_py()
        fault = "has no value" if value in (None, "") else f"holds {value!r}, not a finite number"
        return ValueError(f"{self.where(row)}: column {self.names[column]!r} {fault}{hint}")


def _to_float(values: pa.ChunkedArray) -> np.ndarray | None:
    try:
        return np.asarray(values.cast(pa.float64(), safe=False))
    except pa.ArrowException:
        return None
