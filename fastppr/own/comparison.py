"""Several models on a user's graph, each on the same splits: `fastppr benchmark --edges`."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from fastppr import __version__
from fastppr.experiments import plots, report
from fastppr.experiments.benchmark import add_p_values, optional
from fastppr.experiments.markdown import table
from fastppr.experiments.runner import Runner, digest
from fastppr.experiments.store import Record, Store
from fastppr.own.choice import Choice, choose_each
from fastppr.own.job import fit
from fastppr.own.outputs import check_output
from fastppr.reading import OwnGraph


def run(
    graph: OwnGraph,
    runner: Runner,
    runs: Mapping[str, int],
    *,
    timing: bool = True,
    time_limit: float | None = None,
    **overrides: Any,
) -> str:
    """Train each model as often as `runs` says, and return the report's Markdown.

    Run r of every model holds out the same labels. Finished runs are kept in the runner's folder,
    which also gets benchmark.json, .md and .png.
    """
    choices = choose_each(runs, overrides, time_limit, graph.features is not None)
    if graph.labels is None:
        raise ValueError(f"{graph.name} is a graph without labels; pass --labels")
    for suffix in ("json", "md", "png"):
        check_output(runner.folder / f"benchmark.{suffix}", graph.inputs)
    runner.folder.mkdir(parents=True, exist_ok=True)
    store, results = Store(runner.folder / "runs"), {model: list[Record]() for model in runs}
    measured = graph.encoder.measured if graph.encoder else None
    content = digest(graph, *(graph.split or ()), *([] if measured is None else [measured]))
    shared = {"fastppr": __version__, "own graph": content, "device": runner.device}
    order = sorted((number, at) for at, n in enumerate(runs.values()) for number in range(n))
    for number, at in tqdm(order, "runs", leave=False, disable=None):
        choice, seed = choices[at], runner.seed + number
        key = shared | {"seed": seed, **asdict(choice)}
        if (result := store.get(key)) is None:
            store.put(key, result := _result(graph, choice, seed, runner.device))
        results[choice.model].append(result)

    rows = [_summary(Path(graph.name).name, *pair, timing) for pair in results.items()]
    add_p_values(rows)
    text = _markdown(rows)
    report.write(runner, "benchmark", {"rows": rows}, text)
    plots.benchmark(runner.folder / "benchmark.png", rows)
    return text


def _result(graph: OwnGraph, choice: Choice, seed: int, device: str) -> Record:
    start, keywords = time.perf_counter(), {"seed": seed, "device": device}
    keywords |= {"model": choice.model, "time_limit": choice.time_limit, **choice.hyperparameters}
    held_out = fit(graph, **keywords).held_out  # type: ignore[arg-type]
    if held_out is None:
        raise ValueError(f"{graph.name} has no labels to test on, so models cannot be compared")
    return asdict(held_out) | {"seconds": time.perf_counter() - start}


def _summary(name: str, model: str, results: list[Record], timing: bool) -> Record:
    row = {"dataset": name, "model": model, "runs": len(results), "published_percent": None}
    for score in ("accuracy", "f1", "auc"):
        if None not in (values := [result[score] for result in results]):
            row[score] = report.estimate(values)
    if timing:
        row["seconds"] = fmean(result["seconds"] for result in results)
    return row | {"results": results}


def _markdown(rows: list[Record]) -> str:
    first = rows[0]
    scores = {"accuracy": "accuracy", "f1": "F1", "auc": "AUC"}
    scores = {key: title for key, title in scores.items() if all(key in row for row in rows)}
    timed = "seconds" in first
    header = [first["dataset"], "runs", *scores.values(), f"p against {first['model']}"]
    lines = [
        [row["model"], str(row["runs"])]
        + [report.percent(row[score]) for score in scores]
        + [optional(row["p_values"].get(first["model"]), ".2g")]
        + [optional(row.get("seconds"), ".1f")] * timed
        for row in rows
    ]
    return (
        "## benchmark\n\nScores on held-out labels are means with 95% intervals, in %. "
        "p is a paired t-test of accuracy.\n\n" + table(header + ["s a run"] * timed, lines)
    )
