"""Recipes for runs, and both papers' studies as tables of them. Listing these needs no torch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fastppr.settings import PSEUDO_LABELS, Settings, settings_for

FAR = 5  # test nodes this many hops or more from the training nodes are scored together


@dataclass(frozen=True)
class Recipe:
    """A model, its training, and where its labels come from.

    The split is Predict then Propagate's with `per_class` labels a class or, given a
    `label_rate`, that of Deeper Insights. Without `whole_graph`, only the largest component is
    used.
    """

    settings: Settings
    per_class: int = 20
    label_rate: float | None = None
    pseudo_labels: str | None = None
    whole_graph: bool = False


class Point(NamedTuple):
    """The mean of a score over a recipe's runs, less that of the same runs of `baseline`."""

    series: str
    x: str
    recipe: Recipe
    score: str = "accuracy"
    baseline: Recipe | None = None


@dataclass(frozen=True)
class Study:
    """`points` takes a dataset's name. With `ordered`, a line joins the points of a series."""

    summary: str
    points: Callable[[str], Iterator[Point]]
    x_label: str
    y_label: str = "test accuracy, %"
    datasets: tuple[str, ...] = ("cora_ml", "citeseer")
    ordered: bool = True


def _paper(model: str, dataset: str, **overrides: Any) -> Recipe:
    return Recipe(settings_for(model, dataset, **overrides))


def _steps(dataset: str) -> Iterator[Point]:
    for alpha in (0.1, 0.0):
        for K in (1, 2, 4, 10, 20, 50):
            recipe = _paper("appnp", dataset, K=K, alpha=alpha)
            yield Point(f"α = {alpha:g}", str(K), recipe, "tuning_accuracy")


def _alpha(dataset: str) -> Iterator[Point]:
    for alpha in (0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0):
        yield Point("APPNP", f"{alpha:g}", _paper("appnp", dataset, alpha=alpha), "tuning_accuracy")


def _propagation(dataset: str) -> Iterator[Point]:
    mlp, appnp = _paper("mlp", dataset), _paper("appnp", dataset)
    yield Point("APPNP", "neither", mlp)
    yield Point("APPNP", "training", appnp, "switched_accuracy")
    yield Point("APPNP", "inference", mlp, "switched_accuracy")
    yield Point("APPNP", "both", appnp)


def _labels(dataset: str) -> Iterator[Point]:
    for series, model in (("APPNP", "appnp"), ("GCN", "gcn")):
        for count in (5, 10, 20, 40):
            yield Point(series, str(count), replace(_paper(model, dataset), per_class=count))


def _distance(dataset: str) -> Iterator[Point]:
    appnp, gcn = _paper("appnp", dataset), _paper("gcn", dataset)
    for hops in range(1, FAR + 1):
        x = f"{hops}+" if hops == FAR else str(hops)
        yield Point("APPNP − GCN", x, appnp, f"accuracy_at_{hops}", baseline=gcn)


def _deeper(model: str, **overrides: Any) -> Recipe:
    """The small network of Deeper Insights, trained for 200 epochs with no held-out labels."""
    settings = settings_for("vanilla-gcn", stopping="none", decay="all", **overrides)
    return Recipe(replace(settings, model=model), whole_graph=True)


def _layers(dataset: str) -> Iterator[Point]:
    for series, model in (("MLP", "mlp"), ("GCN", "vanilla-gcn")):
        for layers in (1, 2):
            yield Point(series, str(layers), _deeper(model, layers=layers))


def _label_rate(dataset: str) -> Iterator[Point]:
    gcn = _deeper("vanilla-gcn")
    recipes = {"GCN": gcn}
    recipes |= {method: replace(gcn, pseudo_labels=method) for method in PSEUDO_LABELS}
    recipes["APPNP"] = _deeper("appnp")
    percents = (0.03, 0.05, 0.1, 0.3) if dataset == "pubmed" else (0.5, 1, 2, 3, 4, 5)
    for series, recipe in recipes.items():
        for percent in percents:
            yield Point(series, f"{percent:g}", replace(recipe, label_rate=percent / 100))


_TUNING = "accuracy on the tuning nodes, %"

STUDIES = {
    "steps": Study("accuracy against K, with and without teleport", _steps, "steps K", _TUNING),
    "alpha": Study("accuracy against the teleport probability", _alpha, "α", _TUNING),
    "propagation": Study(
        "propagating in training, inference, both or neither",
        _propagation,
        "propagation in",
        ordered=False,
    ),
    "labels": Study("APPNP and GCN by the number of labels", _labels, "labels a class"),
    "distance": Study(
        "APPNP's lead over GCN by distance from the training nodes",
        _distance,
        "hops to a training node",
        "lead in test accuracy, points",
    ),
    "layers": Study(
        "MLP against GCN, with one and two layers", _layers, "layers", datasets=("cora",)
    ),
    "label-rate": Study(
        "pseudo-labels beside plain GCN and APPNP, by label rate",
        _label_rate,
        "label rate, %",
        datasets=("cora", "citeseer", "pubmed"),
    ),
}
