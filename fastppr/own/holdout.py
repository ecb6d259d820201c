"""Setting labels aside, and what they say about the predictions."""

from dataclasses import dataclass

import numpy as np

PARTS = 5  # One label in this many is held out, and the rest are dealt into this many folds.
ENOUGH_TO_VALIDATE = 1000  # No further fold is used once the folds hold this many labels.
LARGEST_FOLD = 3000
CONFIDENCE_BINS = 10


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
    f1: float  # The mean of the classes' F1 scores.
    auc: float | None  # The area under the ROC curve, if there are two classes and both are tested.
    calibration_error: float

    def __str__(self) -> str:
        low, high = self.interval
        text = (
            f"accuracy {self.accuracy:.1%} on {self.count:,} held-out labels "
            f"(95% interval {low:.1%} to {high:.1%}); F1 {self.f1:.1%}; "
            + ("" if self.auc is None else f"AUC {self.auc:.3f}; ")
            + f"mean over classes {self.balanced_accuracy:.1%}; "
            f"always the commonest class {self.majority_accuracy:.1%}"
        )
        if self.untested_classes:
            text += f"; classes too small to test: {self.untested_classes:,}"
        return text


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal ranges of confidence."""
    confidence, right = probabilities.max(1), probabilities.argmax(1) == truth
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(truth))


def score(probabilities: np.ndarray, truth: np.ndarray, commonest: int) -> HeldOut | None:
    """Judge `probabilities` [M, classes] by the classes `truth` [M]. None if M is 0."""
    from scipy import stats  # It is slow to import, and predicting does not need it.

    count, classes = probabilities.shape
    if not count:
        return None
    predicted = probabilities.argmax(1)
    hits, claimed, actual = (
        np.bincount(found, minlength=classes)
        for found in (truth[predicted == truth], predicted, truth)
    )
    tested, occurring = actual > 0, actual + claimed > 0
    interval = stats.binomtest(int(hits.sum()), count).proportion_ci(method="wilson")
    auc = None
    if classes == 2 and tested.all():
        odds = np.subtract(*np.log(probabilities.T[::-1].clip(1e-45), dtype=float))
        wins = stats.mannwhitneyu(odds[truth == 1], odds[truth == 0], method="asymptotic")
        auc = float(wins.statistic / actual.prod())
    return HeldOut(
        count=count,
        accuracy=float(hits.sum() / count),
        interval=(float(interval.low), float(interval.high)),
        balanced_accuracy=float(np.mean(hits[tested] / actual[tested])),
        majority_accuracy=float(actual[commonest] / count),
        untested_classes=int(np.sum(~tested)),
        f1=float(np.mean(2 * hits[occurring] / (actual + claimed)[occurring])),
        auc=auc,
        calibration_error=calibration_error(probabilities, truth),
    )
