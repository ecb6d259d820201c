"""Solves z = (1-α) Â z + α h by iteration, and checks the residual of every column.

A first round runs as many steps as the graph is expected to need. The columns that it leaves
unfinished are refined alone, in float64. No round depends on the other columns, so no bit does.
"""

import functools
import math
import weakref

import numpy as np
import torch
from torch import Tensor

from . import checks, device, native
from .operator import Operator
from .plan import Plan, Step, System

DEFAULT_TOL = {torch.float32: 1e-5, torch.float64: 1e-10}
# Below this, numbers are denormal and round more coarsely.
_SMALLEST = {dtype: torch.finfo(dtype).tiny for dtype in DEFAULT_TOL}
# A computed residual is trusted down to this many roundings of z, each divided by alpha.
ROUNDINGS = 1
# A long row of equal terms rounds them all the same way, and does so again in the residual.
LONG_ROW_ROUNDINGS = 16
# What each further round aims to leave of the residual: less wastes steps, more wastes checks.
ROUND_REDUCTION = 1e-3
MOST_ROUNDS = 20
# Checking a residual costs about as much as this many steps.
CHECKING_STEPS = 3
# Steps of the power iteration that estimates how fast a graph mixes, and the margin added to it.
PROBING_STEPS, RADIUS_MARGIN = 20, 1 / 32

_radii: "weakref.WeakKeyDictionary[Operator, float]" = weakref.WeakKeyDictionary()


def solve(h: Tensor, values: None, seed: None, operator: Operator, system: System) -> Tensor:
    """z with ‖αh + (1-α)Âz - z‖ ≤ tol · ‖αh‖ in each column of h [N, F], before it is rounded."""
    device.refuse_capture(h, "checking ppnp's residual")
    tol, rounding = system.tol or DEFAULT_TOL[h.dtype], torch.finfo(h.dtype).eps
    if tol < rounding:
        raise RuntimeError(f"ppnp did not converge: {h.dtype} cannot resolve tol={tol:.1e}")
    start = h.double() if 2 * ROUNDINGS * rounding > tol * system.alpha else h
    z = native.chain(start, None, None, operator, _plan(system, tol, _radius(operator)))
    _, excess = _excess(start, z, operator, system, tol)
    unfinished = [c for c, error in enumerate(excess) if error > tol]
    if unfinished:
        rest, guess = h[:, unfinished].double(), z[:, unfinished].double()
        unit = rest.abs().amax(0)  # so that nothing is lost to underflow or overflow
        refined = _refine(rest / unit, guess / unit, operator, system, tol)
        z[:, unfinished] = (refined * unit).to(z.dtype)
    return z if start is h else z.to(h.dtype)


def first_round(operator: Operator, alpha: float, dtype: torch.dtype) -> tuple[Plan, bool]:
    """Steps for the default tolerance, and whether they are sure to need no check.

    For a random walk, they are sure if they hold for any spectrum and rounding is no concern. An
    undirected walk then has a residual within the tolerance, in L2 after dividing by the roots of
    the degrees. A directed one has an error within twice the tolerance in L1, since each step
    shrinks it by 1 - α.
    """
    system, tol = System(alpha, None, operator.undirected), DEFAULT_TOL[dtype]
    sure = _plan(system, tol if system.undirected else 2 * tol / alpha, 1.0)
    likely = _plan(system, tol, _radius(operator))
    if len(sure.steps) > len(likely.steps) + CHECKING_STEPS:
        return likely, False
    return sure, 8 * torch.finfo(dtype).eps < tol * alpha


def assume_slow_mixing(operator: Operator) -> None:
    """Spares the estimate of `_radius`, and takes the longest first round in its place."""
    _radii[operator] = 1.0


def _refine(h: Tensor, z: Tensor, operator: Operator, system: System, tol: float) -> Tensor:
    plan = _plan(system, ROUND_REDUCTION, 1.0)
    z = z.nan_to_num_(0.0, 0.0, 0.0)  # float32 may have overflowed
    previous = [math.inf] * h.shape[1]
    for _ in range(MOST_ROUNDS):
        residual, excess = _excess(h, z, operator, system, tol)
        unfinished = [c for c, error in enumerate(excess) if error > tol]
        if not unfinished:
            return z
        if any(excess[c] >= previous[c] for c in unfinished):
            break
        previous = excess
        z[:, unfinished] += native.chain(residual[:, unfinished], None, None, operator, plan)
    raise RuntimeError(
        f"ppnp did not converge: the relative residual stays at {max(excess):.1e}, above "
        f"tol={tol:.1e}. Either tol is too small for alpha={system.alpha}, or the graph's weights "
        "make the series diverge"
    )


def _excess(
    h: Tensor, z: Tensor, operator: Operator, system: System, tol: float
) -> tuple[Tensor, list[float]]:
    """The residual over α, and for each column its norm relative to h's, or its rounding error."""
    alpha = system.alpha
    defect = Plan((Step((1 - alpha) / alpha, -1 / alpha),), transposed=system.transposed)
    residual = native.chain(z, None, None, operator, defect).add_(h)
    noise = ROUNDINGS * torch.finfo(z.dtype).eps / alpha
    sizes, excess = _norms(h), []
    # A symmetric Â makes z no larger than h, which spares a pass where that bound is enough.
    symmetric = operator.undirected and operator.rule in ("symmetric", "directed")
    results = sizes if symmetric and noise <= tol else _norms(z)
    layout = operator.operands(system.transposed, z.dtype, False).layout
    if z.dtype is torch.float32 and len(layout.long_rows):
        (long_rows,) = device.upload([layout.long_rows], z.device)
        at_hubs = _norms(z.index_select(0, long_rows.view(torch.int32)))
        results = [r + LONG_ROW_ROUNDINGS * hubs for r, hubs in zip(results, at_hubs, strict=True)]
    for size, error, result in zip(sizes, _norms(residual), results, strict=True):
        # Non-finite input passes through, as it must for a gradient scaler to see it.
        if not 0 < size < math.inf:
            excess.append(0.0)
        else:
            floor = noise * (result + _SMALLEST[z.dtype] * math.sqrt(len(z)))
            excess.append(max(error, floor) / size if error < math.inf else math.inf)
    return residual, excess


def _norms(x: Tensor) -> list[float]:
    squares = native.column_dots(x, x).tolist()
    if x.dtype is torch.float64 and x.numel() and not all(1e-280 < s < math.inf for s in squares):
        unit = x.abs().amax(0).clamp_(min=torch.finfo(x.dtype).tiny)  # squares left the range
        return (native.column_dots(x / unit, x / unit).sqrt() * unit).tolist()
    return [math.sqrt(square) for square in squares]


def _radius(operator: Operator) -> float:
    """About the largest magnitude of an eigenvalue other than 1, in steps of RADIUS_MARGIN.

    It only sets the length of the first round, so a poor estimate costs time and not accuracy.
    """
    if operator not in _radii:
        # In float32, rounding would bring the eigenvalue 1 back. The copy's operands die with it.
        noise = np.random.default_rng(0).random((operator.topology.rows, 1)) - 0.5
        x, sizes = torch.from_numpy(noise).to(operator.device), []
        copy = operator.with_rows_scaled(torch.ones_like(x[:, 0]))
        for steps in ([Step(1.0, -1.0)], [Step(1.0)] * PROBING_STEPS, [Step(1.0)] * 2):
            x = native.chain(x, None, None, copy, Plan(steps))
            sizes += _norms(x)
        rate = math.sqrt(sizes[2] / sizes[1]) if sizes[1] > 0 else 0.0
        _radii[operator] = (
            math.ceil(rate / RADIUS_MARGIN + 1) * RADIUS_MARGIN if rate < 0.9 else 1.0
        )
    return _radii[operator]


@functools.lru_cache(16)
def _plan(system: System, tol: float, radius: float) -> Plan:
    """Steps that reach `tol` if no eigenvalue but 1 exceeds `radius` in magnitude."""
    alpha, beta = system.alpha, 1 - system.alpha
    plain = Step(beta, alpha)
    # From z = h, which is exact for the eigenvalue 1, the relative residual is at most this.
    initial = beta * (1 + radius) / alpha
    if not system.undirected:
        # This residual lies along the slowest directions, where it means the largest error.
        margin = 1 if radius == 1 else 8
        count = _count(math.log(initial / tol * margin) / -math.log(beta * radius), alpha)
        return Plan((plain,) * count, transposed=system.transposed)

    # Chebyshev iteration: y[k+1] = ω (βÂ y[k] + αh) + (1-ω) y[k-1] divides the residual of y[0] by
    # T_k(1 / spread). A chain ignores c in its first two steps and its last.
    spread = beta * radius
    rate, omega = math.acosh(1 / spread), 1 / (1 - spread**2 / 2)
    if radius == 1:  # y[0] = 0 and y[1] = αh are the better start, and are folded into two steps
        count = _count(math.acosh(max(beta / tol, 1)) / rate - 1, alpha)
        steps, folded = [Step(omega * beta * alpha, omega * alpha)], alpha
    else:  # y[0] = h
        count = _count(math.acosh(max(initial * spread / tol, 1)) / rate, alpha)
        steps, folded, omega = [plain], 1.0, 2.0
    for k in range(1, count):
        omega = 1 / (1 - spread**2 * omega / 4)
        a, b, c = omega * beta, omega * alpha, 1 - omega
        steps.append(Step(a, b + c * folded) if k == 1 else Step(a, b, c))
    return Plan((*steps, plain), transposed=system.transposed)


def _count(steps: float, alpha: float) -> int:
    if not steps <= checks.MAX_STEPS:
        raise ValueError(f"alpha={alpha} is too small: it needs over {checks.MAX_STEPS:,} steps")
    return max(math.ceil(steps), 1)
