"""One model on one dataset under the paper's protocol, several times: `fastppr train`."""

import sys
from dataclasses import asdict
from typing import Any

from fastppr.experiments import report
from fastppr.experiments.runner import Runner
from fastppr.experiments.store import Record
from fastppr.experiments.studies import Recipe
from fastppr.experiments.trials import Trials
from fastppr.settings import settings_for

FIXED_LENGTH = {"stopping": "none", "max_epochs": 200}  # how Deeper Insights trains


def run(
    runner: Runner,
    source: str,
    model: str,
    runs: int,
    *,
    per_class: int = Recipe.per_class,
    label_rate: float | None = None,
    pseudo_labels: str | None = None,
    **overrides: Any,
) -> Record:
    """The report of the runs. The keywords are those of `Recipe`, and changes to the settings."""
    trials, by_rate = Trials(runner), label_rate is not None
    dataset = trials.dataset(source, whole_graph=by_rate)
    changes = FIXED_LENGTH | overrides if by_rate else overrides
    settings = settings_for(model, dataset.name, **changes)
    recipe = Recipe(settings, per_class, label_rate, pseudo_labels, whole_graph=by_rate)
    print(
        f"{dataset.name}: {dataset.num_nodes:,} nodes, {dataset.adjacency.nnz // 2:,} edges, "
        f"{dataset.num_features:,} features, {dataset.num_classes} classes",
        file=sys.stderr,
    )
    (results,) = trials.complete({(source, recipe): runs}, watched=True).values()
    seconds, epochs = (sum(result[name] for result in results) for name in ("seconds", "epochs"))
    return {
        "dataset": dataset.name,
        "model": model,
        "device": runner.device,
        "label_rate": label_rate,
        "labels_per_class": None if by_rate else per_class,
        "pseudo_labels": pseudo_labels,
        "ms_per_epoch": 1000 * seconds / epochs,
        "settings": asdict(settings),
        **report.summary(results, runner.seed, ("accuracy", "f1")),
    }
