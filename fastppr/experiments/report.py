"""Markdown tables and the files of a report."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import fastppr
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.files import write_text
from fastppr.training import Estimate

FORMAT_VERSION = 1


def write(runner: Runner, name: str, content: Record, markdown: str) -> None:
    """`name`.json and `name`.md in the runner's folder."""
    header = {
        "format_version": FORMAT_VERSION,
        "experiment": name,
        "device": runner.device,
        "seed": runner.seed,
        "build": fastppr.build_info(),
    }
    runner.folder.mkdir(parents=True, exist_ok=True)
    write_text(runner.folder / f"{name}.json", json.dumps(header | content, indent=1) + "\n")
    write_text(runner.folder / f"{name}.md", markdown)


def grouped(rows: Iterable[Record], field: str) -> dict[Any, list[Record]]:
    """The rows by their value of `field`, in order of first appearance."""
    groups: dict[Any, list[Record]] = {}
    for row in rows:
        groups.setdefault(row[field], []).append(row)
    return groups


def percent(estimate: Record) -> str:
    """A mean from 0 to 1 with its interval, as "85.09 ± 0.25". A single run has no interval."""
    value = Estimate(*(100 * estimate[field] for field in Estimate._fields))
    return f"{value.mean:.2f} ± {value.margin:.2f}" if value.margin else f"{value.mean:.2f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose columns also line up as plain text. Cells are text, never markup."""
    cells = [[_escaped(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup, and stays readable."""
    return re.sub(r"[\\|<>\[\]*`&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
