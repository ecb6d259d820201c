"""torch's Adam, set up for the loss of the paper and fused wherever that is safe."""

import torch
from torch import Tensor, nn

from fastppr._core.device import has_kernels
from fastppr.settings import Settings


class Optimizer:
    """Adam for a loss with the term (λ/2)·Σ|W|² over the matrices that `settings.decay` names.

    Adam's weight decay adds λW to the gradient, which is exactly that term's gradient.
    """

    def __init__(self, model: nn.Module, settings: Settings, capturable: bool = False) -> None:
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        matrices = [p for p in self._parameters if p.ndim > 1]
        self._decayed = matrices[:1] if settings.decay == "first" else matrices
        self._weight_decay = settings.weight_decay

        decays = dict.fromkeys(self._decayed, settings.weight_decay)
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for parameter in self._parameters:
            kind = decays.get(parameter, 0.0), _can_fuse(parameter)
            groups.setdefault(kind, []).append(parameter)
        self._adam = torch.optim.Adam(
            [
                {"params": members, "weight_decay": decay, "fused": fused or None}
                for (decay, fused), members in groups.items()
            ],
            settings.learning_rate,
            capturable=capturable,
        )
        model.zero_grad()

    def step(self) -> None:
        """Update the parameters that have gradients, and release those gradients."""
        self._adam.step()
        updated = [parameter for parameter in self._parameters if parameter.grad is not None]
        # The fused kernel does not count its writes, which a module's own cache may rely on.
        torch.autograd.graph.increment_version(updated)
        for parameter in updated:
            parameter.grad = None

    def add_penalty_(self, loss: Tensor) -> None:
        """Add the L2 term to `loss`, a scalar that needs no gradient."""
        for weight in self._decayed:
            flat = weight.flatten().to(torch.promote_types(weight.dtype, torch.float32))
            loss.add_(flat.vdot(flat).real.to(loss.device), alpha=self._weight_decay / 2)


def _can_fuse(parameter: nn.Parameter) -> bool:
    """The fused kernel walks memory as if it were dense, and rounds half precision differently."""
    return (
        type(parameter) is nn.Parameter
        and parameter.dtype in (torch.float32, torch.float64)
        and has_kernels(parameter.device)
        and parameter.layout is torch.strided
        and parameter.is_contiguous()
    )
