"""What to do with a matrix: a `Plan` of steps, or a `System` to solve."""

import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import checks, device
from .torch_compat import is_plain


class Step(NamedTuple):
    """z[k+1] = a Â z[k] + b h + c z[k-1]. Before a route is picked, a and b may be tensors."""

    a: Any
    b: Any = 0.0
    c: float = 0.0


class Plan(NamedTuple):
    """Steps that start from z[0] = h, as csrc/jobs.h defines them. The default is one product.

    csrc/bindings/kernels.h reads the fields by position.
    """

    steps: Sequence[Step] = (Step(1.0),)
    dropout: float = 0.0
    transposed: bool = False
    adjoint: bool = False  # the steps and their masks run backwards
    first_step: int = 0  # numbers the dropout masks
    clamp: Sequence[float] | None = None  # the low and high bound of each iterate
    coefficients: Tensor | None = None  # the tensor that a polynomial's steps were taken from

    @property
    def is_product(self) -> bool:
        """Whether the result is linear in the matrix's values."""
        return len(self.steps) == 1 and self.steps[0].b == 0 and self.clamp is None

    def transpose(self) -> "Plan":
        """The plan whose result on a gradient is this one's backward pass."""
        if self.clamp is not None:
            raise RuntimeError("clamped steps cannot be differentiated")
        # Without dropout the steps are a polynomial in one matrix, so they need not run backwards.
        adjoint = self.dropout > 0 and not self.adjoint
        return Plan(self.steps, self.dropout, not self.transposed, adjoint, self.first_step)

    def product(self, k: int, a: float = 1.0, transposed: bool = False) -> "Plan":
        """One product with `a` times the matrix that step k sees after dropout."""
        return Plan((Step(a),), self.dropout, transposed, first_step=k)


class System(NamedTuple):
    """z = (1-α) Â z + α h, solved to a relative residual of `tol`, or None for the default."""

    alpha: float
    tol: float | None
    undirected: bool  # Â is similar to a symmetric matrix with its spectrum in [-1, 1]
    transposed: bool = False

    @property
    def is_product(self) -> bool:
        return False

    def transpose(self) -> "System":
        return System(self.alpha, self.tol, self.undirected, not self.transposed)


def appnp_plan(K: Any, alpha: Any, dropout: Any) -> Plan:
    """K steps of Z ← (1-α) Â Z + α H."""
    # Checking takes as long as a small graph's kernels, so plans of plain numbers are remembered.
    plain = type(K) is int and type(alpha) is type(dropout) is float
    if plain and not torch.compiler.is_dynamo_compiling():
        return _remembered_appnp_plan(K, alpha, dropout)
    return _appnp_plan(K, alpha, dropout)


def _appnp_plan(K: Any, alpha: Any, dropout: Any) -> Plan:
    if isinstance(alpha, Tensor):
        checks.dense_floats("alpha", alpha)
        if _can_inspect(alpha):
            for bound in torch.aminmax(alpha):
                checks.fraction("alpha", float(bound))
        step = Step(1 - alpha.to(checks.working_dtype(alpha.dtype)), alpha)
    else:
        alpha = checks.fraction("alpha", alpha)
        step = Step(1 - alpha, alpha)
    return Plan((step,) * checks.step_count(K), checks.fraction("dropout", dropout))


_remembered_appnp_plan = functools.lru_cache(16)(_appnp_plan)


def polynomial_plan(coefficients: Any, dropout: Any = 0.0) -> Plan:
    """Σ coefficients[k] · Âᵏ h by Horner's rule, for numbers or a tensor [K + 1]."""
    if not (isinstance(coefficients, Tensor) or hasattr(coefficients, "__len__")):
        raise TypeError(f"coefficients must be a sequence, got {checks.describe(coefficients)}")
    learned = coefficients if isinstance(coefficients, Tensor) else None
    if learned is not None:
        checks.dense_floats("coefficients", learned)
        if learned.dim() != 1:
            raise ValueError(f"coefficients must have one axis, got {list(learned.shape)}")
        if _can_inspect(learned):  # fixed, so as good as numbers
            coefficients, learned = learned.tolist(), None
    most = checks.MAX_STEPS + 1
    checks.whole_number("the number of coefficients", len(coefficients), most, least=1)
    terms = [_finite(term) for term in coefficients] if learned is None else learned.unbind()
    return Plan(polynomial_steps(terms), checks.fraction("dropout", dropout), coefficients=learned)


def polynomial_steps(terms: Sequence[Any]) -> list[Step]:
    """A constant polynomial is one step whose product is multiplied by 0, and so skipped."""
    *lower, highest = terms
    if not lower:
        return [Step(0.0, highest)]
    return [Step(1.0 if k else highest, term) for k, term in enumerate(reversed(lower))]


def _finite(term: Any) -> float:
    if not isinstance(term, numbers.Real):
        raise TypeError(
            f"coefficients must be numbers or one tensor, but one is {checks.describe(term)}"
        )
    if not math.isfinite(term):
        raise ValueError(f"coefficients must be finite, but one is {term}")
    return float(term)


def _can_inspect(x: Tensor) -> bool:
    """An optimiser may take learned values anywhere, and a GPU is not waited for."""
    return is_plain(x) and device.on_host(x) and x.numel() > 0 and not x.requires_grad
