"""A copy of the labels among the features would make the held-out accuracy a lie."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.reading.node_features import FeatureRows
from fastppr.reading.table import MANY, listing


def refuse_copies(
    features: FeatureRows, classes: np.ndarray, label: str, targets: np.ndarray | None
) -> None:
    """`classes` [N] is -1 where unknown, and `label` is the name of its column.

    If there are `targets`, then `classes` holds row numbers of those.
    """

    def copies(nodes: np.ndarray) -> list[str]:
        if targets is None:
            return _copies(features, nodes, classes, label)
        return _in_step(features, nodes[:1000], targets[classes[nodes[:1000]]])

    nodes = np.flatnonzero(classes >= 0)
    names = copies(nodes)
    # One empty cell would hide a copy, so the nodes that have none are tried by themselves.
    complete = nodes[features.values[:, features.encoder.gap_features].sum(axis=1)[nodes] == 0]
    if not names and len(nodes) / 2 <= len(complete) < len(nodes):
        names = copies(complete)
    if names:
        raise ValueError(
            f"{features.origin}: the labels can be read off the columns {listing(names)}; leave "
            f"them out, as {argument('ignore_columns', names)} does in a table, or pass "
            f"{argument('keep_columns', names)} if they are real features"
        )


def _copies(features: FeatureRows, nodes: np.ndarray, classes: np.ndarray, label: str) -> list[str]:
    """The columns that are constant within each class, if together they tell all classes apart.

    With few labels that can be chance, and only a column that is named `label` counts.
    """
    _, firsts, members, sizes = np.unique_all(classes[nodes])
    values, examples = features.values, nodes[firsts]  # a node of each class
    telling = len(nodes) - len(sizes) >= MANY and np.count_nonzero(sizes > 1) > 1

    def follows_class(block: Any, rows: slice) -> np.ndarray:
        return np.ravel((block[nodes[rows]] != block[examples[members[rows]]]).sum(axis=0)) == 0

    # A few nodes rule out nearly every feature, which spares a copy of them all.
    suspect = follows_class(values, slice(1000))
    suspect[suspect] = follows_class(values[:, np.flatnonzero(suspect)], slice(None))
    by_class = sp.csc_array(values[examples])
    suspect &= np.ravel((by_class.max(axis=0) != by_class.min(axis=0)).toarray())
    names, kept = [], {name.casefold() for name in features.vouched}
    for column, places in features.encoder.places():
        name = column.name.casefold()
        if name in kept or not (telling or (name == label.casefold() and not name.isdecimal())):
            suspect[places] = False
        elif suspect[places].any():
            names.append(column.name)
    codes = np.unique(by_class[:, np.flatnonzero(suspect)].toarray(), axis=0) if names else ()
    return names if len(codes) == len(sizes) else []


def _in_step(features: FeatureRows, nodes: np.ndarray, targets: np.ndarray) -> list[str]:
    """The columns that order the nodes just as a target does, as its logarithm would."""

    def ranks(values: np.ndarray) -> np.ndarray:
        found = pd.DataFrame(values).rank().to_numpy() - (len(values) + 1) / 2
        return found / np.linalg.norm(found, axis=0).clip(1e-9)

    telling = targets[:, np.count_nonzero(targets != np.median(targets, axis=0), axis=0) >= MANY]
    values = sp.csr_array(features.values[nodes])
    suspect = (values != 0).sum(axis=0) >= MANY  # This spares a dense copy of most words.
    correlations = ranks(values[:, suspect].toarray()).T @ ranks(telling)
    suspect[suspect] = (np.abs(correlations) > 1 - 1e-6).any(axis=1)
    kept = {name.casefold() for name in features.vouched}
    names = (column.name for column, places in features.encoder.places() if suspect[places].any())
    return [name for name in names if name.casefold() not in kept]
