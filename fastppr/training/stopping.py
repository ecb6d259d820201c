"""When to stop training, and which epoch to keep."""

import math


class EarlyStopping:
    """Stops after `patience` epochs that match neither the best accuracy nor the best loss.

    It keeps the most accurate epoch, and among equals the one of lowest loss. Without
    `watch_accuracy`, the loss alone decides both.
    """

    def __init__(self, patience: int, watch_accuracy: bool = True) -> None:
        self._patience = self._left = patience
        self._watch_accuracy = watch_accuracy
        self._best = (-math.inf, -math.inf)
        self._lowest_loss = math.inf

    @property
    def exhausted(self) -> bool:
        return self._left <= 0

    def observe(self, accuracy: float, loss: float) -> bool:
        """Record an epoch, and return whether it is now the one to keep."""
        accurate = self._watch_accuracy and accuracy >= self._best[0]
        self._left = self._patience if accurate or loss <= self._lowest_loss else self._left - 1
        self._lowest_loss = min(self._lowest_loss, loss)
        rank = (accuracy if self._watch_accuracy else 0.0, -loss)
        keep = rank > self._best
        self._best = max(self._best, rank)
        return keep
