"""Labels that are not one class for each node: numbers, and lists of labels."""

import ast
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading.cells import Cells
from fastppr.reading.headings import INDEX, LABEL
from fastppr.reading.keywords import Options
from fastppr.reading.numbers import is_number, read_numbers
from fastppr.reading.table import MANY, Table, listing

LARGEST = 1e100  # The squares of larger numbers could overflow.
YES, NO = ("1", "1.0", "true"), ("0", "0.0", "false")


def numbers(table: Table, column: int, options: Options) -> np.ndarray:
    """float64 [rows], with NaN where the value is not known."""
    markers = pa.array([str(marker) for marker in options.unlabelled or ()], pa.string())
    rows = np.flatnonzero(pc.invert(pc.is_in(table.columns[column].text, markers)))
    remedy = f"correct it, or name it in {argument('unlabelled')}"
    found = np.full(len(table), np.nan)
    found[rows] = read_numbers(table.keep(rows), column, options.decimal, remedy)
    table.refuse(np.abs(found) > LARGEST, column, f"is too large; {remedy}")
    return found


def flag_columns(table: Table, split: int | None) -> list[int]:
    """The columns of 0 and 1, if a table with a header has several and no others but the ids."""
    if not table.header:
        return []
    free = [at for at in range(len(table.columns)) if at != split and at not in table.named(INDEX)]
    allowed = pa.array([*YES, *NO, ""])
    texts = {at: pc.utf8_lower(table.columns[at].text) for at in free}
    flags = [at for at, text in texts.items() if pc.all(pc.is_in(text, allowed)).as_py()]
    return flags if len(flags) > max(1, len(free) - 2) and not table.named(LABEL) else []


def one_label_a_row(table: Table, column: int) -> Table:
    """A row whose cell lists labels is repeated for each. An empty list leaves an empty cell."""
    cells = table.columns[column]
    mark = _separator(cells.text.unique().to_pylist()) or "|"
    lists = [_listed(cell, mark) or [None] for cell in cells.objects]
    longer = table.keep(np.repeat(np.arange(len(lists)), [len(items) for items in lists]))
    if any(items[0] is not cell for items, cell in zip(lists, cells.objects, strict=True)):
        longer.columns[column] = Cells.of([item for items in lists for item in items])
    return longer


def _listed(cell: Any, mark: str) -> list[Any]:
    if isinstance(cell, str) and cell.startswith("["):  # as pandas writes a list
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            cell = ast.literal_eval(cell)
    if isinstance(cell, str):
        return [part.strip() for part in cell.split(mark)] if mark in cell else [cell]
    return list(cell) if isinstance(cell, list | tuple | set | frozenset | np.ndarray) else [cell]


def _separator(labels: list[str]) -> str | None:
    """The mark that joins labels. One that names may hold must join parts that mostly recur."""
    if any("|" in label for label in labels):
        return "|"
    for mark in ";,":
        if joined := [_listed(label, mark) for label in labels if mark in label]:
            seen = Counter(str(part) for label in labels for part in _listed(label, mark))
            if 2 * sum(all(seen[str(part)] > 1 for part in parts) for parts in joined) > len(
                joined
            ):
                return mark
    return None


def check_classes(subject: str, classes: list[str], sizes: np.ndarray, choice: str) -> None:
    """Refuse what another task was meant for. `choice` says how to choose another column."""
    numeric = [label for label in classes[:1000] if is_number(label)]
    fractions = sum(re.search(r"[.,]\d*[1-9]", label) is not None for label in numeric)
    whole = [float(label) for label in classes if label.isdecimal()]
    numbered = (
        bool(whole)
        and min(whole) <= 1
        and max(whole) < 1.5 * len(classes)
        and len(whole) + 1 >= len(classes)
    )
    alone = np.count_nonzero(sizes == 1)
    unique = alone >= MANY and 2 * alone > sizes.sum()
    if 2 * len(numeric) > len(classes[:1000]):
        suspect = unique or fractions >= MANY or (len(numeric) >= 2 * MANY and not numbered)
        kind, remedy = "measurements", f"{argument('task', 'regression')}, or "
    elif _separator(classes):
        suspect, kind, remedy = True, "lists", f"{argument('task', 'multilabel')}, or "
    else:
        suspect, kind, remedy = unique, "names", ""
    if suspect:
        raise ValueError(
            f"{subject} look like {kind}, not classes: {len(classes):,} different values, such as "
            f"{listing(classes, 3)}; pass {remedy}{argument('task', 'classification')} if they are "
            f"classes, or choose another column with {choice}"
        )
