"""One epoch: Adam's updates on the training nodes, then the scores of the stopping nodes.

Nothing here reads a value back to the host, so that an epoch can be captured as a CUDA graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastppr.settings import Settings
from fastppr.training.optimizer import Optimizer
from fastppr.training.schedule import will_be_captured


class _Batch(NamedTuple):
    """A function for the logits [M, classes] of some nodes, and their classes [M]."""

    logits: Callable[[], Tensor]
    labels: Tensor

    def compute(self) -> tuple[Tensor, Tensor]:
        """The logits in float32 at least, and the labels on the same device."""
        logits = self.logits()
        wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
        return wide, self.labels.to(logits.device)


class Epoch:
    """Calling it runs an epoch and returns [accuracy, loss with the L2 term] as a tensor.

    Those are the stopping nodes' scores after the updates. Without such nodes they are 0 and the
    last training loss.
    """

    def __init__(
        self,
        model: nn.Module,
        inputs: Sequence[Any],
        labels: Tensor,
        train: Tensor,
        stopping: Tensor | None,
        settings: Settings,
    ) -> None:
        self._model = model
        self._train = _batches(model, inputs, labels, train)
        self._stopping = [] if stopping is None else _batches(model, inputs, labels, stopping)
        self._optimizer = Optimizer(model, settings, will_be_captured(model))

    def __call__(self) -> Tensor:
        self._model.train()
        count = len(self._train)
        for number in torch.randperm(count).tolist() if count > 1 else [0]:
            with torch.enable_grad():
                loss = F.cross_entropy(*self._train[number].compute())
            loss.backward()
            self._optimizer.step()
        with torch.no_grad():
            if self._stopping:
                return self._evaluate()
            return torch.stack([torch.zeros_like(loss), loss])

    def _evaluate(self) -> Tensor:
        self._model.eval()
        parts = [batch.compute() for batch in self._stopping]
        logits, labels = map(torch.cat, zip(*parts, strict=True)) if len(parts) > 1 else parts[0]
        loss = F.cross_entropy(logits, labels)
        self._optimizer.add_penalty_(loss)
        return torch.stack([(logits.argmax(1) == labels).mean(dtype=loss.dtype), loss])


def _batches(model: Any, inputs: Sequence[Any], labels: Tensor, nodes: Tensor) -> list[_Batch]:
    """The cheapest way to the logits of `nodes` that the model offers."""
    if hasattr(model, "mini_batches"):
        return [_Batch(logits, labels[ids]) for ids, logits in model.mini_batches(*inputs, nodes)]
    if hasattr(model, "restrict"):
        return [_Batch(model.restrict(*inputs, nodes), labels[nodes])]

    def selected_logits() -> Tensor:
        logits = model(*inputs)
        if logits.ndim != 2 or len(logits) != len(labels):
            raise ValueError(
                f"the model must return logits [{len(labels)}, classes], a row for each label, "
                f"got {list(logits.shape)}"
            )
        return logits.index_select(0, nodes.to(logits.device))

    return [_Batch(selected_logits, labels[nodes])]
