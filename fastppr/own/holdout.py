"""Setting labels aside, and what they say about the accuracy."""

from dataclasses import dataclass

import numpy as np

from fastppr.data import Split

SHARE = 5  # one label in this many is held out, and as many again stop the training


def hold_out(labels: np.ndarray, seed: int) -> Split:
    """Split the labelled nodes in each class's proportions. Every class keeps one to train on."""
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    shared = np.bincount(labels[nodes])[labels[nodes]] > 1
    # Deal them out like cards. Neighbours are never both set aside, so two members are enough.
    turn = np.where(shared, (np.cumsum(shared) - 1) % SHARE, 0)
    test, stopping = turn == 1, turn == 3
    return Split(nodes[~(test | stopping)], nodes[stopping], nodes[test])


@dataclass(frozen=True)
class HeldOut:
    """Scores on labels that served neither training nor stopping."""

    count: int
    accuracy: float
    interval: tuple[float, float]  # Wilson's, at 95%
    balanced_accuracy: float  # the mean over the classes that were tested
    majority_accuracy: float  # of always naming the class that is commonest in training
    untested_classes: int

    def __str__(self) -> str:
        low, high = self.interval
        text = (
            f"accuracy {self.accuracy:.1%} on {self.count:,} held-out labels "
            f"(95% interval {low:.1%} to {high:.1%}); mean over classes "
            f"{self.balanced_accuracy:.1%}; always the commonest class {self.majority_accuracy:.1%}"
        )
        if self.untested_classes:
            text += f"; classes too small to test: {self.untested_classes:,}"
        return text


def score(predicted: np.ndarray, labels: np.ndarray, split: Split) -> HeldOut | None:
    """None if no label could be held out."""
    truth, n = labels[split.test], len(split.test)
    if not n:
        return None
    right = predicted[split.test] == truth
    p, z = float(right.mean()), 1.96
    centre, margin = p + z * z / (2 * n), z * (p * (1 - p) / n + z * z / (4 * n * n)) ** 0.5
    low, high = (min(max((centre + sign * margin) / (1 + z * z / n), 0), 1) for sign in (-1, 1))
    sizes = np.bincount(truth, minlength=labels.max() + 1)
    recall = np.bincount(truth, right, len(sizes))[sizes > 0] / sizes[sizes > 0]
    majority = np.mean(truth == np.bincount(labels[split.train]).argmax())
    return HeldOut(n, p, (low, high), float(recall.mean()), float(majority), int(sum(sizes == 0)))
