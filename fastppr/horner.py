"""Runs z ← a Â z + b h on features of any shape and precision.

Numbers for a and b run in one fused call. Where a coefficient is a tensor or the weights take
gradients, the steps run one by one on the same kernel, and autograd keeps the iterates it needs.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import checks
from .autograd import chain, transforming
from .normalize import normalized_values
from .operators import Operator, Plan

Coefficient = float | Tensor


def check_features(h: Any, operator: Operator, name: str = "h") -> None:
    checks.node_features(name, h)
    if h.shape[-2] != operator.topology.columns:
        raise ValueError(
            f"{name} must have one row for each of the graph's {operator.topology.columns} nodes, "
            f"got shape {list(h.shape)}"
        )
    checks.same_device(name, h, "the graph", operator.topology.edges.device)


def draw_seed(dropout: float, seed: Any, device: torch.device) -> Tensor | None:
    """The one-element tensor that keys a call's masks. Kernels read it on the device."""
    if seed is not None:
        seed = checks.whole_number("seed", seed, 2**63 - 1)
    if dropout == 0:
        return None
    if seed is None:
        return torch.randint(2**62, (1,), device=device)
    return torch.full((1,), seed, dtype=torch.int64, device=device)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype is torch.float64 else torch.float32


def apply(
    x: Tensor, values: Tensor | None, seed: Tensor | None, operator: Operator, plan: Plan
) -> Tensor:
    """`chain` on [..., N, F] of any float type, summing in float32 at least."""
    if x.dtype is not torch.float32 and x.dtype is not torch.float64:
        return apply(x.float(), values, seed, operator, plan).to(x.dtype)
    if x.dim() == 2:
        return chain(x, values, seed, operator, plan)
    columns = x.movedim(-2, 0)
    z = chain(columns.flatten(1), values, seed, operator, plan)
    return z.reshape(z.shape[0], *columns.shape[1:]).movedim(0, -2).contiguous()


def run(
    h: Tensor,
    operator: Operator,
    steps: Sequence[Coefficient],
    dropout: Any,
    seed: Any,
    edge_weight: Any,
    rule: str,
    tensors: Sequence[Tensor] = (),
) -> Tensor:
    """`steps` lists a, b and 0.0 for each step, and `tensors` names those that are tensors.

    `edge_weight`, normalised by `rule`, replaces the operator's own weights.
    """
    dropout = checks.fraction("dropout", dropout)
    seed = draw_seed(dropout, seed, h.device)
    dtype, values = h.dtype, None
    if edge_weight is not None:
        edge_weight = checks.edge_weights(edge_weight, operator.topology.edges.shape[1])
        checks.same_device("edge_weight", edge_weight, "the graph", h.device)
        tensors = (*tensors, edge_weight)
    if tensors:
        for tensor in tensors:
            dtype = torch.promote_types(dtype, tensor.dtype) if tensor.dim() else dtype
        h = h.to(working_dtype(dtype))
    if edge_weight is not None:
        operator = operator.bare()
        values = normalized_values(operator, edge_weight.to(h.dtype), rule)

    learned = values is not None and (values.requires_grad or transforming())
    if not steps:
        z = h.clone()
    elif learned or len(tensors) > (edge_weight is not None):
        z = _step_by_step(h, values, seed, operator, steps, dropout)
    else:
        z = apply(h, values, seed, operator, Plan(steps, False, False, 0, dropout))  # type: ignore[arg-type]
    return z if z.dtype is dtype else z.to(dtype)


def _step_by_step(
    h: Tensor,
    values: Tensor | None,
    seed: Tensor | None,
    operator: Operator,
    steps: Sequence[Coefficient],
    dropout: float,
) -> Tensor:
    z = h
    for k in range(len(steps) // 3):
        a, b = steps[3 * k], steps[3 * k + 1]
        z = apply(z, values, seed, operator, Plan(first_step=k, dropout=dropout))
        if isinstance(a, Tensor):
            z = z * a.to(h.dtype)
        elif a != 1:
            z = z * a
        if isinstance(b, Tensor):
            z = torch.addcmul(z, b.to(h.dtype), h)
        elif b != 0:
            z = torch.add(z, h, alpha=b)
    return z
