"""Markdown tables, for the reports and the speed benchmarks."""

import re
from collections.abc import Mapping, Sequence


def table(corner: str, lines: Mapping[str, Mapping[str, str]]) -> str:
    """A table that also lines up as plain text. `lines` gives each line's cells by heading.

    A column that has no text is left out.
    """
    every = dict.fromkeys(heading for line in lines.values() for heading in line)
    headings = [heading for heading in every if any(line.get(heading) for line in lines.values())]
    cells = [[corner, *headings]]
    cells += [[name, *(line.get(h, "") for h in headings)] for name, line in lines.items()]
    widths = [max(3, *(len(_escaped(c)) for c in column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n" + "".join(table_row(row, widths) + "\n" for row in cells)


def table_row(cells: Sequence[str], widths: Sequence[int] | None = None) -> str:
    """One line of a table, padded to `widths` if given. Cells are text, never markup."""
    texts = [_escaped(cell) for cell in cells]
    if widths is not None:
        texts = [texts[0].ljust(widths[0]), *map(str.rjust, texts[1:], widths[1:])]
    return f"| {' | '.join(texts)} |"


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup, and stays readable."""
    return re.sub(r"[\\|<>\[\]*`&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
