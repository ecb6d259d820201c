"""A copy of the labels among the features would make the held-out accuracy a lie."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr.reading.encoder import COUNTED
from fastppr.reading.features import FeatureRows
from fastppr.reading.numbers import is_number
from fastppr.reading.table import MANY, means


def copied_column(features: FeatureRows, classes: np.ndarray, names: Any, label: str) -> str | None:
    """The name of a column that has one value for each class and is a copy of them, if any.

    Numbers count as a copy if they are the labels' own, or if the column is named like the labels.
    `classes` [N] is -1 where unknown, `names` has the classes' names and `label` their column's.
    """
    values, nodes = features.values, np.flatnonzero(classes >= 0)
    examples = nodes[np.unique(classes[nodes], return_index=True)[1]]

    def constant(block: Any, rows: np.ndarray) -> np.ndarray:
        return np.ravel((block[rows] != block[examples[classes[rows]]]).sum(axis=0)) == 0

    # A few nodes rule out nearly every feature, which spares a copy of them all.
    settled = constant(values, nodes[:1000])
    settled[settled] = constant(values[:, np.flatnonzero(settled)], nodes)
    by_class, start = sp.csc_array(values[examples]), 0
    repeated = len(nodes) - len(names) >= MANY
    numbers = np.array([n if n.lstrip("-").isdecimal() else "nan" for n in names], np.float32)
    label = "" if is_number(label) else label.casefold()
    columns = [(c.name, c.kind, len(c.feature_names)) for c in features.encoder.columns]
    for name, kind, width in columns or [(str(at + 1), "", 1) for at in range(values.shape[1])]:
        block, start = slice(start, start + width), start + width
        if len(names) < 2 or by_class.indptr[start] - by_class.indptr[block.start] < len(names) - 1:
            continue
        if settled[block].all() and len(np.unique(by_class[:, block].toarray(), axis=0)) == len(
            names
        ):
            own = (by_class[:, [block.start]].toarray().ravel() == numbers).all()
            named = means(name, "label") or (label and label in name.casefold())
            if name.casefold() == label or (repeated and (own or named or kind in COUNTED)):
                return name
    return None
