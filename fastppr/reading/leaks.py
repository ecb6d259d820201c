"""A copy of the labels among the features would make the held-out accuracy a lie."""

import re

import numpy as np
import scipy.sparse as sp

from fastppr.data import Dataset
from fastppr.reading.encoder import COUNTED, Encoder
from fastppr.reading.numbers import TRUTH, is_number
from fastppr.reading.table import MANY, means


def copied_column(graph: Dataset, encoder: Encoder, label: str) -> str | None:
    """The name of a column that has one value for each class and is a copy of them, if any.

    Numbers count as a copy if they are the labels' own, or if the column's name is like `label`.
    """
    values, classes, names = graph.features, graph.labels, graph.class_names
    assert values is not None and classes is not None and names is not None
    nodes = np.flatnonzero(classes >= 0)
    examples = nodes[np.unique(classes[nodes], return_index=True)[1]]  # a node of each class

    def follows_class(block: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.ravel((block[rows] != block[examples[classes[rows]]]).sum(axis=0)) == 0

    # A few nodes rule out nearly every feature, which spares a copy of them all.
    suspect = follows_class(values, nodes[:1000])
    suspect[suspect] = follows_class(values[:, np.flatnonzero(suspect)], nodes)
    by_class = sp.csc_array(values[examples])
    filled = np.diff(by_class.indptr)
    codes = [TRUTH.get(name.casefold(), name) for name in map(str, names)]
    numbers = np.array([c if re.fullmatch(r"-?\d+(\.\d+)?", c) else "nan" for c in codes], "f4")
    label = "" if is_number(label) else label.casefold()
    for column, place in encoder.places():
        if not suspect[place].all() or filled[place].sum() < max(len(names) - 1, 1):
            continue
        block, name = by_class[:, place].toarray(), column.name.casefold()
        named = means(name, "label") or (label and label in name)
        telling = named or column.kind in COUNTED or (block[:, 0] == numbers).all()
        repeated = len(nodes) - len(names) >= MANY
        if len(np.unique(block, axis=0)) == len(names) and (
            name == label or (repeated and telling)
        ):
            return column.name
    return None
