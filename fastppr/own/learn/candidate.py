"""What the search asks of a candidate."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastppr.own.member import Member


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a candidate may see in one training. `labels` [N] is -1 except at the nodes to train on.

    The labels of the `stopping` nodes, which are `answers`, only say when to stop.
    """

    labels: np.ndarray
    stopping: np.ndarray
    answers: np.ndarray
    deadline: float = math.inf  # On the clock of `time.monotonic`.
    error_to_beat: float = 1.0  # The lowest share of wrong answers of any candidate so far.
    on_epoch: Callable[[], object] = lambda: None
    last_deadline: float = math.inf  # The last fold's, which bounds work that all folds share.

    @property
    def train(self) -> np.ndarray:
        return np.flatnonzero(self.labels >= 0)

    @property
    def with_answers(self) -> np.ndarray:
        labels = self.labels.copy()
        labels[self.stopping] = self.answers
        return labels

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self.deadline


class Candidate(Protocol):
    """A way to label the nodes of one graph."""

    @property
    def name(self) -> str: ...

    def learn(self, lesson: Lesson) -> Member:
        """Start from nothing. Raises TimeoutError if there is no member at the deadline."""

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        """Bring the members that the folds gave up to date with a lesson of all the labels."""
