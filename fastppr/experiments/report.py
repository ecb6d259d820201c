"""Summaries of repeated runs, and the files of a report."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import fastppr
from fastppr._files import write_text
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.training import Estimate, mean_interval, paired_t_test

FORMAT_VERSION = 1
SCORES = ("accuracy", "f1", "auc")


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


def _estimates(results: Sequence[Record]) -> dict[str, Record]:
    """An `estimate` of each score that all the runs have."""
    return {
        score: estimate([result[score] for result in results])
        for score in SCORES
        if results and all(result.get(score) is not None for result in results)
    }


def row(dataset: str, model: str, results: list[Record]) -> Record:
    """The runs of one model on one dataset, as `fastppr benchmark` reports them."""
    heading = {"dataset": dataset, "model": model, "runs": len(results)}
    return heading | _estimates(results) | {"published_percent": None, "results": results}


def summary(results: list[Record], seed: int, scores: Sequence[str] = SCORES) -> Record:
    """The runs as `fastppr train --json` reports them. What they cannot show is None."""
    report: Record = {"format_version": FORMAT_VERSION, "seed": seed, "runs": len(results) or 1}
    estimates = _estimates(results)
    for score in scores:
        report[score] = report[f"{score}_interval"] = None
        if found := estimates.get(score):
            report[score] = found["mean"]
            if len(results) > 1:
                report[f"{score}_interval"] = [max(found["low"], 0.0), min(found["high"], 1.0)]
    return report | {"results": results}


def add_p_values(rows: list[Record]) -> None:
    """Test each row's accuracy against each other one's, over the run numbers that both have."""
    accuracies = {row["model"]: [run["accuracy"] for run in row["results"]] for row in rows}
    for row in rows:
        ours = accuracies[row["model"]]
        row["p_values"] = {
            model: paired_t_test(ours[: len(theirs)], theirs[: len(ours)])
            for model, theirs in accuracies.items()
            if model != row["model"]
        }
