"""Models compared under the protocol of Predict then Propagate: accuracy, significance and cost."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from statistics import fmean
from typing import Any

from fastppr.data import Dataset
from fastppr.experiments import cost, plots, report, workers
from fastppr.experiments.markdown import table
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.experiments.studies import Recipe
from fastppr.experiments.trials import Trials
from fastppr.settings import Settings, settings_for, share_out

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
    """Train each model as often as `runs` says, and `publish` the comparison.

    `overrides` change the settings of every model that reads them.
    """
    trials, changes = Trials(runner), share_out(overrides, runs)
    if timing:
        workers.preload(cost.COMPILER, "fastppr.experiments.pyg_models")
    wanted = {
        (source, Recipe(settings_for(model, name, **changes[model]))): count
        for source, name in trials.names(datasets).items()
        for model, count in runs.items()
    }
    rows = []
    for (source, recipe), results in trials.complete(wanted).items():
        dataset = trials.dataset(source)
        row = _row(dataset.name, recipe.settings, results)
        if timing:
            row |= _costs(dataset, recipe.settings, runner.device, row["epochs"])
        rows.append(row)
    return publish(runner, rows)


def _row(dataset: str, settings: Settings, results: list[Record]) -> Record:
    row = report.row(dataset, settings.model, results)
    if settings == settings_for(settings.model, dataset):
        published = zip(PUBLISHED_DATASETS, PUBLISHED.get(settings.model, ()), strict=False)
        row["published_percent"] = dict(published).get(dataset)
    return row | {"epochs": fmean(run["epochs"] for run in results), "settings": asdict(settings)}


def _costs(dataset: Dataset, settings: Settings, device: str, epochs: float) -> Record:
    print(f"timing {dataset.name} {settings.model}", file=sys.stderr)
    ours = cost.measure_apart(dataset, settings, device)
    ours["seconds_to_converge"] = ours["setup_seconds"] + epochs * ours["ms_per_epoch"] / 1000
    if settings.model in cost.PYG_MODELS and find_spec("torch_geometric"):
        return {"cost": ours, "pyg_cost": cost.measure_apart(dataset, settings, device, pyg=True)}
    return {"cost": ours}


def publish(runner: Runner, rows: list[Record], f1: str = "F1") -> str:
    """Write benchmark.json, .md and .png into the runner's folder, and return the Markdown.

    Each row is a `report.row`, and `f1` is the heading of its score of that name.
    """
    text = (
        "## benchmark\n\nScores are means with 95% intervals, in %. "
        "p is a paired t-test of accuracy.\n"
    )
    for dataset, own in report.grouped(rows, "dataset").items():
        report.add_p_values(own)
        text += table(dataset, {row["model"]: _score_cells(row, own[0], f1) for row in own})
        costs = {
            prefix + row["model"]: _cost_cells(row[field])
            for row in own
            for prefix, field in (("", "cost"), ("PyG ", "pyg_cost"))
            if field in row
        }
        if costs:
            text += table(dataset, costs)
    report.write(runner, "benchmark", {"rows": rows}, text)
    plots.benchmark(runner.folder / "benchmark.png", rows)
    return text


def _score_cells(row: Record, reference: Record, f1: str) -> dict[str, str]:
    return {
        "runs": str(row["runs"]),
        "accuracy": report.percent(row["accuracy"]),
        "paper": _cell(row["published_percent"], ".2f"),
        f1: report.percent(row["f1"]),
        "AUC": report.percent(row["auc"]) if "auc" in row else "",
        f"p against {reference['model']}": _cell(row["p_values"].get(reference["model"]), ".2g"),
        "epochs": _cell(row.get("epochs"), ",.0f"),
        "s a run": _cell(row.get("seconds"), ".1f"),
    }


def _cost_cells(costs: Record) -> dict[str, str]:
    return {
        "ms an epoch": f"{costs['ms_per_epoch']:.2f}",
        "s to converge": _cell(costs.get("seconds_to_converge"), ".1f"),
        "parameters": f"{costs['parameters']:,}",
        "peak MiB": f"{costs['peak_mib']:.0f}",
    }


def _cell(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)
