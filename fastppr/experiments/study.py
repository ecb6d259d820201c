"""Runs a study and reports it."""

from collections.abc import Sequence

from fastppr.experiments import plots, report
from fastppr.experiments.markdown import table
from fastppr.experiments.store import Record
from fastppr.experiments.studies import STUDIES, Study
from fastppr.experiments.trials import Trials


def run(trials: Trials, name: str, datasets: Sequence[str] | None = None, runs: int = 5) -> str:
    """Write `name`.json, .md and .png into the runner's folder, and return the Markdown."""
    study = STUDIES[name]
    rows = _measure(trials, study, datasets or study.datasets, runs)
    text = f"## {name}: {study.summary}\n\n{study.y_label}, by {study.x_label}\n"
    for dataset, own in report.grouped(rows, "dataset").items():
        counts = sorted({row["runs"] for row in own})
        span = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        text += table_of_points(f"{dataset}, runs: {span}", own)
    report.write(trials.runner, name, {"rows": rows}, text)
    plots.study(trials.runner.folder / f"{name}.png", study, rows)
    return text


def table_of_points(corner: str, rows: list[Record]) -> str:
    """A line for each series, and a column for each x."""
    lines = {
        series: {str(point["x"]): report.percent(point) for point in points}
        for series, points in report.grouped(rows, "series").items()
    }
    return table(corner, lines)


def _measure(trials: Trials, study: Study, datasets: Sequence[str], runs: int) -> list[Record]:
    """A row for each point: dataset, series, x, mean, low, high, and the runs that have a score."""
    names = trials.names(datasets, whole_graph=next(study.points("")).recipe.whole_graph)
    points = [(source, point) for source in names for point in study.points(names[source])]
    wanted = [(source, r) for source, p in points for r in (p.recipe, p.baseline) if r is not None]
    results = trials.complete(dict.fromkeys(wanted, runs))
    rows = []
    for source, (series, x, recipe, score, baseline) in points:
        values = [run[score] for run in results[source, recipe] if score in run]
        if baseline is not None:  # It has the same splits, so the same runs lack the score.
            others = [run[score] for run in results[source, baseline] if score in run]
            values = [value - other for value, other in zip(values, others, strict=True)]
        if values:
            place = {"dataset": names[source], "series": series, "x": x}
            rows.append(place | report.estimate(values) | {"runs": len(values)})
    return rows
