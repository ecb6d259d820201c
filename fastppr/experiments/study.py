"""Runs a study and reports it."""

from collections.abc import Sequence
from itertools import product

from fastppr.experiments import plots, report
from fastppr.experiments.markdown import table
from fastppr.experiments.recipe import Trial
from fastppr.experiments.store import Record
from fastppr.experiments.studies import STUDIES
from fastppr.experiments.trials import Trials


def run(trials: Trials, name: str, datasets: Sequence[str] | None = None, runs: int = 5) -> str:
    """Write `name`.json, .md and .png into the runner's folder, and return the Markdown."""
    study = STUDIES[name]
    rows = measure(trials, name, datasets or study.datasets, runs)
    text = f"## {name}: {study.summary}\n\n{study.y_label}, by {study.x_label}\n"
    for dataset, own in report.grouped(rows, "dataset").items():
        columns = list(report.grouped(own, "x"))
        lines = []
        for series, points in report.grouped(own, "series").items():
            cells = {point["x"]: report.percent(point) for point in points}
            lines.append([series, *(cells.get(x, "") for x in columns)])
        counts = sorted({row["runs"] for row in own})
        span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        text += "\n" + table([f"{dataset}, runs: {span}", *columns], lines)
    report.write(trials.runner, name, {"rows": rows}, text)
    plots.study(trials.runner.folder / f"{name}.png", study, rows)
    return text


def measure(trials: Trials, name: str, datasets: Sequence[str], runs: int) -> list[Record]:
    """A row for each point: dataset, series, x, mean, low, high, and the runs that have a score."""
    names = trials.names(datasets, whole_graph=next(STUDIES[name].points("")).recipe.whole_graph)
    points = [(source, point) for source in names for point in STUDIES[name].points(names[source])]
    results = trials.complete(
        Trial(source, recipe, run)
        for (source, point), run in product(points, range(runs))
        for recipe in (point.recipe, point.baseline)
        if recipe is not None
    )
    rows = []
    for source, point in points:
        values = []
        for run in range(runs):
            value = results[Trial(source, point.recipe, run)].get(point.score)
            if value is not None and point.baseline is not None:
                value -= results[Trial(source, point.baseline, run)][point.score]
            if value is not None:
                values.append(value)
        if values:
            place = {"dataset": names[source], "series": point.series, "x": point.x}
            rows.append(place | report.estimate(values) | {"runs": len(values)})
    return rows
