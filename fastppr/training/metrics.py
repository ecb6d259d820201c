"""Every score of predictions, and the statistics of repeated runs."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

CONFIDENCE_BINS = 10
RESAMPLES = 1000
# The percentile bootstrap covers 85% of the time at 5 runs, 93% at 20 and about 95% from here on.
FEWEST_RUNS_TO_BOOTSTRAP = 100


class Estimate(NamedTuple):
    """A mean and its 95% interval.

    >>> Estimate(mean=10.0, low=9.0, high=12.0).margin
    2.0
    """

    mean: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """The longer side of the interval: the figure after ±."""
        return max(self.mean - self.low, self.high - self.mean)


def accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The share of the classes `predicted` [M] that equal `labels` [M].

    >>> accuracy(np.array([0, 1, 1, 1]), np.array([0, 0, 1, 1]))
    0.75
    """
    return float(np.mean(predicted == labels))


def _all_counts(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[3, classes]: how often each is found, is predicted, and is the label.

    Both arguments hold classes [M], or both hold boolean marks [M, classes].
    """
    if labels.ndim == 2:
        return np.stack([predicted & labels, predicted, labels]).sum(axis=1)
    size = int(max(predicted.max(), labels.max())) + 1
    sets = labels[predicted == labels], predicted, labels
    return np.stack([np.bincount(classes, minlength=size) for classes in sets])


def _class_counts(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The counts of the classes that occur."""
    counts = _all_counts(predicted, labels)
    return counts[:, counts.any(axis=0)]


def f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The paper's F1: the harmonic mean of macro precision and macro recall.

    Both are means over the classes that occur. `macro_f1` is the more usual score.

    >>> round(f1(np.array([0, 1, 1, 1]), np.array([0, 0, 1, 1])), 3)
    0.789
    """
    hits, claimed, actual = _class_counts(predicted, labels)
    precision, recall = (np.mean(hits / np.maximum(n, 1)) for n in (claimed, actual))
    return float(2 * precision * recall / (precision + recall)) if hits.any() else 0.0


def macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean of the F1 scores of the classes that occur, as in scikit-learn.

    >>> round(macro_f1(np.array([0, 1, 1, 1]), np.array([0, 0, 1, 1])), 3)
    0.733
    """
    hits, claimed, actual = _class_counts(predicted, labels)
    return float(np.mean(2 * hits / (claimed + actual)))


def balanced_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean of the accuracies of the classes among `labels`."""
    hits, _, actual = _class_counts(predicted, labels)
    return float(np.mean(hits[actual > 0] / actual[actual > 0]))


def micro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The F1 score of all the classes' counts together."""
    hits, claimed, actual = _all_counts(predicted, labels).sum(axis=1)
    return float(2 * hits / max(claimed + actual, 1))


def by_class(predicted: np.ndarray, labels: np.ndarray) -> dict[int, dict[str, float]]:
    """The precision, recall and count of each class that occurs. 0 of 0 counts as 0."""
    return {
        at: {"precision": hits / max(claimed, 1), "recall": hits / max(count, 1), "count": count}
        for at, (hits, claimed, count) in enumerate(_all_counts(predicted, labels).T.tolist())
        if claimed or count
    }


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    """The mean, over the `positive` [M] cases, of the precision among all that score as high."""
    at_least = [
        len(s) - np.searchsorted(np.sort(s), scores[positive]) for s in (scores[positive], scores)
    ]
    return float(np.mean(at_least[0] / at_least[1]))


def auc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The chance that `probabilities` [M, 2] rank a node of class 1 above one of class 0.

    A tie counts half. Nodes are ranked by their odds, which still differ where a probability has
    been rounded to 1.
    """
    logs = np.log(probabilities.clip(1e-45), dtype=float)
    odds = logs[:, 1] - logs[:, 0]
    negatives, positives = np.sort(odds[labels == 0]), odds[labels == 1]
    beaten = [np.searchsorted(negatives, positives, side) for side in ("left", "right")]
    return float(np.mean(beaten) / len(negatives))


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten equal ranges of confidence."""
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels))


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a `share` among `count` cases. SciPy's takes a second to import."""
    pull = NormalDist().inv_cdf(0.975) ** 2 / count
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)


def mean_interval(values: Sequence[float] | np.ndarray) -> Estimate:
    """The mean of the runs' `values`, with a 95% interval.

    Below 100 runs the interval is Student's t. From 100 on it is the paper's percentile bootstrap
    of 1,000 seeded resamples. One run says nothing about the spread, so its interval is unbounded.

    >>> estimate = mean_interval([0.84, 0.85, 0.86, 0.85, 0.85])
    >>> f"{estimate.mean:.3f} ± {estimate.margin:.3f}"
    '0.850 ± 0.009'
    """
    from scipy.special import stdtrit  # slow to import, and training does not need it

    runs = len(values)
    if runs == 0:
        raise ValueError("an interval needs at least one value")
    mean = float(np.mean(values))
    if runs == 1:
        return Estimate(mean, -math.inf, math.inf)
    if runs < FEWEST_RUNS_TO_BOOTSTRAP:
        margin = float(stdtrit(runs - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(runs))
        return Estimate(mean, mean - margin, mean + margin)
    means = np.random.default_rng(0).choice(values, (RESAMPLES, runs)).mean(axis=1)
    return Estimate(mean, *np.percentile(means, [2.5, 97.5]).tolist())


bootstrap = mean_interval  # The paper's protocol knows the interval by this name.


def paired_t_test(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value for equal means of runs paired by position; None for under two.

    >>> round(paired_t_test([0.85, 0.84, 0.87], [0.83, 0.83, 0.84]), 3)
    0.074
    """
    from scipy.stats import ttest_rel  # slow to import, and training does not need it

    if len(first) != len(second):
        raise ValueError(f"paired runs must be equally many, got {len(first)} and {len(second)}")
    if len(first) < 2:
        return None
    differences = np.subtract(first, second)
    if np.allclose(differences, differences[0], rtol=0, atol=1e-12):
        return float(differences[0] == 0)
    return float(ttest_rel(first, second).pvalue)
