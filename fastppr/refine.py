"""Iterative refinement: turns an approximation of PPNP into a solution with a checked residual."""

import torch
from torch import Tensor

from . import native
from .operators import Operator, Plan

DEFAULT_TOL = {torch.float32: 1e-5, torch.float64: 1e-10}
# A computed residual holds about this many roundings of z, each divided by alpha.
ROUNDINGS = 8
MOST_ROUNDS = 20


def _norms(x: Tensor) -> Tensor:
    """Of the columns, in float64."""
    squares = (x * x).sum(0).double()
    if x.dtype is torch.float32 and not all(1e-28 < s < 1e36 for s in squares.tolist()):
        squares = x.double().square().sum(0)
    return squares.sqrt()


def solve(h: Tensor, values: Tensor | None, operator: Operator, plan: Plan) -> Tensor:
    """z with ‖αh + (1-α)Âz - z‖ ≤ tol · ‖αh‖ in each column. A tol of 0 asks for the default."""
    assert plan.refine is not None
    alpha, tol = plan.refine
    defect = Plan(((1 - alpha) / alpha, -1 / alpha, 0.0), plan.transposed)
    z = native.chain(h, values, None, operator, plan)
    size = _norms(h)
    underflow = torch.finfo(h.dtype).tiny * len(h) ** 0.5 / alpha  # denormals have few digits
    bound = size * (tol or DEFAULT_TOL[h.dtype]) + underflow
    previous = float("inf")
    for _ in range(MOST_ROUNDS):
        residual = native.chain(z, values, None, operator, defect).add_(h)
        error = _norms(residual)
        if bool((error <= bound).all()):
            return z
        # Non-finite input passes through, as it must for a gradient scaler to see it.
        done = (error <= bound) | ~size.isfinite()
        if not tol:
            floor = _norms(z) * (ROUNDINGS * torch.finfo(h.dtype).eps / alpha)
            done |= (error <= floor) & (error < size)
        if bool(done.all()):
            return z
        worst = float((error / size)[~done].max())
        if not worst < previous:
            break
        previous = worst
        z += native.chain(residual, values, None, operator, plan)
    raise RuntimeError(
        f"ppnp did not converge: the relative residual stays at {worst:.1e}, above "
        f"tol={tol or DEFAULT_TOL[h.dtype]:.1e}. Either tol is too small for {h.dtype} at "
        f"alpha={alpha}, or the graph's weights make the series diverge"
    )
