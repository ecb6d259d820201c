"""Fused forward passes for learned weights and learned coefficients, with hand-written backwards.

Neither saves an iterate. Both backward passes are made of differentiable primitives, so they have
gradients in turn.
"""

from typing import Any

import torch
from torch import Tensor

from .autograd import chain, sample
from .operators import Operator, Plan


def _product(plan: Plan, k: int, a: float, transposed: bool) -> Plan:
    return Plan((a, 0.0, 0.0), transposed, first_step=k, dropout=plan.dropout)


class Weights(torch.autograd.Function):
    """`chain` with gradients to `values`. They need the K iterates, which backward recomputes."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, values: Tensor, seed: Any, operator: Operator, plan: Plan
    ) -> Tensor:
        ctx.save_for_backward(h, values, seed)
        ctx.rest = (operator, plan)
        return chain(h, values, seed, operator, plan)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (h, values, seed), (operator, plan) = ctx.saved_tensors, ctx.rest
        steps = list(enumerate(zip(plan.steps[::3], plan.steps[1::3], strict=True)))
        iterates = [h]
        for k, (a, b) in steps[:-1]:
            z = chain(iterates[-1], values, seed, operator, _product(plan, k, a, False))
            iterates.append(z.add_(h, alpha=b) if b else z)

        g, to_h, to_values = grad, torch.zeros_like(grad), None
        for k, (a, b) in reversed(steps):
            part = sample(g, iterates.pop(), seed, operator, _product(plan, k, a, False))
            to_values = part if to_values is None else to_values.add_(part)
            if b:
                to_h.add_(g, alpha=b)
            g = chain(g, values, seed, operator, _product(plan, k, a, True))
        return to_h.add_(g), to_values, None, None, None


class Coefficients(torch.autograd.Function):
    """Σ c[k] Âᵏ h, where `plan` holds c as numbers. With g[k] = (Âᵀ)ᵏ grad, c[k] gets ⟨g[k], h⟩."""

    @staticmethod
    def forward(
        ctx: Any, c: Tensor, h: Tensor, values: Any, seed: Any, operator: Operator, plan: Plan
    ) -> Tensor:
        ctx.save_for_backward(c, h, values, seed)
        ctx.rest = (operator, plan)
        return chain(h, values, seed, operator, plan)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (c, h, values, seed), (operator, plan) = ctx.saved_tensors, ctx.rest
        flat, g = h.reshape(-1), grad
        first, *terms = c.to(h.dtype).unbind()
        to_c, to_h = [g.reshape(-1).dot(flat)], first * g
        for k, term in zip(reversed(range(len(terms))), terms, strict=True):
            g = chain(g, values, seed, operator, _product(plan, k, 1.0, True))
            to_c.append(g.reshape(-1).dot(flat))
            to_h.addcmul_(g, term)
        return torch.stack(to_c).to(c.dtype), to_h, None, None, None, None
