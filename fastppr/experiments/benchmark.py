"""Models compared under the protocol of Predict then Propagate: accuracy, significance and cost."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from fastppr.experiments import cost, plots, report
from fastppr.experiments.markdown import table
from fastppr.experiments.recipe import Recipe, Trial
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.settings import Settings, settings_for, share_out
from fastppr.training import paired_t_test

# Accuracy in % as published by Gasteiger, Bojchevski and Günnemann (ICLR 2019), for comparison.
PUBLISHED_DATASETS = ("citeseer", "cora_ml", "pubmed", "ms_academic")
PUBLISHED = {
    "vanilla-gcn": (73.51, 82.30, 77.65, 91.65),
    "gcn": (75.40, 83.41, 78.68, 92.10),
    "ngcn": (74.25, 82.25, 77.43, 92.86),
    "gat": (75.39, 84.37, 77.76, 91.22),
    "jk": (73.03, 82.69, 77.88, 91.71),
    "ppnp": (75.83, 85.29),
    "appnp": (75.73, 85.09, 79.73, 93.27),
}


def run(
    runner: Runner,
    datasets: Sequence[str],
    runs: Mapping[str, int],
    *,
    timing: bool = True,
    **overrides: Any,
) -> str:
    """Train each model as often as `runs` says, and return the report's Markdown.

    Writes benchmark.json, .md and .png into the runner's folder. `overrides` change the settings
    of every model that reads them.
    """
    changes = share_out(overrides, runs)
    names = runner.names(datasets)
    recipes = {
        (source, model): Recipe(settings_for(model, name, **changes[model]))
        for source, name in names.items()
        for model in runs
    }
    trials = {
        (source, model): [Trial(source, recipe, run) for run in range(runs[model])]
        for (source, model), recipe in recipes.items()
    }
    results = runner.complete(trial for group in trials.values() for trial in group)

    rows = []
    for (source, model), recipe in recipes.items():
        row = _summary(names[source], recipe.settings, [results[t] for t in trials[source, model]])
        if timing:
            row |= _costs(runner, source, recipe.settings, row["epochs"])
        rows.append(row)
    for own in report.grouped(rows, "dataset").values():
        add_p_values(own)

    text = markdown(rows)
    report.write(runner, "benchmark", {"rows": rows}, text)
    plots.benchmark(runner.folder / "benchmark.png", rows)
    return text


def _summary(dataset: str, settings: Settings, results: list[Record]) -> Record:
    published = dict(zip(PUBLISHED_DATASETS, PUBLISHED.get(settings.model, ()), strict=False))
    as_published = settings == settings_for(settings.model, dataset)
    return {
        "dataset": dataset,
        "model": settings.model,
        "runs": len(results),
        "accuracy": report.estimate([result["accuracy"] for result in results]),
        "f1": report.estimate([result["f1"] for result in results]),
        "published_percent": published.get(dataset) if as_published else None,
        "epochs": fmean(result["epochs"] for result in results),
        "settings": asdict(settings),
        "results": results,
    }


def _costs(runner: Runner, source: str, settings: Settings, epochs: float) -> Record:
    print(f"timing {source} {settings.model}", file=sys.stderr)
    dataset = runner.problem(source).dataset
    ours = cost.measure(dataset, settings, runner.device)
    ours["seconds_to_converge"] = ours["setup_seconds"] + epochs * ours["ms_per_epoch"] / 1000
    if settings.model not in cost.PYG_MODELS or find_spec("torch_geometric") is None:
        return {"cost": ours}
    return {"cost": ours, "pyg_cost": cost.measure(dataset, settings, runner.device, pyg=True)}


def add_p_values(rows: list[Record]) -> None:
    """Test the accuracy of each model against that of each other one, on one dataset."""
    for row in rows:
        row["p_values"] = {o["model"]: _p_value(row, o) for o in rows if o is not row}


def _p_value(first: Record, second: Record) -> float | None:
    """Over the run numbers that both have."""
    shared = min(first["runs"], second["runs"])
    ours, theirs = ([r["accuracy"] for r in row["results"][:shared]] for row in (first, second))
    return paired_t_test(ours, theirs)


def markdown(rows: list[Record]) -> str:
    """A table of scores and, if the rows were timed, one of costs, for each dataset."""
    text = (
        "## benchmark\n\nScores are means with 95% intervals, in %. "
        "p is a paired t-test of accuracy.\n"
    )
    for dataset, own in report.grouped(rows, "dataset").items():
        first = own[0]["model"]
        header = [dataset, "runs", "accuracy", "paper", "F1", f"p against {first}", "epochs"]
        text += "\n" + table(header, [_score_cells(row, first) for row in own])
        if "cost" in own[0]:
            header = [dataset, "ms an epoch", "s to converge", "parameters", "peak MiB"]
            lines = [
                _cost_cells(prefix + row["model"], row[field])
                for row in own
                for prefix, field in (("", "cost"), ("PyG ", "pyg_cost"))
                if field in row
            ]
            text += "\n" + table(header, lines)
    return text


def _score_cells(row: Record, reference: str) -> list[str]:
    return [
        row["model"],
        str(row["runs"]),
        report.percent(row["accuracy"]),
        optional(row["published_percent"], ".2f"),
        report.percent(row["f1"]),
        optional(row["p_values"].get(reference), ".2g"),
        f"{row['epochs']:,.0f}",
    ]


def _cost_cells(name: str, costs: Record) -> list[str]:
    return [
        name,
        f"{costs['ms_per_epoch']:.2f}",
        optional(costs.get("seconds_to_converge"), ".1f"),
        f"{costs['parameters']:,}",
        f"{costs['peak_mib']:.0f}",
    ]


def optional(value: float | None, spec: str) -> str:
    """A cell of a table, which is empty for None."""
    return "" if value is None else format(value, spec)
