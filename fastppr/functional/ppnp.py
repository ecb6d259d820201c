"""`ppnp`: the limit of APPNP, by iteration."""

from torch import Tensor

from fastppr._core import checks, recurrence
from fastppr._core.operator import Operator
from fastppr._core.plan import System
from fastppr._core.primitives import solve
from fastppr.graph import Graph, operator_of


def ppnp(
    h: Tensor, graph: Graph | Operator, alpha: float = 0.1, tol: float | None = None
) -> Tensor:
    """The limit of `appnp` for many steps, α (I - (1-α) Â)⁻¹ h, without an N×N matrix.

    Args:
        h: Features [..., N, F]. The result has their shape and type, and passes gradients to them.
        alpha: The teleport probability, above 0.
        tol: Each column z of the solution has ‖αh + (1-α)Âz - z‖ ≤ tol · ‖αh‖, and so has the
            gradient for the transposed system. It is 1e-10 by default in float64, and otherwise
            1e-5. Where float32 cannot reach it, the column is solved in float64 and then rounded.

    Raises:
        RuntimeError: If `tol` cannot be reached.

    >>> graph, h = fastppr.Graph([[0, 1], [1, 0]]), torch.tensor([[1.0], [0.0]])
    >>> fastppr.ppnp(h, graph, alpha=0.2)
    tensor([[0.6000],
            [0.4000]])
    """
    operator = graph if isinstance(graph, Operator) else operator_of(graph)
    recurrence.check_features("h", h, operator)
    alpha = checks.fraction("alpha", alpha)
    if alpha == 0:
        raise ValueError("alpha must be above 0, or the limit does not depend on the teleport")
    if tol is not None and not 0 < (tol := checks.fraction("tol", tol)) < 1:
        raise ValueError(f"tol must be above 0 and below 1, got {tol}")
    if 1 - alpha == 1:
        raise ValueError(f"alpha={alpha} is too small: 1 - alpha rounds to 1")
    if alpha == 1:
        return h.clone()
    system = System(alpha, tol, operator.undirected)
    columns = h.to(checks.working_dtype(h.dtype))
    return recurrence.by_columns(solve, columns, None, None, operator, system).to(h.dtype)
