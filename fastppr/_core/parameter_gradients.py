"""Fused forward passes for learned weights and learned coefficients, with hand-written backwards.

Neither saves an iterate. Both backward passes are made of differentiable primitives, so they have
gradients in turn. Both are called like `chain`, on plain tensors.
"""

from typing import Any

import torch
from torch import Tensor

from . import native
from .operator import Operator
from .plan import Plan, polynomial_steps
from .primitives import chain, edge_dots
from .torch_compat import is_plain


class _LearnedWeights(torch.autograd.Function):
    """The gradient to `values` needs the K iterates, which the backward pass recomputes."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, values: Tensor, seed: Any, operator: Operator, plan: Plan
    ) -> Tensor:
        ctx.save_for_backward(h, values, seed)
        ctx.call = (operator, plan)
        return chain(h, values, seed, operator, plan)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (h, values, seed), (bare, plan) = ctx.saved_tensors, ctx.call
        operator = bare
        if not torch.is_grad_enabled():  # then the values are arranged once for all the steps
            operator, values = bare.with_values(values.detach()), None
        steps, iterates = list(enumerate(plan.steps)), [h]
        for k, (a, b, _) in steps[:-1]:
            z = chain(iterates[-1], values, seed, operator, plan.product(k, a))
            iterates.append(z.add_(h, alpha=b) if b else z)

        g, to_h, to_values = grad, torch.zeros_like(grad), None
        for k, (a, b, _) in reversed(steps):
            part = edge_dots(g, iterates.pop(), seed, bare, plan.product(k, a))
            to_values = part if to_values is None else to_values.add_(part)
            if b:
                to_h.add_(g, alpha=b)
            g = chain(g, values, seed, operator, plan.product(k, a, transposed=True))
        return to_h.add_(g), to_values, None, None, None


class _LearnedCoefficients(torch.autograd.Function):
    """Σ c[k] Âᵏ h. With g[k] = (Âᵀ)ᵏ grad, the gradient to c[k] is ⟨g[k], h⟩."""

    @staticmethod
    def forward(
        ctx: Any, c: Tensor, h: Tensor, seed: Any, operator: Operator, plan: Plan
    ) -> Tensor:
        ctx.save_for_backward(c, h, seed)
        ctx.call = (operator, plan)
        return chain(h, None, seed, operator, Plan(polynomial_steps(c.tolist()), plan.dropout))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (c, h, seed), (operator, plan) = ctx.saved_tensors, ctx.call
        first, *terms = c.to(h.dtype).unbind()
        g, to_c, to_h = grad, [_inner_product(grad, h)], first * grad
        for k, term in zip(reversed(range(len(terms))), terms, strict=True):
            g = chain(g, None, seed, operator, plan.product(k, transposed=True))
            to_c.append(_inner_product(g, h))
            to_h = to_h.addcmul_(g, term) if is_plain(g) else to_h + g * term
        return torch.stack(to_c).to(c.dtype), to_h, None, None, None


def _inner_product(x: Tensor, y: Tensor) -> Tensor:
    """Summed in float64, since a float32 sum of millions of terms drifts."""
    if is_plain(x) and not torch.is_grad_enabled():
        return native.column_dots(x, y).sum()
    return (x.double() * y).sum()


with_learned_weights = _LearnedWeights.apply


def with_learned_coefficients(
    h: Tensor, values: None, seed: Tensor | None, operator: Operator, plan: Plan
) -> Tensor:
    return _LearnedCoefficients.apply(plan.coefficients, h, seed, operator, plan)
