"""Checks of weights and degrees that also run inside compiled, traced and transformed programs."""

from typing import Any

import torch
from torch import Tensor

from . import device
from .primitives import one_by_one
from .torch_compat import define_operator, is_plain


def checked(x: Tensor, degrees: bool = False) -> Tensor:
    """`x`, once its weights are known to be finite, or its degrees finite and not negative."""
    if not is_plain(x):
        return _operator(x, degrees)
    _check(x, degrees)
    return x


def _check(x: Tensor, degrees: bool) -> None:
    if x.numel() == 0 or device.capturing(x):
        return
    low, high = torch.stack(torch.aminmax(x.detach())).tolist()
    if high < float("inf") and (low >= 0 if degrees else low > -float("inf")):
        return
    at = int((~x.isfinite() | (x < 0) & degrees).flatten().nonzero()[0])
    value = float(x.detach().flatten()[at])
    if degrees:
        raise ValueError(
            f"node {at} has weighted degree {value}; a negative or infinite degree cannot be "
            "normalised"
        )
    raise ValueError(f"weights must be finite, but the one at position {at} is {value}")


class _Rules:
    """A copy that checks its input, which no compiler removes; see `torch_compat.Rules`."""

    def run(self, *inputs: Any) -> Tensor:
        _check(*inputs)
        return inputs[0].clone()

    def empty_result(self, *inputs: Any) -> Tensor:
        return inputs[0].clone()

    def setup_context(self, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    def backward(self, ctx: Any, grad: Tensor) -> Any:
        return grad, None

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        return tangents[0].clone()

    def vmap(self, info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        return one_by_one(_operator, info.batch_size, axes, inputs), 0


_operator = define_operator("checked", "(Tensor x, bool degrees) -> Tensor", _Rules())
