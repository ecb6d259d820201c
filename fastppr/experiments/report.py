"""The estimates in a report, and its files."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import fastppr
from fastppr._files import write_text
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.training import Estimate, mean_interval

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


def estimate(values: Sequence[float]) -> Record:
    """`mean`, `low` and `high` for JSON. A single run has no interval, so its ends are None."""
    found = mean_interval(values)._asdict()
    return found if len(values) > 1 else found | {"low": None, "high": None}


def percent(found: Record) -> str:
    """An `estimate` from 0 to 1 as "85.09 ± 0.25"."""
    if found["low"] is None:
        return f"{100 * found['mean']:.2f}"
    value = Estimate(*(100 * found[field] for field in Estimate._fields))
    return f"{value.mean:.2f} ± {value.margin:.2f}"
