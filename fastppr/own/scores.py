"""What held-out labels say about the predictions of each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

ByClass = dict[str, dict[str, float]]  # each class's "precision", "recall" and "count" of labels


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
    average_precision: float | None = None  # Of the rarer class, if there is an `auc`.
    by_class: ByClass = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        low, high = self.interval
        text = (
            f"accuracy {self.accuracy:.1%} on {self.count:,} held-out labels "
            f"(95% interval over labels {low:.1%} to {high:.1%}); macro F1 {self.f1:.1%}; "
            + ("" if self.auc is None else f"AUC {self.auc:.3f}; ")
            + ("" if self.auc is None else f"average precision {self.average_precision:.3f}; ")
            + f"mean over classes {self.balanced_accuracy:.1%}; "
            f"always the commonest class {self.majority_accuracy:.1%}"
        )
        if self.untested_classes:
            text += f"; classes too small to test: {self.untested_classes:,}"
        return text


def of_classes(
    probabilities: np.ndarray, truth: np.ndarray, commonest: int, names: Sequence[str]
) -> HeldOut:
    """Judge `probabilities` [M, classes] by the classes `truth` [M]."""
    from fastppr.training import metrics  # That loads torch, which reading a file does not need.

    count, classes = probabilities.shape
    predicted, untested = probabilities.argmax(1), classes - len(np.unique(truth))
    accuracy = metrics.accuracy(predicted, truth)
    ranked = classes == 2 and not untested
    return HeldOut(
        count=count,
        accuracy=accuracy,
        interval=metrics.wilson_interval(accuracy, count),
        balanced_accuracy=metrics.balanced_accuracy(predicted, truth),
        majority_accuracy=float(np.mean(truth == commonest)),
        untested_classes=untested,
        f1=metrics.macro_f1(predicted, truth),
        auc=metrics.auc(probabilities, truth) if ranked else None,
        calibration_error=metrics.calibration_error(probabilities, truth),
        average_precision=metrics.average_precision(
            probabilities[:, 1 - commonest], truth != commonest
        )
        if ranked
        else None,
        by_class={names[at]: found for at, found in metrics.by_class(predicted, truth).items()},
    )


@dataclass(frozen=True)
class HeldOutValues:
    """The scores of a regression. `coverage` is the share of values inside their 90% interval.

    >>> print(HeldOutValues(200, 0.7, 1.25, 0.905))
    R² 0.700 on 200 held-out values; mean absolute error 1.25; 90.5% lie in their 90% interval
    """

    count: int
    r2: float
    mean_absolute_error: float
    coverage: float

    def __str__(self) -> str:
        return (
            f"R² {self.r2:.3f} on {self.count:,} held-out values; mean absolute error "
            f"{self.mean_absolute_error:.4g}; {self.coverage:.1%} lie in their 90% interval"
        )


def of_values(outcome: np.ndarray, truth: np.ndarray) -> HeldOutValues:
    """`outcome` [M, 3] has the values and their intervals. If `truth` never varies, R² is 0."""
    value, low, high = outcome.T
    r2 = 1 - np.mean((value - truth) ** 2) / truth.var() if truth.var() else 0.0
    error, covered = np.abs(value - truth).mean(), np.mean((low <= truth) & (truth <= high))
    return HeldOutValues(len(truth), float(r2), float(error), float(covered))


@dataclass(frozen=True)
class HeldOutTags:
    """The scores of nodes with several labels.

    Papers report `ranked_micro_f1`, for which each node takes as many labels as it really has.

    >>> print(HeldOutTags(50, 0.4, 0.3, 0.45))
    micro F1 40.0% on 50 held-out nodes; macro F1 30.0%; micro F1 45.0% at their true numbers
    """

    count: int
    micro_f1: float
    macro_f1: float
    ranked_micro_f1: float
    by_class: ByClass = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return (
            f"micro F1 {self.micro_f1:.1%} on {self.count:,} held-out nodes; macro F1 "
            f"{self.macro_f1:.1%}; micro F1 {self.ranked_micro_f1:.1%} at their true numbers"
        )


def likeliest(probabilities: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """Marks [M, classes] on each row's `counts` likeliest classes, or as many as it expects."""
    counts = probabilities.sum(1).round() if counts is None else counts
    return np.argsort(np.argsort(-probabilities, kind="stable")) < counts[:, None]


def of_tags(probabilities: np.ndarray, truth: np.ndarray, names: Sequence[str]) -> HeldOutTags:
    from fastppr.training import metrics

    chosen, ranked = likeliest(probabilities), likeliest(probabilities, truth.sum(1))
    return HeldOutTags(
        len(truth),
        metrics.micro_f1(chosen, truth),
        metrics.macro_f1(chosen, truth),
        metrics.micro_f1(ranked, truth),
        {names[at]: found for at, found in metrics.by_class(chosen, truth).items()},
    )
