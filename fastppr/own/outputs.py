"""Predictions, and the rule that no output replaces an input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.table_writer import Names, write_table
from fastppr.reading.cells import Cells, as_given

CSV_DECIMALS = 4


def check_output(path: str | os.PathLike[str], inputs: Sequence[Any]) -> None:
    """Refuse a `path` that is one of the files `inputs`, under whatever name."""
    for source in inputs:
        if source and all(map(os.path.exists, (path, source))) and os.path.samefile(path, source):
            raise ValueError(f"cannot write {path}: that would replace the input {source}")


class Evidence(NamedTuple):
    """For each node: a labelled node's position (negative if none), its label and its PageRank."""

    node: np.ndarray
    label: np.ndarray
    share: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictions:
    """Arrays with an item for every node. A node whose label or value is known keeps it.

    `confidence` is the probability of `label`, and `probabilities` [N, classes] has a column for
    each of `classes`. With several labels, `label` holds lists and there is no `confidence`. A
    regression has `value` instead, and its 90% interval from `low` to `high`.

    After training, `held_out` marks the nodes whose labels were hidden to test the model. There
    `tested`, the probabilities and the interval are the prediction that was scored. The arrays hold
    ids and labels as strings. `to_pandas` and Parquet files have the types that they came in.

    >>> from fastppr import own
    >>> predictions = own.train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"}).predictions
    >>> predictions.label.tolist()
    ['red', 'red', 'blue', 'blue']
    >>> predictions.to_pandas(probabilities=True).columns.tolist()
    ['node', 'label', 'confidence', 'held_out', 'tested', 'probability_red', 'probability_blue']
    """

    node: np.ndarray
    label: Any = None
    confidence: Any = None
    notes: Sequence[str] = ()  # What was read, assumed and compared.
    inputs: Sequence[Path] = ()
    classes: Sequence[str] = ()
    probabilities: np.ndarray | None = None
    held_out: np.ndarray | None = None
    typed_ids: Sequence[Cells] = field(default=(), repr=False)
    typed_classes: pa.ChunkedArray | None = None
    tested: np.ndarray | None = None
    value: Any = None
    low: Any = None
    high: Any = None
    evidence: Sequence[Evidence] = ()  # what `explain` asked for, the strongest first

    def __repr__(self) -> str:
        return f"<predictions for {len(self.node):,} nodes; see .to_pandas() and .notes>"

    def _typed(self, answers: np.ndarray) -> Cells:
        """Values, labels, or lists of labels, which as text are joined by |."""
        if self.value is not None:
            return Cells.of(answers)
        given = pa.array(answers.tolist())
        lists = pa.types.is_list(given.type)
        typed = text = (given.values if lists else given).cast(pa.string())
        if self.typed_classes is not None:
            places = pc.index_in(text, pa.array(self.classes))
            typed = self.typed_classes.combine_chunks().take(places)
        if lists:
            typed, text = (
                pa.ListArray.from_arrays(given.offsets, items, mask=given.is_null())
                for items in (typed, text)
            )
            text = pc.binary_join(text, "|")
        return Cells(pa.chunked_array([typed]), pa.chunked_array([text]))

    def _columns(self, probabilities: bool) -> dict[str, Cells | np.ndarray]:
        ids, answer = (
            as_given(self.node, self.typed_ids),
            "label" if self.value is None else "value",
        )
        columns: dict[str, Any] = {"node": ids, answer: self._typed(getattr(self, answer))}
        for name in ("confidence", "low", "high", "held_out"):
            if getattr(self, name) is not None:
                columns[name] = getattr(self, name)
        if self.tested is not None:
            columns["tested"] = self._typed(self.tested)
        for rank, (nodes, answers, shares) in enumerate(self.evidence, 1):
            rows = pa.array(nodes, mask=nodes < 0)
            columns[f"evidence_{rank}_node"] = Cells(ids.typed.take(rows), ids.text.take(rows))
            columns[f"evidence_{rank}_{answer}"] = self._typed(answers)
            columns[f"evidence_{rank}_share"] = Cells.of(shares)
        if probabilities:
            if self.probabilities is None:
                raise ValueError("these predictions have no probabilities")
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
        write_table(path, [batch], CSV_DECIMALS if self.value is None else None)
