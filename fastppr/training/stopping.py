"""When to stop training, and which epoch to keep."""

import math
from dataclasses import dataclass


@dataclass
class EarlyStopping:
    """Stops after `patience` epochs that match neither the best accuracy nor the best loss.

    It keeps the most accurate epoch, and among equals the one of lowest loss.

    Attributes:
        watch_accuracy: If False, the loss alone decides when to stop and what to keep.
        every: Only one epoch in this many is judged, which saves the others' evaluations.
        margin: The share by which a loss must be below the best one to count as a match.
        penalised: Whether the loss includes the weight decay's term.
        floor: An epoch and an accuracy. From that epoch on, a lower accuracy stops the training.

    >>> rule = EarlyStopping(patience=1)
    >>> rule.observe(accuracy=0.8, loss=0.5), rule.observe(accuracy=0.7, loss=0.6), rule.exhausted
    (True, False, True)
    """

    patience: int
    watch_accuracy: bool = True
    every: int = 1
    margin: float = 0.0
    penalised: bool = True
    floor: tuple[int, float] = (0, 0.0)

    def __post_init__(self) -> None:
        if min(self.patience, self.every) < 1:
            raise ValueError(
                f"patience and every must be positive, got {self.patience} and {self.every}"
            )
        self.exhausted = False
        self._epoch = self._last_match = 0
        self._best, self._loss_to_match = (-math.inf, -math.inf), math.inf

    def observe(self, accuracy: float, loss: float) -> bool:
        """Record a judged epoch, and return whether it is now the one to keep."""
        self._epoch += self.every
        if loss <= self._loss_to_match:
            self._last_match, self._loss_to_match = self._epoch, (1 - self.margin) * loss
        if self.watch_accuracy and accuracy >= self._best[0]:
            self._last_match = self._epoch
        floor_epoch, floor_accuracy = self.floor
        hopeless = self._epoch >= floor_epoch and accuracy < floor_accuracy
        self.exhausted = hopeless or self._epoch - self._last_match >= self.patience
        rank = (accuracy if self.watch_accuracy else 0.0, -loss)
        keep = rank > self._best
        self._best = max(self._best, rank)
        return keep
