"""`ppnp`: the limit of APPNP, by iteration."""

import math

from torch import Tensor

from . import checks, horner
from .graph import Graph, operator_of
from .operators import Plan
from .refine import DEFAULT_TOL


def ppnp(h: Tensor, graph: Graph, alpha: float = 0.1, tol: float | None = None) -> Tensor:
    """α (I - (1-α) Â)⁻¹ h for h [..., N, F], without an N×N matrix.

    Each column z of the result has ‖αh + (1-α)Âz - z‖ ≤ tol · ‖αh‖; so has the gradient, for the
    transposed system. `tol` defaults to 1e-5 in float32 and 1e-10 in float64, or to the rounding
    error of that residual where this is larger. Raises RuntimeError if `tol` cannot be reached.
    """
    operator = operator_of(graph)
    horner.check_features(h, operator)
    alpha = checks.fraction("alpha", alpha)
    if alpha == 0:
        raise ValueError("alpha must be above 0, or the limit does not depend on the teleport")
    if tol is not None and not 0 < checks.fraction("tol", tol) < 1:
        raise ValueError(f"tol must be above 0 and below 1, got {tol}")
    if alpha == 1:
        return h.clone()
    target = max(tol or DEFAULT_TOL[horner.working_dtype(h.dtype)], 1e-16)
    steps = (_chebyshev if graph._has_real_spectrum else _power)(alpha, target)
    return horner.apply(h, None, None, operator, Plan(steps, refine=(alpha, float(tol or 0))))


def _count(steps: float, alpha: float) -> int:
    if steps > checks.MAX_STEPS:
        raise ValueError(f"alpha={alpha} is too small: it needs over {checks.MAX_STEPS:,} steps")
    return max(math.ceil(steps), 1)


def _power(alpha: float, tol: float) -> tuple[float, ...]:
    """APPNP's own steps, whose residual falls by 1 - α each."""
    return (1 - alpha, alpha, 0.0) * _count(math.log(tol * alpha) / math.log1p(-alpha), alpha)


def _chebyshev(alpha: float, tol: float) -> tuple[float, ...]:
    """The best polynomial for a spectrum in [-1, 1]; iterate k has residual 1 / T_k(1 / (1-α)).

    With y[0] = 0 and y[1] = αh, y[k+1] = ω (βÂ y[k] + αh) + (1-ω) y[k-1]. A chain starts from h, so
    its first two steps have y[0] and y[1] folded in, and it ends with a plain step.
    """
    beta = 1 - alpha
    rate = math.log1p(math.sqrt(alpha * (2 - alpha))) - math.log1p(-alpha)  # acosh(1 / beta)
    count = _count(math.acosh(max(beta / tol, 1)) / rate - 1, alpha)
    omega = 1 / (1 - beta**2 / 2)
    steps = [omega * beta * alpha, omega * alpha, 0.0]
    for k in range(1, count):
        omega = 1 / (1 - beta**2 * omega / 4)
        steps += [omega * beta, alpha, 0.0] if k == 1 else [omega * beta, omega * alpha, 1 - omega]
    return (*steps, beta, alpha, 0.0)
