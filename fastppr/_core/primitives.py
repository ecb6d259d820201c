"""The differentiable primitives: `chain`, `edge_dots` and `solve`.

Each is called as `primitive(a, b, seed, operator, plan)` and is linear in `a`. Their derivatives
are again these primitives, so gradients of any order follow. Plain tensors go straight to the
kernels through an `autograd.Function`. All others go through a registered operator, where tracers,
transforms and tensor subclasses can see the call and only real memory comes out at the bottom.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import graph_cache, native, schema, solver
from .operator import Operator
from .plan import Plan, System
from .torch_compat import carrying_tangents, define_operator, fast_apply, is_plain

_NOTHING_SAVED = (None, None, None)


class Primitive:
    """A kernel call `run`, and the name of the registered operator that stands for it."""

    def __init__(self, run: Callable[..., Tensor], operator_name: str) -> None:
        self.run, self.operator_name = run, operator_name

    def __call__(
        self, a: Tensor, b: Tensor | None, seed: Tensor | None, operator: Operator, plan: Any
    ) -> Tensor:
        if not is_plain(a) or operator.structure is None or (b is not None and not is_plain(b)):
            b = operator.values if b is None else b
            return _OPERATORS[self.operator_name](a, b, seed, *schema.write(operator, plan))
        if torch.is_grad_enabled() and (a.requires_grad or (b is not None and b.requires_grad)):
            return _apply_eagerly(a, b, seed, (self, operator, plan))
        return self.run(a, b, seed, operator, plan)


# chain(x, values, ...) runs a Plan, and solve(x, values, ...) a System. edge_dots(y, x, ...) is the
# gradient of one product to its values.
chain = Primitive(native.chain, "chain")
solve = Primitive(solver.solve, "chain")
edge_dots = Primitive(native.edge_dots, "sample")

Call = tuple[Primitive, Operator, Plan | System]


def _gradients(
    grad: Tensor, needs: tuple[bool, ...], saved: tuple[Any, ...], call: Call
) -> tuple[Tensor | None, Tensor | None]:
    (a, b, seed), (primitive, operator, plan) = saved, call
    to_a = to_b = None
    if primitive is edge_dots:
        to_a = chain(b, grad, seed, operator, plan) if needs[0] else None
        to_b = chain(a, grad, seed, operator, plan.transpose()) if needs[1] else None
        return to_a, to_b
    if needs[0]:
        to_a = primitive(grad, b, seed, operator, plan.transpose())
    if a is not None:
        _require_linear_in_values(plan)
        to_b = edge_dots(grad, a, seed, operator, plan)
    return to_a, to_b


def _require_linear_in_values(plan: Plan | System) -> None:
    if not plan.is_product:
        raise RuntimeError(
            "this program was traced with fixed edge weights, so it has no gradient to them; trace "
            "it again with weights that require grad"
        )


def _needed_for_backward(ctx: Any, a: Tensor, b: Tensor | None) -> tuple[Any, Any]:
    """The gradient to either argument needs only the other one."""
    return (a if b is not None and ctx.needs_input_grad[1] else None), b


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor | None, seed: Tensor | None, call: Call) -> Tensor:
        if b is not None or seed is not None:
            ctx.save_for_backward(*_needed_for_backward(ctx, a, b), seed)
        primitive, operator, plan = ctx.call = call
        return primitive.run(a, b, seed, operator, plan)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        saved = ctx.saved_tensors or _NOTHING_SAVED
        return *_gradients(grad, ctx.needs_input_grad, saved, ctx.call), None, None


_apply_eagerly = fast_apply(_Eager)


class _Rules:
    """The registered form of a primitive; see `torch_compat.Rules`."""

    def __init__(self, primitive: Primitive) -> None:
        self._primitive = primitive

    def _read(self, fields: Any) -> Call:
        operator, plan = schema.read(fields)
        return solve if isinstance(plan, System) else self._primitive, operator, plan

    def _call(self, *inputs: Any) -> Tensor:
        return _OPERATORS[self._primitive.operator_name](*inputs)

    def run(self, *inputs: Any) -> Tensor:
        a, b, seed, *fields = inputs
        primitive, traced, plan = self._read(fields)
        if primitive is edge_dots:
            return primitive.run(a, b, seed, graph_cache.resolve(traced, None), plan)
        return primitive.run(a, None, seed, graph_cache.resolve(traced, b), plan)

    def empty_result(self, *inputs: Any) -> Tensor:
        a, (primitive, operator, plan) = inputs[0], self._read(inputs[3:])
        topology = operator.topology
        if primitive is edge_dots:
            return a.new_empty(topology.id_count)
        return a.new_empty(topology.columns if plan.transposed else topology.rows, a.shape[1])

    def setup_context(self, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        a, b, *others = inputs[: schema.TENSORS]
        ctx.save_for_backward(*_needed_for_backward(ctx, a, b), *others)
        ctx.save_for_forward(a, b, *others)
        ctx.set_materialize_grads(False)
        ctx.options = inputs[schema.TENSORS :]

    def backward(self, ctx: Any, grad: Tensor | None) -> Any:
        inputs, found = ctx.saved_tensors + ctx.options, (None, None)
        if grad is not None:
            found = _gradients(grad, ctx.needs_input_grad, inputs[:3], self._read(inputs[3:]))  # type: ignore[assignment]
        return *found, *[None] * len(inputs[2:])

    def jvp(self, ctx: Any, *tangents: Any) -> Any:
        (a, b, *rest), (da, db) = ctx.saved_tensors + ctx.options, tangents[:2]
        plan = self._read(rest[1:])[2]
        plan.transpose()  # refuses a plan that is not linear
        if db is None:
            return self._call(da, b, *rest)
        _require_linear_in_values(plan)
        through_b = self._call(a, db, *rest)
        if da is None:
            return through_b
        through_a = self._call(da, b, *rest)
        with carrying_tangents():
            return through_a + through_b

    def vmap(self, info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Tensor, int]:
        axes = axes[: schema.TENSORS]
        if self._primitive is chain and all(axis is None for axis in axes[1:]):
            x = inputs[0].movedim(axes[0], 1)  # columns are independent
            return self._call(x.flatten(1), *inputs[1:]).unflatten(1, x.shape[1:]), 1
        return one_by_one(self._call, info.batch_size, axes, inputs), 0


def one_by_one(
    function: Callable[..., Tensor], count: int, axes: tuple[Any, ...], inputs: tuple[Any, ...]
) -> Tensor:
    """`function` on each member of a batch. `axes` gives the batch's axis in the first inputs."""

    def member(i: int) -> list[Any]:
        pairs = zip(inputs, axes, strict=False)
        return [x if axis is None else x.select(axis, i) for x, axis in pairs]

    return torch.stack([function(*member(i), *inputs[len(axes) :]) for i in range(count)])


_OPERATORS = {
    primitive.operator_name: define_operator(
        primitive.operator_name, schema.SCHEMA, _Rules(primitive)
    )
    for primitive in (chain, edge_dots)
}
