"""Predictions, and the rule that no output replaces an input."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastppr._files import atomic_path
from fastppr.reading.files import BINARY, REFUSED
from fastppr.reading.numbers import is_number


def check_output(path: str | os.PathLike[str], inputs: Sequence[Any]) -> None:
    """Refuse a `path` that is one of the files `inputs`, under whatever name."""
    for source in inputs:
        if source and all(map(os.path.exists, (path, source))) and os.path.samefile(path, source):
            raise ValueError(f"cannot write {path}: that would replace the input {source}")


def check_csv_name(path: str | os.PathLike[str]) -> None:
    """Refuse a name that promises another format, since programs would misread the file."""
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if path == "-" or suffix in (".tsv", *BINARY, *" ".join(REFUSED).split()):
        raise ValueError(f"cannot write {path}: fastppr writes a CSV file, such as out.csv")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays [N] with an item for every node. `confidence` is the probability of its `label`.

    `probabilities` [N, classes] has a column for each of `classes`. After training, `held_out`
    marks the nodes whose labels were hidden and then compared with these predictions.

    >>> from fastppr import own
    >>> predictions = own.train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"}).predictions
    >>> predictions.label.tolist()
    ['red', 'red', 'blue', 'blue']
    >>> predictions.to_pandas(probabilities=True).columns.tolist()
    ['node', 'label', 'confidence', 'held_out', 'probability_red', 'probability_blue']
    """

    node: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    notes: Sequence[str] = ()  # What was read, assumed and compared.
    inputs: Sequence[Path] = ()
    classes: Sequence[str] = ()
    probabilities: np.ndarray | None = None
    held_out: np.ndarray | None = None

    def _columns(self, probabilities: bool) -> dict[str, np.ndarray]:
        columns = {"node": self.node, "label": self.label, "confidence": self.confidence}
        if self.held_out is not None:
            columns["held_out"] = self.held_out
        if probabilities:
            if self.probabilities is None:
                raise ValueError("these predictions were made without probabilities")
            names = (f"probability_{name}" for name in self.classes)
            columns |= zip(names, self.probabilities.T, strict=True)
        return columns

    def to_pandas(self, probabilities: bool = False) -> Any:
        """A data frame with a row for each node and, if asked, a column for each class."""
        import pandas

        return pandas.DataFrame(self._columns(probabilities))

    def write(self, path: str | os.PathLike[str], probabilities: bool = False) -> None:
        """Write that frame as UTF-8 CSV, atomically. A name that ends in .gz is compressed."""
        check_output(path, self.inputs)
        check_csv_name(path)
        columns = self._columns(probabilities)
        with (
            atomic_path(path) as target,
            io.TextIOWrapper(pa.output_stream(target), encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(column: np.ndarray) -> Iterable[str]:
    if column.dtype == bool:
        return np.where(column, "true", "false").tolist()
    return map("{:.4f}".format if column.dtype.kind == "f" else as_text, column)


def as_text(cell: str) -> str:
    """A spreadsheet does not run what follows an apostrophe."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell)
    return "'" + cell if formula else cell
