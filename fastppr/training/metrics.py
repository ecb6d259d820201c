"""The scores and statistics of Predict then Propagate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 1000


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """The longer side of the interval: the figure after ±."""
        return max(self.mean - self.low, self.high - self.mean)


def accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(predicted == labels))


def f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The harmonic mean of macro precision and macro recall, over the classes that occur."""
    size = int(max(predicted.max(), labels.max())) + 1
    hits, claimed, actual = (
        np.bincount(classes, minlength=size)
        for classes in (labels[predicted == labels], predicted, labels)
    )
    occurs = claimed + actual > 0
    precision, recall = (np.mean((hits / np.maximum(n, 1))[occurs]) for n in (claimed, actual))
    return float(2 * precision * recall / (precision + recall)) if hits.any() else 0.0


def bootstrap(values: Sequence[float] | np.ndarray) -> Estimate:
    """The mean of `values`, with the percentile interval of 1,000 seeded resamples."""
    if len(values) == 0:
        raise ValueError("an interval needs at least one value")
    means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    return Estimate(float(np.mean(values)), *np.percentile(means, [2.5, 97.5]).tolist())


def paired_t_test(first: Sequence[float], second: Sequence[float]) -> float | None:
    """The two-sided p-value for equal means of runs paired by position; None for under two."""
    from scipy.stats import ttest_rel  # slow to import, and training does not need it

    if len(first) != len(second):
        raise ValueError(f"paired runs must be equally many, got {len(first)} and {len(second)}")
    if len(first) < 2:
        return None
    differences = np.subtract(first, second)
    if np.allclose(differences, differences[0], rtol=0, atol=1e-12):
        return float(differences[0] == 0)
    return float(ttest_rel(first, second).pvalue)
