"""Setting labels aside, and what they say about the predictions."""

from dataclasses import dataclass

import numpy as np

PARTS = 5  # One label in this many is held out, and the rest are dealt into this many folds.
ENOUGH_TO_VALIDATE = 1000  # No further fold is used once the folds hold this many labels.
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
        if len(part) and sum(map(len, folds)) < ENOUGH_TO_VALIDATE:
            folds.append(part)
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


@dataclass(frozen=True)
class HeldOut:
    """Scores, from 0 to 1, on labels that had no part in the predictions that they judge.

    >>> from fastppr import own
    >>> edges = [(node, node + 2) for node in range(18)]
    >>> held_out = own.train(edges, {node: node % 2 for node in range(20)}).held_out
    >>> held_out.count, held_out.accuracy, held_out.f1, held_out.auc
    (4, 1.0, 1.0, 1.0)
    """

    count: int
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%.
    balanced_accuracy: float  # The mean over the classes that were tested.
    majority_accuracy: float  # That of always naming the class that is commonest in training.
    untested_classes: int
    f1: float  # `training.macro_f1`, the mean of the classes' F1 scores.
    auc: float | None  # The area under the ROC curve, if there are two classes and both are tested.
    calibration_error: float

    def __str__(self) -> str:
        low, high = self.interval
        text = (
            f"accuracy {self.accuracy:.1%} on {self.count:,} held-out labels "
            f"(95% interval {low:.1%} to {high:.1%}); macro F1 {self.f1:.1%}; "
            + ("" if self.auc is None else f"AUC {self.auc:.3f}; ")
            + f"mean over classes {self.balanced_accuracy:.1%}; "
            f"always the commonest class {self.majority_accuracy:.1%}"
        )
        if self.untested_classes:
            text += f"; classes too small to test: {self.untested_classes:,}"
        return text


def score(probabilities: np.ndarray, truth: np.ndarray, commonest: int) -> HeldOut | None:
    """Judge `probabilities` [M, classes] by the classes `truth` [M]. None if M is 0."""
    from fastppr.training import metrics  # That loads torch, which reading a file does not need.

    count, classes = probabilities.shape
    if not count:
        return None
    predicted, untested = probabilities.argmax(1), classes - len(np.unique(truth))
    accuracy = metrics.accuracy(predicted, truth)
    return HeldOut(
        count=count,
        accuracy=accuracy,
        interval=metrics.wilson_interval(accuracy, count),
        balanced_accuracy=metrics.balanced_accuracy(predicted, truth),
        majority_accuracy=float(np.mean(truth == commonest)),
        untested_classes=untested,
        f1=metrics.macro_f1(predicted, truth),
        auc=metrics.auc(probabilities, truth) if classes == 2 and not untested else None,
        calibration_error=metrics.calibration_error(probabilities, truth),
    )
