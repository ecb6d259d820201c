"""Repeated runs on a user's graph: `fastppr train --runs` and `fastppr benchmark --edges`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

from fastppr.experiments import report, workers
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.sharing import Size
from fastppr.experiments.store import Record, digest, revision
from fastppr.own.choice import Choice, choose_each
from fastppr.own.job import Result, fit
from fastppr.own.outputs import check_output
from fastppr.own.scores import HeldOut
from fastppr.reading import OwnGraph
from fastppr.reading.keywords import CLASSIFICATION
from fastppr.settings import MODELS, PROPAGATION, settings_for
from fastppr.training.metrics import wilson_interval

KEYED_SINCE = "0.2.0"  # The release that fixed the form of these keys. It is part of each.
SEARCH = "fastppr.own.learn.search"  # `fit` imports it late, which is no part of a run's time.


def repeat(
    graph: OwnGraph, runner: Runner, runs: int, keep: Callable[[Result], None], **keywords: Any
) -> tuple[Result, Record]:
    """The first result of `fit` with `keywords`, and a report on `runs` seeds.

    `keep` gets that result as soon as it is there, so that an interruption does not lose it.
    """
    if runs > 1 and graph.split and not len(graph.split.test):
        raise ValueError("--runs needs labels to test on, but the split has none")
    kept: list[Result] = []

    def scores(number: int) -> Record:
        seed = runner.seed + number
        wanted = keywords | {"explain": 0} if number else keywords
        result = fit(graph, seed=seed, device=runner.device, progress=None, **wanted)
        if number == 0:
            keep(result)
            kept.append(result)
        return asdict(result.held_out) if result.held_out else {}

    tasks = [Task(Path(graph.name).name, n, {}, partial(scores, n)) for n in range(runs)]
    results = [result for result in runner.complete(tasks) if result]
    (first,) = kept
    summary = report.summary(results, runner.seed)
    if isinstance(first.held_out, HeldOut):  # The others are over seeds, which share the labels.
        summary["label_interval"] = wilson_interval(summary["accuracy"], first.held_out.count)
    elif results:
        names = [name for name, score in results[0].items() if isinstance(score, float)]
        summary["means"] = {name: fmean(result[name] for result in results) for name in names}
    return first, {
        "model": first.model.method,
        "task": graph.task,
        "nodes": graph.num_nodes,
        "features": graph.num_features,
        "classes": first.model.classes,
        "directed": graph.directed,
        **summary,
        "held_out": results[0] if results else None,
        "compared": [asdict(compared) for compared in first.compared],
        "notes": first.predictions.notes,
    }


def run(
    graph: OwnGraph,
    runner: Runner,
    runs: Mapping[str, int],
    *,
    timing: bool = True,
    time_limit: float | None = None,
    **overrides: Any,
) -> str:
    """Train each model as often as `runs` says, and publish the comparison.

    Run r of every model holds out the same labels.
    """
    from fastppr.experiments.benchmark import publish  # `repeat` need not load matplotlib.

    choices = choose_each(runs, overrides, time_limit, graph.features is not None)
    if graph.labels is None:
        raise ValueError(f"{graph.name} is a graph without labels; pass --labels")
    if graph.task != CLASSIFICATION:
        raise ValueError(f"benchmark compares classifiers; for {graph.task} use train --runs")
    for suffix in ("json", "md", "png"):
        check_output(runner.folder / f"benchmark.{suffix}", graph.inputs)
    workers.preload(__name__, SEARCH)
    measured = graph.encoder.measured if graph.encoder else None
    content = digest(graph, *(graph.split or ()), *([] if measured is None else [measured]))
    shared = {"fastppr": KEYED_SINCE, "own graph": content, "device": runner.device}
    tasks = []
    for choice in choices:
        for number in range(runs[choice.model]):
            seed = runner.seed + number
            function = partial(_timed_scores, graph, choice, seed, runner.device)
            # The first run gives the time that is reported, and under a limit time decides results.
            alone = number == 0 or choice.time_limit is not None
            size = None if alone else _size(graph, choice)
            key = shared | {"seed": seed, **asdict(choice)}
            key |= revision(choice.model, choice.hyperparameters.get("decay"))
            tasks.append(Task(choice.model, number, key, function, size))

    results: dict[str, list[Record]] = {model: [] for model in runs}
    for task, result in zip(tasks, runner.complete(tasks), strict=True):
        results[task.name].append(result)
    rows = [report.row(Path(graph.name).name, *pair) for pair in results.items()]
    if timing:
        for row in rows:
            seconds = [result["seconds"] for result in row["results"] if "at_once" not in result]
            row["seconds"] = fmean(seconds) if seconds else None
    return publish(runner, rows, f1="macro F1")


def _size(graph: OwnGraph, choice: Choice) -> Size:
    """`auto` counts as a network with the usual settings. Label propagation has no epochs."""
    model = choice.model if choice.model in MODELS else "appnp"
    size = Size.of(graph, settings_for(model, **choice.hyperparameters))
    return size._replace(epochs=0) if choice.model == PROPAGATION else size


def _timed_scores(graph: OwnGraph, choice: Choice, seed: int, device: str) -> Record:
    import_module(SEARCH)
    start = time.perf_counter()
    keywords: Record = {"time_limit": choice.time_limit, **choice.hyperparameters}
    held_out = fit(graph, model=choice.model, seed=seed, device=device, **keywords).held_out
    if held_out is None:
        raise ValueError(f"{graph.name} has no labels to test on, so models cannot be compared")
    return asdict(held_out) | {"seconds": time.perf_counter() - start}
