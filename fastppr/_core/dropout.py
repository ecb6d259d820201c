"""Seeds for the hashed masks of csrc/mask.h, and elementwise dropout with such a mask."""

from typing import Any

import torch
from torch import Tensor

from . import checks, native
from .primitives import one_by_one
from .torch_compat import define_operator, fast_apply, is_plain


def draw_seed(dropout: float, seed: Any, device: torch.device) -> Tensor | None:
    """The one-element tensor that keys a call's masks. Kernels read it on the device."""
    if seed is not None:
        seed = checks.whole_number("seed", seed, 2**63 - 1)
    if dropout == 0:
        return None
    if seed is None:
        return torch.randint(2**62, (1,), device=device)
    return torch.full((1,), seed, dtype=torch.int64, device=device)


def drop(x: Tensor, gate: Tensor | None, seed: Tensor | None, rate: float) -> Tensor:
    """Dropout of x's elements, and of those whose `gate` is at most 0. `gate=x` makes a ReLU.

    It is linear in x once the gate is known, so it is its own backward pass.
    """
    if is_plain(x):
        return _apply_eagerly(x, gate, seed, rate)
    return _operator(x, None if gate is None else gate.detach(), seed, rate)


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor | None, seed: Tensor, rate: float) -> Tensor:
        output = native.drop(x, gate, seed, rate)
        # A ReLU's output is as good a gate as its input, and the next layer keeps it anyway.
        ctx.save_for_backward(output if gate is x else gate, seed)
        ctx.rate = rate
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        gate, seed = ctx.saved_tensors
        return drop(grad, None if gate is None else gate.detach(), seed, ctx.rate), None, None, None


class _Rules:
    """See `torch_compat.Rules`."""

    def run(self, *inputs: Any) -> Tensor:
        return native.drop(*inputs)

    def empty_result(self, *inputs: Any) -> Tensor:
        return inputs[0].new_empty(inputs[0].shape)

    def setup_context(self, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, gate, seed, ctx.rate = inputs
        ctx.save_for_backward(gate, seed)
        ctx.save_for_forward(gate, seed)

    def backward(self, ctx: Any, grad: Tensor) -> Any:
        return _Eager.backward(ctx, grad)

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        return _Eager.backward(ctx, tangents[0])[0]

    def vmap(self, info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        return one_by_one(_operator, info.batch_size, axes, inputs), 0


_apply_eagerly = fast_apply(_Eager)
_operator = define_operator(
    "drop", "(Tensor x, Tensor? gate, Tensor seed, float rate) -> Tensor", _Rules()
)
