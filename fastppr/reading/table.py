"""Every input becomes a `Table`, keyed by id, or a `Matrix`, keyed by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The column names that docs/files.md lists, in lower case and without punctuation.
NAMES = {
    "source": "(source|src|from|sender|start)(node)?(id|name)?|u",
    "target": "(target|dst|destination|to|receiver|recipient|end)(node)?(id|name)?|v",
    "weight": "(edge)?weights?",
    "strength": "w|value|count|score|strength|similarity",
    "id": "(node|vertex)(id|name)?|id",
    "label": "(node)?(label|class|target|category|community|group)(id|name)?",
    "index": r"|index|unnamed0\d?|level0",  # what pandas and R call a table's row names
}
# What other programs write for a missing value. The further ones can be names or classes.
MISSING = {"?", "n/a", "#n/a", "<na>", "\\n", "nan", "null", "unknown", "unlabeled", "unlabelled"}
EMPTY = MISSING | {"", "na", "none", "-"}
MANY = 10  # what fewer values have in common may be chance


@lru_cache(1 << 16)  # a wide table asks about the same few values many times
def means(name: str, kind: str) -> bool:
    return re.fullmatch(NAMES[kind], re.sub(r"[\s_.:-]", "", name.casefold())) is not None


def listing(items: Sequence[str] | pa.Array, limit: int = 5) -> str:
    shown = [repr(s if len(s) <= 50 else s[:47] + "...") for s in map(str, items[:limit])]
    return ", ".join([*shown, "..."] if len(items) > limit else shown)


def first_true(mask: pa.Array | pa.ChunkedArray | np.ndarray) -> int | None:
    if isinstance(mask, np.ndarray):
        return int(mask.argmax()) if mask.any() else None
    at = pc.index(mask, True).as_py()
    return None if at < 0 else at


def counts_up(values: list[str]) -> bool:
    """Whether these merely count up, from 0 or from 1."""
    return any(values == [str(start + at) for at in range(len(values))] for start in (0, 1))


def to_column(values: Any) -> pa.ChunkedArray:
    """A sequence as an Arrow column; None and NaN are missing, and mixed types become text."""
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        column = None
    if column is None or "extension<pandas" in str(column.type):  # its periods and intervals
        from pandas import isna

        column = pa.array([None if isna(value) is True else str(value) for value in values])
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


@dataclass(frozen=True)
class Table:
    origin: str  # a path, or a name for data in memory
    header: list[str] | None
    columns: list[pa.ChunkedArray]
    lines: np.ndarray | None = None  # of each row, in a text file or a sheet
    separator: str = ""  # in a text file
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @cached_property
    def names(self) -> list[str]:
        return self.header or [str(at + 1) for at in range(len(self.columns))]

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.origin}, {place}"

    def fault(self, row: int, column: int, cause: str) -> ValueError:
        value = listing([self.text(column)[row].as_py()])
        return ValueError(f"{self.where(row)}: {value} in column {self.names[column]!r} {cause}")

    def refuse(self, wrong: Any, column: int, cause: str) -> None:
        """Stop at the first row that the mask `wrong` marks."""
        if (row := first_true(wrong)) is not None:
            raise self.fault(row, column, cause)

    def unclear(self, what: str, flag: str) -> ValueError:
        columns = listing(self.names, 8) if self.header else f"its {len(self.columns)} columns"
        return ValueError(f"{self.origin}: cannot tell {what} among {columns}; pass {flag}")

    def keep(self, rows: np.ndarray | slice) -> "Table":
        """The rows that a mask or a slice selects."""
        columns = [c[rows] if isinstance(rows, slice) else c.filter(rows) for c in self.columns]
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=columns, lines=lines)

    def named(self, kind: str) -> list[int]:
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
        raise ValueError(f"{self.origin} has no column {wanted!r}; it has {listing(names, 8)}")

    def describe(self, roles: dict[str, int], used: Sequence[int] = ()) -> list[str]:
        """How the table was read, for the user to check."""
        names, taken = self.names, {*roles.values(), *used}
        parts = [f"{len(self):,} rows" + ("" if self.header else ", no header")]
        parts += [f"{role} in column {names[at]!r}" for role, at in roles.items()]
        if rest := [name for at, name in enumerate(names) if at not in taken]:
            parts.append(f"ignored {listing(rest)}")
        return [*self.notes, f"{self.origin}: " + "; ".join(parts)]

    def text(self, column: int) -> pa.ChunkedArray:
        """The column as strings, empty where a value is missing."""
        values = self.columns[column]
        try:
            if pa.types.is_floating(values.type):  # one missing value turns integers into these
                values = pc.if_else(pc.is_nan(values), None, values)
                wide = values.cast(pa.float64())
                whole = pc.and_(pc.equal(wide, pc.floor(wide)), pc.less(pc.abs(wide), 2.0**53))
                values = wide.cast(pa.int64()) if pc.all(whole).as_py() else values
            elif pa.types.is_nested(values.type):
                values = to_column([v if v is None else str(v) for v in values.to_pylist()])
            return values.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            name = self.names[column]
            raise ValueError(f"{self.origin}: column {name!r} holds {values.type}") from None

    def sample(self, column: int) -> list[str]:
        """The first values of a column that are not missing."""
        top = Table(self.origin, [self.names[column]], [self.columns[column][:100]])
        return [text for text in top.text(0).to_pylist() if text.casefold() not in EMPTY]


@dataclass(frozen=True)
class Matrix:
    """Row i belongs to the node `ids[i]` or, without ids, to the node first_id + i."""

    origin: str
    values: Any  # a NumPy array or a SciPy sparse matrix
    first_id: int = 0
    ids: Any = None
    column_names: np.ndarray | None = None
