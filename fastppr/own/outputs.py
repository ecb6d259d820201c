"""Predictions, and the rule that no output replaces an input."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastppr.files import atomic_path
from fastppr.own.names import is_number
from fastppr.own.sources import is_same

COLUMNS = ("node", "label", "confidence")


def check_output(path: str | os.PathLike[str], inputs: Sequence[Any]) -> None:
    for source in inputs:
        if is_same(path, source):
            raise ValueError(f"cannot write {path}: that would replace the input {source}")


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays with an item for every node. `confidence` is the label's share of the scores."""

    node: np.ndarray
    label: np.ndarray
    confidence: np.ndarray
    notes: Sequence[str] = ()  # what was read and assumed
    inputs: Sequence[Path] = ()

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame({name: getattr(self, name) for name in COLUMNS})

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write UTF-8 CSV, atomically; compressed if the name ends in .gz."""
        check_output(path, self.inputs)
        confidence = (f"{value:.4f}" for value in self.confidence.tolist())
        rows = zip(map(_as_text, self.node), map(_as_text, self.label), confidence, strict=True)
        with (
            atomic_path(path) as target,
            io.TextIOWrapper(pa.output_stream(target), encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows(rows)


def _as_text(cell: str) -> str:
    """A spreadsheet does not run what follows an apostrophe."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number(cell)
    return "'" + cell if formula else cell
