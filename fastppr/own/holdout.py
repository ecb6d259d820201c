"""Setting labels aside, to test a model and to choose it."""

import numpy as np

PARTS = 5  # One label in this many is held out, and the rest are dealt into this many folds.
ENOUGH_TO_VALIDATE = 1000  # No further fold is used once the folds hold this many labels.
ENOUGH_RARE = 50  # ... of which this many are outside the commonest class.
LARGEST_FOLD = 3000


def _deal(labels: np.ndarray, nodes: np.ndarray, seed: int) -> list[np.ndarray]:
    """Five parts of `nodes`, each in the classes' proportions and in random order.

    No part has all of a class, so a class with one member is in none.
    """
    nodes = np.random.default_rng(seed).permutation(nodes)
    nodes = nodes[np.bincount(labels[nodes])[labels[nodes]] > 1]
    turn = np.empty(len(nodes), int)
    turn[np.argsort(labels[nodes], kind="stable")] = np.arange(len(nodes)) % PARTS
    return [nodes[turn == part] for part in range(PARTS)]


def hold_out(labels: np.ndarray, seed: int) -> np.ndarray:
    """A fifth of the labelled nodes. Every class keeps a member to train on."""
    return _deal(labels, np.flatnonzero(labels >= 0), seed)[0]


def validation_folds(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Disjoint sets of labelled nodes. If no label can be spared, there is one empty set."""
    parts = _deal(labels, np.flatnonzero(labels >= 0), seed)
    folds = [parts[0][:LARGEST_FOLD]]
    for part in parts[1:]:
        sizes = np.bincount(labels[np.concatenate(folds)], minlength=1)
        rare = sizes.sum() - sizes.max() if labels.max() else ENOUGH_RARE
        if len(part) and (sizes.sum() < ENOUGH_TO_VALIDATE or rare < ENOUGH_RARE):
            folds.append(part[:LARGEST_FOLD])
    return folds


def only(labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The labels [N] of `nodes`, and -1 elsewhere."""
    kept = np.full_like(labels, -1)
    kept[nodes] = labels[nodes]
    return kept


def without(labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The labels [N], with -1 at `nodes`."""
    kept = labels.copy()
    kept[nodes] = -1
    return kept
