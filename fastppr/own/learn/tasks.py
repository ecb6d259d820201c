"""What is predicted: a loss, with the scores of its predictions and their form in the output.

Whatever the task, `labels` [N] holds an integer for each labelled node and -1 elsewhere, and a
candidate gives scores [N, width]. Only the task knows what these stand for.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fastppr.own import scores as held_out
from fastppr.reading.keywords import CLASSIFICATION, MULTILABEL, REGRESSION

DOUBT = 0.05  # This share is spread over all classes, so that a mean of labels rules none out.
COVERAGE = 0.9  # of the interval around a number
SKEWED = 3.0  # Numbers with more skewness than this have a heavy tail. An exponential one has 2.


@dataclass(frozen=True, eq=False)
class Task:
    """One of the `classes`. A label is the number of its class, and scores are logits.

    In the other tasks a label is a row number of `table`, and scores are in `units` that `units_of`
    chose in training.
    """

    name: ClassVar[str] = CLASSIFICATION
    classes: list[str]
    table: Any = None
    units: Any = None

    @property
    def width(self) -> int:
        return len(self.classes)

    @staticmethod
    def units_of(table: Any, labels: np.ndarray) -> np.ndarray | None:
        return None

    def targets(self, labels: Tensor) -> Tensor:
        """What a perfect model would expect [M, width] at nodes with these `labels` [M]."""
        return (labels[:, None] == torch.arange(self.width, device=labels.device)).float()

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The negative log-likelihood [M] of each label."""
        return F.cross_entropy(scores, labels, reduction="none")

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return self.losses(scores, labels).mean()

    def expected(self, scores: Tensor) -> Tensor:
        """The mean of the targets that `scores` stand for: here the classes' probabilities."""
        return scores.softmax(1)

    def scores_of(self, means: Tensor, doubt: float = DOUBT) -> Tensor:
        """The inverse of `expected`, but for the `doubt`."""
        return (means + doubt / self.width).log()

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """The scores [width] of a node that nothing is known about, after these `labels` [M]."""
        logs = np.log1p(np.bincount(labels, minlength=self.width))
        return logs - logs.mean()

    def weights(self, labels: np.ndarray) -> np.ndarray:
        """What each of `labels` [M] counts for when it is spread over the graph.

        Unweighted, a class with many labels floods the graph; evened out fully, rare ones do.
        """
        return np.bincount(labels)[labels] ** -0.5

    def margin(self, expected: Tensor, labels: np.ndarray) -> float:
        """Half the width of an interval. A node may have several of the rows."""
        return 0.0

    def outcome(self, expected: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """What `scored` and `columns` take: here the probabilities [N, width]."""
        return expected

    def scored(self, outcome: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> Any:
        """The scores of `outcome` on held-out `labels`, after training on the labels `trained`."""
        return held_out.of_classes(
            outcome, labels, int(np.bincount(trained).argmax()), self.classes
        )

    def names(self, labels: np.ndarray) -> np.ndarray:
        """What the user gave for these `labels` [M]."""
        return np.array(self.classes, object)[labels]

    def guesses(self, outcome: np.ndarray) -> np.ndarray:
        """The predictions [M], in the form of `names`."""
        return self.names(outcome.argmax(1))

    def certain(self, labels: np.ndarray) -> np.ndarray:
        """The outcome of nodes whose `labels` are known."""
        return self.targets(torch.from_numpy(labels)).numpy()

    def columns(
        self, answers: np.ndarray, outcome: np.ndarray, known: np.ndarray
    ) -> dict[str, Any]:
        """Fields of `Predictions`. `answers` are guesses, except at the `known` nodes."""
        confidence = np.where(known, 1, outcome.max(1))
        return {"label": answers, "confidence": confidence, "probabilities": outcome}


class _FromTable(Task):
    """Scores of 0 stand for the mean of the known targets."""

    def prior(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(self.width)

    def weights(self, labels: np.ndarray) -> np.ndarray:
        return np.ones(len(labels))


class Numbers(_FromTable):
    """Scores are standardised values, or if those have a heavy tail, standardised arcsinh(value /
    bend), which grows as a logarithm beyond the bend.

    The units are the bend or 0, and the bent values' mean, standard deviation, least and greatest.
    """

    name = REGRESSION

    @staticmethod
    def units_of(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
        values = table[labels]
        deviations = (values - values.mean()) / (values.std() or 1.0)
        bend = np.median(np.abs(values[values != 0])) if np.mean(deviations**3) > SKEWED else 0.0
        values = _bent(values, bend)
        return np.array([bend, values.mean(), values.std() or 1.0, values.min(), values.max()])

    def targets(self, labels: Tensor) -> Tensor:
        bend, mean, deviation = self.units[:3]
        values = (_bent(self.table[labels.cpu().numpy()], bend) - mean) / deviation
        return torch.tensor(values, dtype=torch.float32, device=labels.device)

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        return (scores - self.targets(labels)).square().sum(1)

    def expected(self, scores: Tensor) -> Tensor:
        """It stays among the known values, for at an odd node a linear model can be far off."""
        return scores.clamp(*(self.units[3:] - self.units[1]) / self.units[2])

    def scores_of(self, means: Tensor, doubt: float = DOUBT) -> Tensor:
        return means

    def margin(self, expected: Tensor, labels: np.ndarray) -> float:
        """The quantile of the errors that split conformal prediction prescribes."""
        errors = self.losses(expected, torch.tensor(labels)).sqrt()
        count = len(np.unique(labels))
        level = min(math.ceil(COVERAGE * (count + 1)) / count, 1)
        return float(np.quantile(errors.numpy(), level, method="inverted_cdf"))

    def outcome(self, expected: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """[N, 3]: the value, and the ends of its interval."""
        bend, mean, deviation, least, _ = self.units
        values = mean + deviation * (expected + margins[:, None] * [0, -1, 1])
        values = bend * np.sinh(values) if bend else values
        return values.clip(0) if least >= 0 else values

    def scored(self, outcome: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> Any:
        return held_out.of_values(outcome, self.names(labels))

    def names(self, labels: np.ndarray) -> np.ndarray:
        return self.table[labels, 0]

    def guesses(self, outcome: np.ndarray) -> np.ndarray:
        return outcome[:, 0].copy()

    def certain(self, labels: np.ndarray) -> np.ndarray:
        return self.table[labels]

    def columns(
        self, answers: np.ndarray, outcome: np.ndarray, known: np.ndarray
    ) -> dict[str, Any]:
        return {"value": answers, "low": outcome[:, 1], "high": outcome[:, 2]}


def _bent(values: np.ndarray, bend: float) -> np.ndarray:
    return np.arcsinh(values / bend) if bend else values


class Tags(_FromTable):
    """Any number of the classes. Scores are log-odds less the units, which are the usual ones."""

    name = MULTILABEL

    @staticmethod
    def units_of(table: np.ndarray, labels: np.ndarray) -> np.ndarray:
        counts = table[labels].sum(0)
        return np.log((counts + 0.5) / (len(labels) - counts + 0.5))

    def targets(self, labels: Tensor) -> Tensor:
        marks = self.table[labels.cpu().numpy()]
        return torch.tensor(marks, dtype=torch.float32, device=labels.device)

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        logits, targets = scores + scores.new_tensor(self.units), self.targets(labels).to(scores)
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)

    def expected(self, scores: Tensor) -> Tensor:
        return (scores + scores.new_tensor(self.units)).sigmoid()

    def scores_of(self, means: Tensor, doubt: float = DOUBT) -> Tensor:
        usual = means.new_tensor(self.units)
        return means.lerp(usual.sigmoid(), doubt).logit(1e-6) - usual

    def scored(self, outcome: np.ndarray, labels: np.ndarray, trained: np.ndarray) -> Any:
        return held_out.of_tags(outcome, self.table[labels], self.classes)

    def names(self, labels: np.ndarray) -> np.ndarray:
        return self._lists(self.table[labels])

    def guesses(self, outcome: np.ndarray) -> np.ndarray:
        return self._lists(held_out.likeliest(outcome))

    def columns(
        self, answers: np.ndarray, outcome: np.ndarray, known: np.ndarray
    ) -> dict[str, Any]:
        return {"label": answers, "probabilities": outcome}

    def _lists(self, marks: np.ndarray) -> np.ndarray:
        names = np.array(self.classes, object)
        return np.fromiter((names[row].tolist() for row in marks), object, len(marks))


BY_NAME = {task.name: task for task in (Task, Numbers, Tags)}
