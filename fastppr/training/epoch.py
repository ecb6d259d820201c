"""One epoch: Adam's updates on the training nodes, then the scores of the stopping nodes.

Nothing here reads a value back to the host, so that an epoch can be captured as a CUDA graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastppr.settings import Settings
from fastppr.training.optimizer import Optimizer, decayed_matrices
from fastppr.training.schedule import can_be_captured
from fastppr.training.snapshots import Average
from fastppr.training.stopping import EarlyStopping

Batch = Callable[[], tuple[Tensor, Tensor]]  # Computes the logits [M, classes] and labels [M].
Loss = Callable[[Tensor, Tensor], Tensor]  # The mean loss of such logits and labels.


def accuracy_of(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) == labels).mean(dtype=logits.dtype)


class Epoch:
    """Calling it runs an epoch and returns [accuracy, loss] as a tensor.

    Those are the stopping nodes' scores after the updates. Without such nodes, or where `rule`
    skips the epoch, they are 0 and the last training loss. `judged` is the model that they belong
    to: `model` itself or, with `average`, its mean over the last epochs.
    """

    def __init__(
        self,
        model: nn.Module,
        inputs: Sequence[Any],
        labels: Tensor,
        train: Tensor,
        stopping: Tensor | None,
        settings: Settings,
        rule: EarlyStopping,
        average: bool = False,
        loss: Loss = F.cross_entropy,
    ) -> None:
        # A replay repeats one epoch exactly, so nothing in it may depend on the epoch's number.
        self.capturable = can_be_captured(model) and rule.every == 1 and not average
        self._model, self._every, self._count = model, rule.every, 0
        self._optimizer = Optimizer(model, settings, self.capturable)
        self._average = Average(model) if average else None
        self.judged = self._average.model if self._average else model
        self._train = _training_batches(model, inputs, labels, train)
        self._stopping = [] if stopping is None else _batches(self.judged, inputs, labels, stopping)
        self._penalised = decayed_matrices(self.judged, settings.decay) if rule.penalised else []
        self._weight_decay, self._loss = settings.weight_decay, loss

    def __call__(self) -> Tensor:
        self._count += 1
        loss = self._update()
        if self._stopping and self._count % self._every == 0:
            return self._evaluate()
        return torch.stack([torch.zeros_like(loss), loss])

    def _update(self) -> Tensor:
        self._model.train()
        count = len(self._train)
        for number in torch.randperm(count).tolist() if count > 1 else [0]:
            with torch.enable_grad():
                loss = self._loss(*_computed(self._train[number]))
            loss.backward()
            self._optimizer.step()
        if self._average:
            self._average.update(self._count)
        return loss.detach()

    @torch.no_grad()
    def _evaluate(self) -> Tensor:
        self.judged.eval()
        parts = [_computed(batch) for batch in self._stopping]
        logits, labels = map(torch.cat, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        loss = self._loss(logits, labels)
        for weight in self._penalised:
            flat = _widened(weight.flatten())
            loss.add_(flat.vdot(flat).real.to(loss.device), alpha=self._weight_decay / 2)
        return torch.stack([accuracy_of(logits, labels), loss])


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _computed(batch: Batch) -> tuple[Tensor, Tensor]:
    """The logits in float32 at least, and the labels on the same device."""
    logits, labels = batch()
    return _widened(logits), labels.to(logits.device)


def _training_batches(
    model: Any, inputs: Sequence[Any], labels: Tensor, nodes: Tensor
) -> list[Batch]:
    def sampled() -> tuple[Tensor, Tensor]:
        ids, logits = model.sample_batch(*inputs, nodes)
        return logits, labels[ids]

    return [sampled] if hasattr(model, "sample_batch") else _batches(model, inputs, labels, nodes)


def _batches(model: Any, inputs: Sequence[Any], labels: Tensor, nodes: Tensor) -> list[Batch]:
    """The cheapest way to the logits of `nodes` that the model offers."""

    def batch(ids: Tensor, logits: Callable[[], Tensor]) -> Batch:
        selected = labels[ids]
        return lambda: (logits(), selected)

    def selected_logits() -> Tensor:
        logits = model(*inputs)
        if logits.ndim != 2 or len(logits) != len(labels):
            raise ValueError(
                f"the model must return logits [{len(labels)}, classes], a row for each label, "
                f"got {list(logits.shape)}"
            )
        return logits.index_select(0, nodes.to(logits.device))

    if hasattr(model, "mini_batches"):
        return [batch(ids, logits) for ids, logits in model.mini_batches(*inputs, nodes)]
    if hasattr(model, "restrict"):
        return [batch(nodes, model.restrict(*inputs, nodes))]
    return [batch(nodes, selected_logits)]
