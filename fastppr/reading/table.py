"""A table from any source: its columns, and where each row came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.cells import Cells
from fastppr.reading.headings import means

MANY = 10  # what fewer values have in common may be chance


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


@dataclass(frozen=True)
class Table:
    origin: str  # a path, or a name for data in memory
    header: list[str] | None
    columns: list[Cells]
    lines: np.ndarray | None = None  # of each row, in a text file or a sheet
    separator: str = ""  # in a text file
    notes: Sequence[str] = ()
    lone_nodes: Sequence[str] = ()  # those that a file of edges lists without an edge
    bipartite: bool = False  # the file says that it is

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @cached_property
    def names(self) -> list[str]:
        return self.header or [str(at + 1) for at in range(len(self.columns))]

    def row(self, at: int) -> list[str]:
        return [cells[at : at + 1].text[0].as_py() for cells in self.columns]

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.origin}, {place}"

    def fault(self, row: int, column: int, cause: str) -> ValueError:
        value = listing(self.columns[column][row : row + 1].text)
        return ValueError(f"{self.where(row)}: {value} in column {self.names[column]!r} {cause}")

    def refuse(self, wrong: Any, column: int, cause: str) -> None:
        """Stop at the first row that the mask `wrong` marks."""
        if (row := first_true(wrong)) is not None:
            raise self.fault(row, column, cause)

    def unclear(self, what: str, remedy: str) -> ValueError:
        columns = listing(self.names, 8) if self.header else f"its {len(self.columns)} columns"
        return ValueError(f"{self.origin}: cannot tell {what} among {columns}; pass {remedy}")

    def keep(self, rows: np.ndarray | slice) -> "Table":
        """The rows of a slice, or at some positions."""
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=[cells[rows] for cells in self.columns], lines=lines)

    def named(self, pattern: str) -> list[int]:
        return [at for at, name in enumerate(self.header or []) if means(name, pattern)]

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
