"""Polynomials in Â: `appnp`, `propagate` and `smooth`."""

import math
from collections.abc import Sequence

from torch import Tensor

from fastppr._core import checks, recurrence
from fastppr._core.plan import appnp_plan, polynomial_plan
from fastppr.graph import Graph, operator_of


def appnp(
    h: Tensor,
    graph: Graph,
    K: int = 10,
    alpha: float | Tensor = 0.1,
    dropout: float = 0.0,
    *,
    edge_weight: Tensor | None = None,
    seed: int | None = None,
) -> Tensor:
    """K steps of Z ← (1-α) Â Z + α H from Z = H.

    Args:
        h: Features [..., N, F]. The result has the same shape.
        alpha: A number, or a tensor that broadcasts to `h`: [] for one, [N, 1] for each node or
            [F] for each feature. It may require grad.
        dropout: The chance that an entry of Â is dropped, drawn afresh in each step.
        edge_weight: Weights [E] that replace the graph's own and are normalised by its rules. They
            may require grad.
        seed: Fixes the dropout masks. By default they follow torch's generator.

    >>> graph, h = fastppr.Graph([[0, 1], [1, 0]]), torch.tensor([[1.0], [0.0]])
    >>> fastppr.appnp(h, graph, K=10, alpha=0.1)
    tensor([[0.5500],
            [0.4500]])
    """
    plan = appnp_plan(K, alpha, dropout)
    return recurrence.run(h, operator_of(graph), plan, seed=seed, edge_weight=edge_weight)


def propagate(
    h: Tensor,
    graph: Graph,
    coefficients: Sequence[float] | Tensor,
    dropout: float = 0.0,
    *,
    edge_weight: Tensor | None = None,
    seed: int | None = None,
) -> Tensor:
    """The polynomial Σ coefficients[k] · Âᵏ h for k = 0 ... K.

    `coefficients` is a sequence of numbers, or a tensor [K + 1] that may require grad. The other
    arguments are those of `appnp`.

    >>> graph, h = fastppr.Graph([[0, 1], [1, 0]]), torch.tensor([[1.0], [0.0]])
    >>> fastppr.propagate(h, graph, [0, 0, 1])  # Â² h, as in SGC
    tensor([[0.5000],
            [0.5000]])
    """
    plan = polynomial_plan(coefficients, dropout)
    return recurrence.run(h, operator_of(graph), plan, seed=seed, edge_weight=edge_weight)


def smooth(h: Tensor, graph: Graph, steps: int = 1, gamma: float = 1.0) -> Tensor:
    """Laplacian smoothing of h [..., N, F]: (I - γL)^steps · h with L = I - Â.

    The graph's rule picks the Laplacian: normalize="symmetric", or "target" for the random walk's.

    >>> graph, h = fastppr.Graph([[0, 1], [1, 0]]), torch.tensor([[1.0], [0.0]])
    >>> fastppr.smooth(h, graph, steps=2, gamma=0.5)
    tensor([[0.6250],
            [0.3750]])
    """
    gamma, steps = checks.fraction("gamma", gamma), checks.step_count(steps, "steps")
    if gamma in (0, 1) or steps <= 1:
        return appnp(h, graph, steps, 1 - gamma)
    # ((1-γ) I + γ Â)ⁿ has binomial coefficients. They are positive, so nothing cancels.
    odds = math.log(gamma) - math.log1p(-gamma)
    logs = [k * odds - math.lgamma(k + 1) - math.lgamma(steps - k + 1) for k in range(steps + 1)]
    largest = max(logs)
    terms = [math.exp(log - largest) for log in logs]
    total = math.fsum(terms)
    return propagate(h, graph, [term / total for term in terms])
