"""One epoch: an Adam update on the training nodes, then the scores of the stopping nodes.

Nothing here reads a value back to the host, so that an epoch can be captured as a CUDA graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adam import adam

from fastppr.settings import Settings


class Epoch:
    """Calling it runs an epoch and returns [accuracy, loss with the L2 term] as a tensor.

    Those are the stopping nodes' scores after the update or, without such nodes, [0, the
    training loss] before it.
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
        self._train = _logits_of(model, inputs, train), labels[train]
        self._stopping = None
        if stopping is not None:
            self._stopping = _logits_of(model, inputs, stopping), labels[stopping]

        parameters = [p for p in model.parameters() if p.requires_grad]
        matrices = [p for p in parameters if p.ndim > 1]
        self._decayed = matrices[:1] if settings.decay == "first" else matrices
        self._weight_decay = settings.weight_decay
        others = [p for p in parameters if all(p is not q for q in self._decayed)]
        self._optimizers = [
            _Adam(self._decayed, settings.learning_rate, settings.weight_decay),
            _Adam(others, settings.learning_rate, 0.0),
        ]
        model.zero_grad()

    def __call__(self) -> Tensor:
        logits_of, labels = self._train
        self._model.train()
        with torch.enable_grad():
            loss = F.cross_entropy(logits_of(), labels)
        loss.backward()
        with torch.no_grad():
            for optimizer in self._optimizers:
                optimizer.step()
            if self._stopping is None:
                return torch.stack([torch.zeros_like(loss), loss])
            logits_of, labels = self._stopping
            self._model.eval()
            logits = logits_of()
            loss = F.cross_entropy(logits, labels)
            for weight in self._decayed:
                flat = weight.flatten()
                loss.add_(flat.dot(flat), alpha=self._weight_decay / 2)
            return torch.stack([(logits.argmax(1) == labels).mean(dtype=loss.dtype), loss])


def _logits_of(model: nn.Module, inputs: Sequence[Any], index: Tensor) -> Callable[[], Tensor]:
    restrict = getattr(model, "restrict", None)
    if restrict is not None:
        return restrict(*inputs, index)
    return lambda: model(*inputs).index_select(0, index)


class _Adam:
    """torch's fused Adam, without the optimizer class, which imports the compiler.

    Adam's weight decay adds λW to the gradient, which is exactly the term (λ/2)·ΣW² of the loss.
    """

    def __init__(self, parameters: list[nn.Parameter], rate: float, weight_decay: float) -> None:
        self._rate, self._weight_decay = rate, weight_decay
        self._state = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for p in parameters
        ]

    def step(self) -> None:
        """Update the parameters that have gradients, and release those."""
        active = [(p, p.grad, *state) for p, *state in self._state if p.grad is not None]
        if not active:
            return
        parameters, gradients, means, squares, steps = map(list, zip(*active, strict=True))
        adam(
            parameters, gradients, means, squares, [], steps,
            fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.999, eps=1e-8,
            lr=self._rate, weight_decay=self._weight_decay,
        )  # fmt: skip
        for parameter in parameters:
            parameter.grad = None
