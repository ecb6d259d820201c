"""torch's Adam, set up for the loss of the paper and fused wherever that is safe.

It calls the function behind `torch.optim.Adam`. The class would spend over a second on importing
the compiler, and would start CUDA even for a model on the CPU.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from fastppr._core.device import has_kernels
from fastppr.settings import Settings

# The defaults of the class, which the function lacks.
DEFAULTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}


class Optimizer:
    """Adam for a loss with the term (λ/2)·Σ|W|² over the matrices that `settings.decay` names.

    Adam's weight decay adds λW to the gradient, which is exactly that term's gradient.
    """

    def __init__(self, model: nn.Module, settings: Settings, capturable: bool = False) -> None:
        self._settings, self._capturable = settings, capturable
        decays = dict.fromkeys(decayed_matrices(model, settings.decay), settings.weight_decay)
        self._groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        self._state: dict[nn.Parameter, tuple[Tensor, Tensor, Tensor]] = {}
        for parameter in (p for p in model.parameters() if p.requires_grad):
            fused = _can_fuse(parameter)
            self._groups.setdefault((decays.get(parameter, 0.0), fused), []).append(parameter)
            counted_on = parameter.device if fused or capturable else "cpu"
            steps = torch.zeros((), dtype=torch.float32, device=counted_on)
            self._state[parameter] = torch.zeros_like(parameter), torch.zeros_like(parameter), steps
        model.zero_grad()

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have gradients, and release those gradients."""
        for (decay, fused), members in self._groups.items():
            if gradients := {p: p.grad for p in members if p.grad is not None}:
                self._update(gradients, decay, fused)

    def _update(self, gradients: dict[nn.Parameter, Tensor], decay: float, fused: bool) -> None:
        if any(gradient.is_sparse for gradient in gradients.values()):
            raise RuntimeError("Adam does not support sparse gradients")
        means, squares, steps = zip(*(self._state[p] for p in gradients), strict=True)
        adam(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=list(means),
            exp_avg_sqs=list(squares),
            max_exp_avg_sqs=[],
            state_steps=list(steps),
            lr=self._settings.learning_rate,
            weight_decay=decay,
            fused=fused or None,
            capturable=self._capturable,
            has_complex=any(parameter.is_complex() for parameter in gradients),
            **DEFAULTS,
        )
        # The fused kernel does not count its writes, which a module's own cache may rely on.
        torch.autograd.graph.increment_version(list(gradients))
        for parameter in gradients:
            parameter.grad = None


def decayed_matrices(model: nn.Module, decay: str) -> list[nn.Parameter]:
    """All that are trained, or the first of them.

    A module that holds that first one may give, as `first_layer`, the module to take in its place.
    """
    matrices = [p for p in model.parameters() if p.requires_grad and p.ndim > 1]
    if decay == "all":
        return matrices
    for module in model.modules():
        named = getattr(module, "first_layer", None)
        if isinstance(named, nn.Module) and set(matrices[:1]) & set(module.parameters()):
            return decayed_matrices(named, "all")
    return matrices[:1]


def _can_fuse(parameter: nn.Parameter) -> bool:
    """The fused kernel walks memory as if it were dense, and rounds half precision differently."""
    return (
        type(parameter) is nn.Parameter
        and parameter.dtype in (torch.float32, torch.float64)
        and has_kernels(parameter.device)
        and parameter.layout is torch.strided
        and parameter.is_contiguous()
    )
