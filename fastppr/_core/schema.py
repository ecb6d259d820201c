"""How a call is written as the arguments of `torch.ops.fastppr.chain` and `sample`.

Exported and traced programs store these arguments, so this is a stored format: version 1. The
fields are spelled out here so that `Topology`, `Plan` and `System` are free to change.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .operator import Operator
from .plan import Plan, Step, System
from .topology import Topology

SCHEMA = (
    "(Tensor a, Tensor? b, Tensor? seed, Tensor? left, Tensor? right, Tensor edges, SymInt rows, "
    "SymInt columns, bool square, str self_loops, bool target_first, float[] steps, "
    "bool transposed, bool adjoint, int first_step, float dropout, float[]? clamp, "
    "float[]? refine) -> Tensor"
)
TENSORS = 6  # the arguments that come first, and may be tensors


def write(operator: Operator, plan: Plan | System) -> tuple[Any, ...]:
    """The arguments that follow a, b and the seed."""
    t = operator.topology
    matrix = (operator.left, operator.right, t.edges, t.rows, t.columns, t.square, t.self_loops)
    if isinstance(plan, System):
        # `refine` holds alpha and tol, with 0 for the default. A step with a third term says that
        # the graph is undirected.
        steps, refine = [0.0, 0.0, float(plan.undirected)], [plan.alpha, plan.tol or 0.0]
        return *matrix, t.target_first, steps, plan.transposed, False, 0, 0.0, None, refine
    steps = [number for step in plan.steps for number in step]
    options = (plan.transposed, plan.adjoint, plan.first_step, plan.dropout, plan.clamp)
    return *matrix, t.target_first, steps, *options, None


def read(fields: Sequence[Any]) -> tuple[Operator, Plan | System]:
    """The inverse of `write`. The operator has only a topology."""
    left: Tensor | None
    left, right, edges, rows, columns, square, self_loops, target_first, *rest = fields
    numbers, transposed, adjoint, first_step, dropout, clamp, refine = rest
    topology = Topology(edges, rows, columns, square, self_loops, target_first)
    operator = Operator(topology, None, left, right)
    steps = [Step(*numbers[k : k + 3]) for k in range(0, len(numbers), 3)]
    if refine is not None:
        alpha, tol = refine
        return operator, System(alpha, tol or None, any(step.c for step in steps), transposed)
    return operator, Plan(steps, dropout, transposed, adjoint, first_step, clamp)
