"""Label propagation and Correct & Smooth, as PyG computes them. Neither is differentiable.

PyG runs both on a graph without added loops: Graph(edges, num_nodes, self_loops="none"). It takes
weights as they are, which is normalize="none".
"""

import math
from typing import Any

import torch
from torch import Tensor

from . import checks, horner
from .graph import Graph, operator_of
from .operators import Operator, Plan


def _spread(y: Tensor, operator: Operator, K: int, beta: float, low: float = 0.0) -> Tensor:
    """K steps of Y ← clamp(β Â Y + (1-β) y, low, 1)."""
    if K == 0:
        return y
    return horner.apply(y, None, None, operator, Plan((beta, 1 - beta, 0.0) * K, clamp=(low, 1.0)))


def _nodes(mask: Any, graph: Graph) -> Tensor:
    """The ids that a boolean mask or a list of ids selects."""
    mask = torch.as_tensor(mask, device=graph.device)
    if mask.dtype not in (torch.bool, torch.uint8):  # torch reads both as masks
        return checks.node_list("mask", mask, graph.num_nodes, graph.device)
    if mask.shape != (graph.num_nodes,):
        raise ValueError(f"mask must have shape [{graph.num_nodes}], got {checks.describe(mask)}")
    return mask.nonzero()[:, 0]


def _is_class_ids(y: Any) -> bool:
    return isinstance(y, Tensor) and checks.is_integral(y) and y.shape[1:] in ((), (1,))


def _one_hot(ids: Tensor, classes: int) -> Tensor:
    if ids.numel() and not 0 <= int(ids.min()) <= int(ids.max()) < classes:
        raise ValueError(
            f"the labelled nodes' classes must be between 0 and {classes - 1}, "
            f"got {int(ids.min())} to {int(ids.max())}"
        )
    return torch.zeros(len(ids), classes, device=ids.device).scatter_(
        1, ids.long().view(-1, 1), 1.0
    )


@torch.no_grad()
def label_propagation(
    y: Tensor, graph: Graph, mask: Tensor | None = None, K: int = 50, beta: float = 0.9
) -> Tensor:
    """Scores [N, C] after K steps of Y ← clamp(β Â Y + (1-β) Y₀, 0, 1).

    Args:
        y: Class ids [N] or scores [N, C].
        mask: Booleans [N] or ids of the labelled nodes; the other rows of Y₀ are zero.
        beta: What PyG calls alpha.
    """
    operator = operator_of(graph)
    K, beta = checks.step_count(K), checks.fraction("beta", beta)
    if not _is_class_ids(y):
        checks.dense_floats("y", y)
    if y.shape[:1] != (graph.num_nodes,) or (y.dim() != 2 and not _is_class_ids(y)):
        raise ValueError(
            f"y must be {graph.num_nodes} class ids or rows of scores, got {checks.describe(y)}"
        )
    checks.same_device("y", y, "the graph", graph.device)
    known = slice(None) if mask is None else _nodes(mask, graph)
    rows = y[known]
    if _is_class_ids(y):
        rows = _one_hot(rows, int(y.max()) + 1 if y.numel() else 0)
    start = rows.new_zeros(graph.num_nodes, rows.shape[1])
    start[known] = rows
    return _spread(start, operator, K, beta)


@torch.no_grad()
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
) -> Tensor:
    """Spreads a model's errors on the labelled nodes to correct it, then smooths the result.

    Args:
        y_soft: Predicted probabilities [N, C].
        y_true: The class ids [M] or scores [M, C] of the M nodes that `mask` selects.
        scale: Multiplies the spread errors, whose known rows are reset after each step. With None,
            each node's correction is scaled to the mean known error (PyG's autoscale).
    """
    operator = operator_of(graph)
    horner.check_features(y_soft, operator, "y_soft")
    correct = checks.step_count(correct_steps, "correct_steps")
    smooth = checks.step_count(smooth_steps, "smooth_steps")
    correct_beta = checks.fraction("correct_beta", correct_beta)
    smooth_beta = checks.fraction("smooth_beta", smooth_beta)
    if scale is not None and not math.isfinite(scale):
        raise ValueError(f"scale must be finite, got {scale}")
    known = _nodes(mask, graph)
    soft = y_soft.to(horner.working_dtype(y_soft.dtype))
    if _is_class_ids(y_true):
        y_true = _one_hot(y_true, soft.shape[-1])
    checks.dense_floats("y_true", y_true)
    if soft.dim() != 2 or y_true.shape != (len(known), soft.shape[1]) or len(known) == 0:
        raise ValueError(
            f"expected y_soft [N, C] and y_true with a row for each of the {len(known)} nodes in "
            f"mask, at least one; got {list(soft.shape)} and {list(y_true.shape)}"
        )
    if not torch.allclose(soft.sum(1), soft.new_ones(()), atol=0.05):
        raise ValueError("each row of y_soft must sum to 1; apply softmax to the model's output")
    y_true = y_true.to(soft)

    error = torch.zeros_like(soft)
    error[known] = known_error = y_true - soft[known]
    if scale is None:
        spread = _spread(error, operator, correct, correct_beta, low=-1.0)
        factor = known_error.abs().sum() / len(known) / spread.abs().sum(1, keepdim=True)
        corrected = soft + torch.where(factor <= 1000, factor, 1.0) * spread
    else:
        # The teleport term touches only the known rows, which are overwritten.
        for _ in range(correct):
            error = horner.apply(error, None, None, operator, Plan((correct_beta, 0.0, 0.0)))
            error.index_copy_(0, known, known_error)
        corrected = soft + scale * error
    corrected[known] = y_true
    return _spread(corrected, operator, smooth, smooth_beta).to(y_soft.dtype)
