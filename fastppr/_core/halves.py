"""Decides when a chain on float16 or bfloat16 keeps its iterates in 16 bits, and scales them.

That halves the bytes that a step moves. The iterates are always float16, which has three more bits
than bfloat16, and each column is scaled to the top of its range. Where range or rounding could
suffer, the iterates stay in float32. The choice never depends on the width or on other columns.
"""

import math
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from fastppr import _C

from . import device
from .operator import Operator
from .plan import Plan
from .torch_compat import materialized

FORMATS = {torch.float16: 1, torch.bfloat16: 2}  # as in csrc/jobs.h
FEWEST_NODES = 4096  # fewer stay in a core's cache, where converting costs more than it saves
# Each step rounds once. Neighbours average those errors away, but not in trees and chains.
MOST_STEPS, FEWEST_ENTRIES_PER_NODE = 16, 3.5
# How many roundings may reach the result undamped. Steps that take weighted means keep a constant
# column exact, so they are allowed more.
MOST_ROUNDINGS, MOST_ROUNDINGS_OF_MEANS = 1.5, 6.0
LARGEST_ITERATE = 2.0**15
# How far the bound on an iterate may lie below or above the input's largest value.
LEAST_GROWTH, MOST_GROWTH = 2.0**-5, 2.0**12

_growths: "weakref.WeakKeyDictionary[Operator, dict[bool, float]]" = weakref.WeakKeyDictionary()


def column_scales(
    x: Tensor, operator: Operator, plan: Plan, chain: Callable[..., Tensor]
) -> Tensor | None:
    """The `column_scales` of csrc/jobs.h for x [N, F], or None if the iterates need float32."""
    topology = operator.topology
    if not (
        topology.square
        and operator.rule != "none"
        and topology.rows >= FEWEST_NODES
        and topology.id_count >= FEWEST_ENTRIES_PER_NODE * topology.rows
        and 2 <= len(plan.steps) <= MOST_STEPS
        and plan.clamp is None
        and _rounds_little(plan)
        and plan.dropout < 1
        and x.numel() > 0
        and _C.has_halves(device.on_host(x))
    ):
        return None
    growth = _plan_growth(plan) * _matrix_growth(operator, plan.transposed, chain)
    if not growth <= MOST_GROWTH:
        return None
    peaks = _column_peaks(x).double().nan_to_num_(2.0**16, 2.0**16)  # a guess, where not finite
    # A power of two rounds nothing, and then the nodes of least degree are packed exactly.
    scale = (LARGEST_ITERATE / growth / peaks).log2_().floor_().exp2_()
    operator.admit()
    packing = operator.left if plan.transposed else operator.right
    scale = (scale if packing is None else scale / packing.max()).clamp_(2.0**-126, 2.0**126)
    return torch.nn.functional.pad(torch.stack([scale, 1 / scale]).float(), (0, _C.SCALE_PADDING))


def _column_peaks(x: Tensor) -> Tensor:
    if not device.on_host(x):
        return torch.linalg.vector_norm(x, torch.inf, 0)
    x, peaks = materialized(x), x.new_empty(x.shape[1])
    _C.column_peaks(x.data_ptr(), *x.shape, torch.get_num_threads(), peaks.data_ptr())
    return peaks


def _rounds_little(plan: Plan) -> bool:
    """Follows a constant column, and the error of one rounding for each iterate, to the result."""
    if any(a < 0 or b < 0 or c for a, b, c in plan.steps):  # such terms may cancel
        return False
    value, error = 1.0, 0.0
    for a, b, _ in plan.steps:
        value, error = a * value + b, a * (error + value)
    means = all(math.isclose(a + b, 1) for a, b, _ in plan.steps)
    return error <= value * (MOST_ROUNDINGS_OF_MEANS if means else MOST_ROUNDINGS)


def _plan_growth(plan: Plan) -> float:
    """How far the steps can raise the largest value if Â only averages.

    It is infinite if an iterate would be too small to keep its precision.
    """
    bounds = [1.0]
    for a, b, _ in plan.steps[:0:-1] if plan.adjoint else plan.steps[:-1]:
        bounds.append(a / (1 - plan.dropout) * bounds[-1] + (0 if plan.adjoint else b))
    return max(bounds) if min(bounds) >= LEAST_GROWTH else torch.inf


def _matrix_growth(operator: Operator, transposed: bool, chain: Callable[..., Tensor]) -> float:
    """How far MOST_STEPS products can raise the largest value of a packed iterate."""
    if operator.values is None and operator.undirected:
        return 1.0  # each product takes means over neighbours
    if not device.on_host(operator.topology.edges):
        return torch.inf  # finding out would wait for the GPU
    known = _growths.setdefault(operator, {})
    if transposed not in known:
        packing = operator.left if transposed else operator.right
        scale = torch.ones(operator.topology.rows) if packing is None else packing
        scale = scale.to(operator.device, torch.float32)[:, None]
        z, peaks = torch.where(scale > 0, 1 / scale, 0), [1.0]
        for _ in range(MOST_STEPS):
            z = chain(z, None, None, operator, Plan(transposed=transposed))
            peaks.append(float((z * scale).max()))
        signed = operator.values is not None and bool((operator.values < 0).any())
        known[transposed] = torch.inf if signed else max(peaks)
    return known[transposed]
