"""Checks of weights and degrees that also run inside compiled, traced and transformed programs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import device
from .primitives import one_by_one
from .torch_compat import carrying_tangents, define_operator, is_plain


def checked(x: Tensor, degrees: bool = False) -> Tensor:
    """`x`, once its weights are known to be finite, or its degrees finite and not negative."""
    if not is_plain(x):
        return _operator(x, degrees)
    _check(x, degrees)
    return x


class Checks:
    """Called like `checked`, but looks at all of a GPU's tensors in `finish`, with one wait."""

    def __init__(self) -> None:
        self._pending: list[tuple[Tensor, bool]] = []

    def __call__(self, x: Tensor, degrees: bool = False) -> Tensor:
        if not is_plain(x) or device.on_host(x):
            return checked(x, degrees)
        if x.numel() and not device.capturing(x):
            self._pending.append((x, degrees))
        return x

    def finish(self, *others: Tensor) -> Sequence[Tensor]:
        """Raises the first error, or returns `others`, which share the wait, on the host."""
        if not self._pending and not others:
            return ()
        wanted = [*(_bounds(x) for x, _ in self._pending), *others]
        found = device.download(wanted, "checking a graph's weights")
        for (x, degrees), bounds in zip(self._pending, found, strict=False):
            _judge(x, degrees, bounds)
        return found[len(self._pending) :]


def _bounds(x: Tensor) -> Tensor:
    return torch.stack(torch.aminmax(x.detach()))


def _check(x: Tensor, degrees: bool) -> None:
    if x.numel() and not device.capturing(x):
        _judge(x, degrees, _bounds(x))


def _judge(x: Tensor, degrees: bool, bounds: Tensor) -> None:
    low, high = bounds.tolist()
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
        with carrying_tangents():
            return tangents[0].clone()

    def vmap(self, info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        return one_by_one(_operator, info.batch_size, axes, inputs), 0


_operator = define_operator("checked", "(Tensor x, bool degrees) -> Tensor", _Rules())
