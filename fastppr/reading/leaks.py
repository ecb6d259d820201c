"""A copy of the labels among the features would make the held-out accuracy a lie."""

import numpy as np
import scipy.sparse as sp

from fastppr.data import Dataset
from fastppr.reading.encoder import Encoder
from fastppr.reading.table import MANY


def copies_of_labels(graph: Dataset, encoder: Encoder, label: str, kept: set[str]) -> list[str]:
    """The columns that are constant within each class, if together they tell all classes apart.

    With few labels that can be chance, and only a column that is named `label` counts. The columns
    in `kept` never do. Both are in lower case.
    """
    values, classes = graph.features, graph.labels
    assert values is not None and classes is not None
    nodes = np.flatnonzero(classes >= 0)
    _, firsts, sizes = np.unique(classes[nodes], return_index=True, return_counts=True)
    examples = nodes[firsts]  # a node of each class
    telling = len(nodes) - len(sizes) >= MANY and np.count_nonzero(sizes > 1) > 1

    def follows_class(block: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.ravel((block[rows] != block[examples[classes[rows]]]).sum(axis=0)) == 0

    # A few nodes rule out nearly every feature, which spares a copy of them all.
    suspect = follows_class(values, nodes[:1000])
    suspect[suspect] = follows_class(values[:, np.flatnonzero(suspect)], nodes)
    by_class = sp.csc_array(values[examples])
    suspect &= np.ravel((by_class.max(axis=0) != by_class.min(axis=0)).toarray())
    names = []
    for column, features in encoder.places():
        name = column.name.casefold()
        if name in kept or not (telling or (name == label and not name.isdecimal())):
            suspect[features] = False
        elif suspect[features].any():
            names.append(column.name)
    codes = np.unique(by_class[:, np.flatnonzero(suspect)].toarray(), axis=0) if names else ()
    return names if len(codes) == len(sizes) else []
