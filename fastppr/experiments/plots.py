"""The figures of the benchmark and the studies, drawn without pyplot or a display."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastppr._files import atomic_path
from fastppr.experiments.report import grouped
from fastppr.experiments.store import Record
from fastppr.experiments.studies import Study

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#333333")  # colour-blind safe
MARKERS = "osD^vP"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "text.parse_math": False,  # a dataset's name may hold a dollar sign
}


@contextmanager
def _panels(
    path: Path, rows: int, columns: int, size: tuple[float, float], **options: Any
) -> Iterator[np.ndarray]:
    """A grid of axes of `size` inches each, saved with one legend for all."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((size[0] * columns + 0.8, size[1] * rows + 0.4), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **options)
        entries = {
            label: handle
            for axes in figure.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if len(entries) > 1:
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=3)
        with atomic_path(path) as temporary:
            figure.savefig(temporary, dpi=100)


def _percent(estimates: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """The means, and the lengths of the error bars below and above them."""
    ends = np.array([[e["mean"], e["low"], e["high"]] for e in estimates], float)
    mean, low, high = 100 * ends.T  # The missing ends of a single run become NaN, and draw no bar.
    return mean, np.abs([mean - low, high - mean])


def study(path: Path, described: Study, rows: list[Record]) -> None:
    datasets = grouped(rows, "dataset")
    with _panels(path, 1, len(datasets), (3.4 if len(datasets) > 1 else 4.2, 2.8)) as (panels,):
        for axes, (dataset, own) in zip(panels, datasets.items(), strict=True):
            ticks, lines = list(grouped(own, "x")), grouped(own, "series")
            for number, (series, points) in enumerate(lines.items()):
                shift = 0.05 * (number - (len(lines) - 1) / 2)  # keeps the error bars apart
                axes.errorbar(
                    [ticks.index(point["x"]) + shift for point in points],
                    *_percent(points),
                    label=series,
                    color=COLOURS[number],
                    marker=MARKERS[number],
                    markersize=4,
                    linestyle="-" if described.ordered else "",
                    linewidth=1.2,
                    elinewidth=0.7,
                    capsize=2,
                )
            axes.set_xticks(range(len(ticks)), ticks)
            axes.set(title=dataset, xlabel=described.x_label, xmargin=0.08)
            axes.grid(axis="y")
        panels[0].set_ylabel(described.y_label)


def benchmark(path: Path, rows: list[Record]) -> None:
    """Accuracy in a row of panels and, if the rows were timed, an epoch's time in another."""
    datasets = grouped(rows, "dataset")
    size = (2.5 if len(datasets) > 1 else 4.5, 0.8 + 0.25 * len(grouped(rows, "model")))
    with _panels(path, 1 + ("cost" in rows[0]), len(datasets), size, sharey=True) as panels:
        for (top, *below), (dataset, own) in zip(panels.T, datasets.items(), strict=True):
            _accuracies(top, own)
            top.set_title(dataset)
            for axes in below:
                _times(axes, own)
        top.set_yticks(range(len(own)), [row["model"] for row in own])
        top.set_ylim(len(own) - 0.4, -0.6)


def _accuracies(axes: Axes, rows: list[Record]) -> None:
    mean, bars = _percent([row["accuracy"] for row in rows])
    axes.errorbar(
        mean, range(len(rows)), xerr=bars, fmt="o", ms=4, color=COLOURS[0], label="fastppr"
    )
    published = [(row["published_percent"], y) for y, row in enumerate(rows)]
    if known := [pair for pair in published if pair[0] is not None]:
        axes.plot(*np.transpose(known), "x", color=COLOURS[-1], label="paper")
    axes.set_xlabel("test accuracy, %")
    axes.grid(axis="y")


def _times(axes: Axes, rows: list[Record]) -> None:
    for y, row in enumerate(rows):
        paired = "pyg_cost" in row
        for side, (label, field) in enumerate((("fastppr", "cost"), ("PyG", "pyg_cost"))):
            if field in row:
                ms, place = row[field]["ms_per_epoch"], y + paired * (0.44 * side - 0.22)
                bar = axes.barh(place, ms, 0.42, color=COLOURS[side], label=label)
                axes.bar_label(bar, [f"{ms:.1f}" if ms < 10 else f"{ms:.0f}"], padding=2, size=7)
    axes.set(xlabel="ms an epoch", xmargin=0.15)


def embeddings(
    path: Path, outputs: Mapping[str, Mapping[int, np.ndarray]], classes: np.ndarray
) -> None:
    """Nodes in the plane, with a row of panels for each model and a column for each depth."""
    columns = len(next(iter(outputs.values())))
    with _panels(path, len(outputs), columns, (1.3, 1.3)) as panels:
        for row, (model, by_depth) in zip(panels, outputs.items(), strict=True):
            row[0].set_ylabel(model)
            for axes, (depth, points) in zip(row, by_depth.items(), strict=True):
                for number, name in enumerate(np.unique(classes)):
                    style: Any = {"c": COLOURS[number], "marker": MARKERS[number], "label": name}
                    axes.scatter(*points[classes == name].T, s=10, alpha=0.8, lw=0, **style)
                axes.set(xticks=[], yticks=[], title=f"depth {depth}", xmargin=0.12, ymargin=0.12)
                axes.set_aspect("equal", "datalim")
                axes.spines[:].set(visible=True, color="#cccccc")
