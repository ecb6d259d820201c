"""Predictions, and the rule that no output replaces an input."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fastppr.own.table_writer import Names, write_table
from fastppr.reading.cells import Cells, as_given

CSV_DECIMALS = 4


def check_output(path: str | os.PathLike[str], inputs: Sequence[Any]) -> None:
    """Refuse a `path` that is one of the files `inputs`, under whatever name."""
    for source in inputs:
        if source and all(map(os.path.exists, (path, source))) and os.path.samefile(path, source):
            raise ValueError(f"cannot write {path}: that would replace the input {source}")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays [N] with an item for every node. `confidence` is the probability of its `label`.

    `probabilities` [N, classes] has a column for each of `classes`. After training, `held_out`
    marks the nodes whose labels were hidden and then compared with these predictions. `node` and
    `label` hold strings. `to_pandas` and Parquet files have them in the types that they came in.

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
    typed_ids: Sequence[Cells] = field(default=(), repr=False)
    label_type: str = "string"

    def _columns(self, probabilities: bool) -> dict[str, Cells | np.ndarray]:
        labels = Cells(pa.chunked_array([self.label], pa.string()))
        with suppress(ValueError, pa.ArrowException):  # Text gives back only the simple types.
            labels = Cells(labels.text.cast(pa.type_for_alias(self.label_type)), labels.text)
        columns: dict[str, Cells | np.ndarray] = {
            "node": as_given(self.node, self.typed_ids),
            "label": labels,
            "confidence": self.confidence,
        }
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
        columns = self._columns(probabilities).items()
        return pd.DataFrame({k: v.to_pandas() if isinstance(v, Cells) else v for k, v in columns})

    def write(self, path: str | os.PathLike[str], probabilities: bool = False) -> None:
        """Write that frame atomically, as Parquet or else as UTF-8 CSV, by the name's ending."""
        check_output(path, self.inputs)
        columns, rows = self._columns(probabilities).items(), np.arange(len(self.node))
        batch = {k: Names(v, rows) if isinstance(v, Cells) else v for k, v in columns}
        write_table(path, [batch], CSV_DECIMALS)
