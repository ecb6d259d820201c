"""Runs a plan on features of any shape and precision. This is the one place that picks a route."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import checks, device
from .dropout import draw_seed
from .normalize import normalized_values
from .operator import Operator
from .parameter_gradients import with_learned_coefficients, with_learned_weights
from .plan import Plan
from .primitives import chain
from .torch_compat import is_plain, transforming

Route = Callable[..., Tensor]  # called as route(x, values, seed, operator, plan)


def check_features(name: str, h: Any, operator: Operator) -> None:
    checks.node_features(name, h)
    if h.shape[-2] != operator.topology.columns:
        raise ValueError(
            f"{name} must have one row for each of the graph's {operator.topology.columns} nodes, "
            f"got shape {list(h.shape)}"
        )
    if h.device != operator.device:
        checks.same_device(name, h, "the graph", operator.device)


def run(
    h: Tensor, operator: Operator, plan: Plan, *, seed: Any = None, edge_weight: Any = None
) -> Tensor:
    """`plan` on h [..., N, F]. `edge_weight` replaces the operator's weights, under its rule."""
    check_features("h", h, operator)
    dtype, values = h.dtype, None
    if seed is not None or plan.dropout:
        seed = draw_seed(plan.dropout, seed, operator.device)
    if edge_weight is not None:
        edge_weight = checks.edge_weights(edge_weight, operator.topology.edges.shape[1])
        checks.same_device("edge_weight", edge_weight, "the graph", operator.device)
        dtype, operator = torch.promote_types(dtype, edge_weight.dtype), operator.with_values(None)
        h = h.to(checks.working_dtype(dtype))
        values = normalized_values(operator, edge_weight).to(h.dtype)
    if plan.coefficients is not None:
        checks.same_device("coefficients", plan.coefficients, "h", h.device)
    elif plan.steps and type(alpha := plan.steps[0].b) is not float and alpha.dim():
        _check_alpha(alpha, h)
        dtype = torch.promote_types(dtype, alpha.dtype)
        h = h.to(checks.working_dtype(dtype))

    route = _pick_route(h, values, plan)
    if route is not chain:
        h = h.to(checks.working_dtype(h.dtype))
    if route is _step_by_step or h.dim() == 2:
        z = route(h, values, seed, operator, plan)
    else:
        z = by_columns(route, h, values, seed, operator, plan)
    return z if z.dtype is dtype else z.to(dtype)


def _pick_route(h: Tensor, values: Tensor | None, plan: Plan) -> Route:
    """All steps run in one fused call, unless autograd must see them one by one."""
    steps = plan.steps
    if not steps or (len(steps) == 1 and plan.clamp is None and _skips_product(steps[0].a)):
        return _step_by_step
    if plan.coefficients is not None:
        # The kernels take coefficients as numbers, and reading them from a GPU would wait.
        readable = device.on_host(h) and is_plain(h) and is_plain(plan.coefficients)
        return with_learned_coefficients if readable and values is None else _step_by_step
    if type(steps[0].b) is not float:
        return _step_by_step
    if values is None or not (values.requires_grad or transforming()):
        return chain
    return with_learned_weights if is_plain(h) and is_plain(values) else _step_by_step


def _skips_product(a: Any) -> bool:
    return not isinstance(a, Tensor) and a == 0


def by_columns(route: Route, x: Tensor, *rest: Any) -> Tensor:
    """Lets a route for matrices take x [..., N, F]."""
    if x.dim() == 2:
        return route(x, *rest)
    columns = x.movedim(-2, 0)
    z = route(columns.flatten(1), *rest)
    return z.reshape(z.shape[0], *columns.shape[1:]).movedim(0, -2).contiguous()


def _step_by_step(
    h: Tensor, values: Tensor | None, seed: Tensor | None, operator: Operator, plan: Plan
) -> Tensor:
    if not plan.steps:
        return h.clone()
    z = h
    for k, (a, b, _) in enumerate(plan.steps):
        if _skips_product(a):
            # The weights' gradient is then zero, and not missing.
            z = torch.zeros_like(h) if values is None else torch.zeros_like(h) + values[:0].sum()
        elif isinstance(a, Tensor):
            z = by_columns(chain, z, values, seed, operator, plan.product(k)) * a.to(h.dtype)
        else:
            z = by_columns(chain, z, values, seed, operator, plan.product(k, a))
        # A number held in a CPU tensor multiplies a GPU's tensor without being uploaded.
        z = z + b.to(h.dtype) * h if isinstance(b, Tensor) else z.add(h, alpha=b)
    return z


def _check_alpha(alpha: Tensor, h: Tensor) -> None:
    sizes = zip(reversed(alpha.shape), reversed(h.shape), strict=False)
    if alpha.dim() > h.dim() or any(size != 1 and size != full for size, full in sizes):
        raise ValueError(
            f"alpha must broadcast to the features' shape {list(h.shape)}, got "
            f"{list(alpha.shape)}; use [N, 1] for each node or [F] for each feature"
        )
    checks.same_device("alpha", alpha, "h", h.device)
