"""Decides when a chain on bfloat16 keeps its iterates in bfloat16 too.

That halves the bytes that a step moves, and keeps float32's range. Where roundings could add up,
the iterates are in float32. The choice never depends on the input's width or values.
"""

import math

from torch import Tensor

from .layout import Layout
from .operator import Operator
from .plan import Plan

FULL, BFLOAT16_ENDS, BFLOAT16 = range(3)  # the Format of csrc/jobs.h
FEWEST_NODES = 4096  # fewer stay in a core's cache, where converting costs more than it saves
# Each step rounds once. Neighbours average those errors away, but not in trees and chains.
MOST_STEPS, FEWEST_ENTRIES_PER_NODE = 16, 3.5
# Nor do they where a few hubs hold most entries, since all their neighbours get the same error.
FEWEST_EFFECTIVE_ROWS = 256
# How many roundings may reach the result undamped. Steps that take weighted means keep a constant
# column exact, so they are allowed more.
MOST_ROUNDINGS, MOST_ROUNDINGS_OF_MEANS = 1.5, 6.0


def format_for(operator: Operator, layout: Layout, plan: Plan, values: Tensor | None) -> int:
    """For input in bfloat16. `values`, if any, replace the operator's."""
    topology = operator.topology
    rounds_little = (
        values is None
        and topology.rows >= FEWEST_NODES
        and topology.id_count >= FEWEST_ENTRIES_PER_NODE * topology.rows
        and 2 <= len(plan.steps) <= MOST_STEPS
        and plan.clamp is None
        and not plan.dropout  # It amplifies the rows that keep their few entries.
        and _rounds_little(plan)
        and operator.undirected
        and layout.concentration * FEWEST_EFFECTIVE_ROWS <= 1
    )
    return BFLOAT16 if rounds_little else BFLOAT16_ENDS


def _rounds_little(plan: Plan) -> bool:
    """Follows a constant column, and the error of one rounding for each iterate, to the result."""
    if any(a < 0 or b < 0 or c for a, b, c in plan.steps):  # such terms may cancel
        return False
    value, error = 1.0, 0.0
    for a, b, _ in plan.steps:
        value, error = a * value + b, a * (error + value)
    means = all(math.isclose(a + b, 1) for a, b, _ in plan.steps)
    return error <= value * (MOST_ROUNDINGS_OF_MEANS if means else MOST_ROUNDINGS)
