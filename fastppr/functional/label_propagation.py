"""Label propagation and Correct & Smooth. Neither is differentiable.

PyG runs both on a graph without added loops: Graph(edges, num_nodes, self_loops="none"). It takes
weights as they are, which is normalize="none".
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastppr._core import checks, recurrence
from fastppr._core.operator import Operator
from fastppr._core.plan import Plan, Step
from fastppr._core.torch_compat import eager_only
from fastppr.graph import Graph, operator_of

# PyG's autoscale leaves a node's correction unscaled where the factor would exceed this.
LARGEST_AUTOSCALE = 1000


@eager_only
def label_propagation(
    y: Tensor,
    graph: Graph,
    mask: Tensor | None = None,
    K: int = 50,
    beta: float = 0.9,
    *,
    clamp: bool = False,
    post_step: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Scores [N, C] after K steps of Y ← β Â Y + (1-β) Y₀.

    Args:
        y: Class ids [N] or scores [N, C].
        mask: Booleans [N] or ids of the labelled nodes. The other rows of Y₀ are zero.
        beta: The share of a score that comes from the neighbours. PyG calls it alpha.
        clamp: Cuts the scores to [0, 1] after each step, which gives PyG's numbers. At a hub
            several classes can then reach 1 and tie, whatever the evidence for each.
        post_step: A function to apply to the scores after each step. The steps then run one by one.

    >>> path = fastppr.Graph([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]], self_loops="none")
    >>> y = torch.tensor([0, -1, -1, 1])
    >>> fastppr.label_propagation(y, path, mask=y >= 0).argmax(1)
    tensor([0, 0, 1, 1])
    """
    operator = _operator(graph)
    nodes = operator.topology.rows
    K, beta = checks.step_count(K), checks.fraction("beta", beta)
    if not _is_class_ids(y):
        y = _scores("y", y)
    if y.shape[:1] != (nodes,) or (y.dim() != 2 and not _is_class_ids(y)):
        raise ValueError(f"y must be {nodes} class ids or rows of scores, got {checks.describe(y)}")
    checks.same_device("y", y, "the graph", operator.device)
    known = slice(None) if mask is None else checks.node_selection("mask", mask, len(y), y.device)
    rows = y[known]
    if _is_class_ids(y):
        rows = _one_hot(rows, int(y.max()) + 1 if y.numel() else 0)
    start = rows.new_zeros(nodes, rows.shape[1])
    start[known] = rows
    if post_step is None:
        return _spread(start, operator, K, beta, (0.0, 1.0) if clamp else None)
    scores = start
    for _ in range(K):
        scores = recurrence.run(scores, operator, Plan((Step(beta),))).add_(start, alpha=1 - beta)
        scores = post_step(scores.clamp_(0, 1) if clamp else scores)
    return scores


@eager_only
def correct_and_smooth(
    y_soft: Tensor,
    y_true: Tensor,
    mask: Tensor,
    graph: Graph,
    *,
    correct_steps: int = 50,
    correct_beta: float = 0.8,
    smooth_steps: int = 50,
    smooth_beta: float = 0.8,
    scale: float | None = None,
    clamp: bool = False,
) -> Tensor:
    """Spreads a model's errors on the labelled nodes to correct it, then smooths the result.

    Args:
        y_soft: Predicted probabilities [N, C]. The result has the same shape.
        y_true: The class ids [M] or scores [M, C] of the M nodes that `mask` selects.
        mask: Booleans [N] or ids of the labelled nodes.
        scale: Multiplies the spread errors, whose known rows are reset after each step. With None,
            each node's correction is scaled to the mean known error (PyG's autoscale).
        clamp: Gives PyG's numbers, as in `label_propagation`.

    >>> path = fastppr.Graph([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]], self_loops="none")
    >>> undecided = torch.full((4, 2), 0.5)
    >>> fastppr.correct_and_smooth(undecided, torch.tensor([0, 1]), [0, 3], path).argmax(1)
    tensor([0, 0, 1, 1])
    """
    checks.step_count(smooth_steps, "smooth_steps")
    checks.fraction("smooth_beta", smooth_beta)
    checks.node_features("y_soft", y_soft)
    soft = y_soft.to(checks.working_dtype(y_soft.dtype))
    known = known_labels(soft, y_true, mask, graph)
    if not float((soft.sum(1) - 1).abs().max()) <= 0.05:
        raise ValueError("each row of y_soft must sum to 1; apply softmax to the model's output")
    soft = correct(soft, known, correct_steps, correct_beta, scale, clamp=clamp)
    return smooth_labels(soft, known, smooth_steps, smooth_beta, clamp=clamp).to(y_soft.dtype)


class KnownLabels(NamedTuple):
    operator: Operator
    ids: Tensor  # [M]
    scores: Tensor  # [M, C]


@eager_only
def correct(
    y_soft: Tensor, known: KnownLabels, steps: int, beta: float, scale: float | None, *, clamp: bool
) -> Tensor:
    """The first half of `correct_and_smooth`."""
    operator, ids, truth = known
    steps, beta = checks.step_count(steps, "correct_steps"), checks.fraction("correct_beta", beta)
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale must be finite, got {scale}")
    error = torch.zeros_like(y_soft)
    error[ids] = known_error = truth - y_soft[ids]
    if scale is None:
        spread = _spread(error, operator, steps, beta, (-1.0, 1.0) if clamp else None)
        factor = known_error.abs().sum() / len(ids) / spread.abs().sum(1, keepdim=True)
        return torch.addcmul(y_soft, torch.where(factor <= LARGEST_AUTOSCALE, factor, 1.0), spread)
    # With nothing flowing into the known rows, adding the first error resets them.
    into_unknown = operator.with_rows_scaled(error.new_ones(len(error)).index_fill_(0, ids, 0))
    spread = recurrence.run(error, into_unknown, Plan((Step(beta, 1.0),) * steps))
    return y_soft.add(spread, alpha=scale)


@eager_only
def smooth_labels(
    y_soft: Tensor, known: KnownLabels, steps: int, beta: float, *, clamp: bool
) -> Tensor:
    """The second half of `correct_and_smooth`."""
    steps, beta = checks.step_count(steps, "smooth_steps"), checks.fraction("smooth_beta", beta)
    start = y_soft.index_copy(0, known.ids, known.scores)
    return _spread(start, known.operator, steps, beta, (0.0, 1.0) if clamp else None)


def _operator(graph: Graph | Operator) -> Operator:
    """The classes of `fastppr.pyg` pass the operator that the layers' cache holds."""
    return graph if isinstance(graph, Operator) else operator_of(graph)


def _spread(
    y: Tensor, operator: Operator, K: int, beta: float, clamp: tuple[float, float] | None
) -> Tensor:
    return recurrence.run(y, operator, Plan((Step(beta, 1 - beta),) * K, clamp=clamp))


@eager_only
def known_labels(y_soft: Tensor, y_true: Tensor, mask: Any, graph: Graph) -> KnownLabels:
    """Checks and reads what both halves of `correct_and_smooth` take."""
    operator = _operator(graph)
    recurrence.check_features("y_soft", y_soft, operator)
    known = checks.node_selection("mask", mask, operator.topology.rows, operator.device)
    if _is_class_ids(y_true):
        truth = _one_hot(y_true, y_soft.shape[-1])
    else:
        truth = _scores("y_true", y_true)
    if y_soft.dim() != 2 or truth.shape != (len(known), y_soft.shape[1]) or len(known) == 0:
        raise ValueError(
            f"expected y_soft [N, C] and y_true with a row for each of the {len(known)} nodes in "
            f"mask, at least one, as in y[mask]; got {list(y_soft.shape)} and {list(y_true.shape)}"
        )
    return KnownLabels(operator, known, truth.to(y_soft))


def _is_class_ids(y: Any) -> bool:
    return isinstance(y, Tensor) and checks.is_integral(y) and y.shape[1:] in ((), (1,))


def _scores(name: str, y: Any) -> Tensor:
    """A table of several labels a node often holds integers or booleans."""
    if not isinstance(y, Tensor):
        raise TypeError(f"{name} must be a tensor of class ids or scores, got {checks.describe(y)}")
    if y.dim() == 2 and (checks.is_integral(y) or y.dtype is torch.bool):
        y = y.float()
    checks.dense_floats(name, y)
    return y


def _one_hot(ids: Tensor, classes: int) -> Tensor:
    if ids.numel() and not 0 <= int(ids.min()) <= int(ids.max()) < classes:
        raise ValueError(
            f"the labelled nodes' classes must be between 0 and {classes - 1}, "
            f"got {int(ids.min())} to {int(ids.max())}"
        )
    return torch.zeros(len(ids), classes, device=ids.device).scatter_(
        1, ids.long().view(-1, 1), 1.0
    )
