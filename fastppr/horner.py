"""Runs z ← a Â z + b h on features of any shape and precision.

Numbers for a and b run in one fused call. Where they are tensors, or weights take gradients under a
tracer or transform, the steps run one by one on the same kernel and autograd keeps what it needs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import checks, learned
from .autograd import chain, is_plain, transforming
from .normalize import normalized_values
from .operators import Operator, Plan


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
    x: Tensor,
    values: Tensor | None,
    seed: Tensor | None,
    operator: Operator,
    plan: Plan,
    fused: Callable[..., Tensor] = chain,
) -> Tensor:
    """`chain`, or a function like it, on [..., N, F] of any float type, in float32 at least."""
    if x.dtype is not torch.float32 and x.dtype is not torch.float64:
        return apply(x.float(), values, seed, operator, plan, fused).to(x.dtype)
    if x.dim() == 2:
        return fused(x, values, seed, operator, plan)
    columns = x.movedim(-2, 0)
    z = fused(columns.flatten(1), values, seed, operator, plan)
    return z.reshape(z.shape[0], *columns.shape[1:]).movedim(0, -2).contiguous()


def run(
    h: Tensor,
    operator: Operator,
    steps: Sequence[Any],
    dropout: Any,
    seed: Any,
    edge_weight: Any,
    rule: str,
    fused: Callable[..., Tensor] | None = chain,
) -> Tensor:
    """`steps` lists a, b and 0.0 for each step. If some are tensors, `fused` must be None.

    `edge_weight`, normalised by `rule`, replaces the operator's own weights.
    """
    dropout = checks.fraction("dropout", dropout)
    seed = draw_seed(dropout, seed, h.device)
    dtype, values = h.dtype, None
    if edge_weight is not None:
        edge_weight = checks.edge_weights(edge_weight, operator.topology.edges.shape[1])
        checks.same_device("edge_weight", edge_weight, "the graph", h.device)
        dtype, operator = torch.promote_types(dtype, edge_weight.dtype), operator.bare()
        h = h.to(working_dtype(dtype))
        values = normalized_values(operator, edge_weight.to(h.dtype), rule)
        if fused is chain and (values.requires_grad or transforming()):
            fused = learned.Weights.apply if is_plain(h) and is_plain(values) else None

    if not steps:
        z = h.clone()
    elif fused is None:
        z = _step_by_step(h.to(working_dtype(dtype)), values, seed, operator, steps, dropout)
    else:
        z = apply(h, values, seed, operator, Plan(steps, dropout=dropout), fused)
    return z if z.dtype is dtype else z.to(dtype)


def _step_by_step(
    h: Tensor,
    values: Tensor | None,
    seed: Tensor | None,
    operator: Operator,
    steps: Sequence[float | Tensor],
    dropout: float,
) -> Tensor:
    z = h
    for k in range(len(steps) // 3):
        a, b = steps[3 * k], steps[3 * k + 1]
        product = (1.0 if isinstance(a, Tensor) else a, 0.0, 0.0)
        z = apply(z, values, seed, operator, Plan(product, first_step=k, dropout=dropout))
        if isinstance(a, Tensor):
            z = z * a.to(h.dtype)
        z = torch.addcmul(z, b.to(h.dtype), h) if isinstance(b, Tensor) else z.add(h, alpha=b)
    return z
