"""`LabelPropagation` and `CorrectAndSmooth`, with PyG's clamping and its reading of weights."""

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import SparseTensor
from torch_geometric.utils import one_hot

from .._any_graph import LayerOptions, prepare
from .._core import checks
from .._core.torch_compat import outside_compiled_code
from ..functional.label_propagation import correct, known_labels, label_propagation, smooth_labels
from .messages import is_stock, needs_messages, pyg_graph


class LabelPropagation(pyg.LabelPropagation):
    """PyG's `LabelPropagation`, from class ids [N] or scores [N, C] to scores [N, C].

    As in PyG, a given `edge_weight` is not normalised, and `post_step` replaces the clamp.

    >>> path = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    >>> y, known = torch.tensor([0, 0, 0, 1]), torch.tensor([0, 3])
    >>> fastppr.pyg.LabelPropagation(num_layers=3, alpha=0.5)(y, path, known).argmax(1)
    tensor([0, 0, 1, 1])
    """

    # Not the parent's generated `propagate`, which would ignore an explainer's masks.
    propagate = pyg.MessagePassing.propagate

    @outside_compiled_code
    @torch.no_grad()
    def forward(
        self,
        y: Tensor,
        edge_index: Any,
        mask: Tensor | None = None,
        edge_weight: Tensor | None = None,
        post_step: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        if (steps := _fused_steps(self)) is None:
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            return super().forward(y, pyg_graph(edge_index), mask, edge_weight, post_step)
        if not _lists_nodes(mask):
            scores = one_hot(y.view(-1)) if y.dtype is torch.long and len(y) == y.numel() else y
            y = torch.zeros_like(scores)
            y[mask] = scores[mask]
            mask = None
        if isinstance(mask, Tensor) and mask.dtype is torch.bool and mask.numel() != len(y):
            raise ValueError(
                f"y and mask must each have a row for every node, got {len(y)} and {mask.numel()}; "
                "pass all of y, not y[mask]"
            )
        graph = _operator(y, edge_index, edge_weight)
        return label_propagation(
            y, graph, mask, *steps, clamp=post_step is None, post_step=post_step
        )


class CorrectAndSmooth(pyg.CorrectAndSmooth):
    """PyG's `CorrectAndSmooth`, from predicted scores [N, C] to better ones.

    `correct` and `smooth` each take their own graph and weights.

    >>> path = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    >>> post = fastppr.pyg.CorrectAndSmooth(10, 0.5, 10, 0.5)
    >>> post(torch.full((4, 2), 0.5), torch.tensor([0, 1]), torch.tensor([0, 3]), path).argmax(1)
    tensor([0, 0, 1, 1])
    """

    def __init__(
        self,
        num_correction_layers: int,
        correction_alpha: float,
        num_smoothing_layers: int,
        smoothing_alpha: float,
        autoscale: bool = True,
        scale: float = 1.0,
    ) -> None:
        first = (num_correction_layers, correction_alpha)
        second = (num_smoothing_layers, smoothing_alpha)
        super().__init__(*first, *second, autoscale, scale)
        self.prop1, self.prop2 = LabelPropagation(*first), LabelPropagation(*second)

    @outside_compiled_code
    def correct(
        self,
        y_soft: Tensor,
        y_true: Tensor,
        mask: Tensor,
        edge_index: Any,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Adds the spread errors of the M nodes in `mask`, whose truth is y_true [M] or [M, C]."""
        checks.dense_floats("y_soft", y_soft)
        steps, scale = _stage_steps(self.prop1, mask), None if self.autoscale else self.scale
        # PyG's result carries a gradient to y_soft and to a learned scale, around the spreading.
        has_gradient = y_soft.requires_grad and torch.is_grad_enabled()
        if steps is None or has_gradient or isinstance(scale, Tensor):
            return super().correct(y_soft, y_true, mask, edge_index, edge_weight)
        known = known_labels(y_soft, y_true, mask, _operator(y_soft, edge_index, edge_weight))
        return correct(y_soft, known, *steps, scale, clamp=True)

    @outside_compiled_code
    def smooth(
        self,
        y_soft: Tensor,
        y_true: Tensor,
        mask: Tensor,
        edge_index: Any,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Puts the truth into the rows in `mask`, and propagates the scores."""
        checks.dense_floats("y_soft", y_soft)
        if (steps := _stage_steps(self.prop2, mask)) is None:
            return super().smooth(y_soft, y_true, mask, edge_index, edge_weight)
        known = known_labels(y_soft, y_true, mask, _operator(y_soft, edge_index, edge_weight))
        return smooth_labels(y_soft, known, *steps, clamp=True)


def _fused_steps(layer: LabelPropagation) -> tuple[int, float] | None:
    """The number of steps and alpha, unless the layer needs PyG's own code."""
    alpha = layer.alpha
    if isinstance(alpha, Tensor) and alpha.numel() == 1:
        alpha = alpha.item()
    if needs_messages(layer, LabelPropagation) or layer.flow != "source_to_target":
        return None
    return (layer.num_layers, alpha) if not isinstance(alpha, Tensor) and 0 <= alpha <= 1 else None


def _stage_steps(layer: Any, mask: Any) -> tuple[int, float] | None:
    """The same for a half of `CorrectAndSmooth`, which otherwise calls the layer."""
    return _fused_steps(layer) if is_stock(layer, LabelPropagation) and _lists_nodes(mask) else None


def _lists_nodes(mask: Any) -> bool:
    """PyG takes any index as a mask, such as booleans [N, C], ids [M, 1] or negative ids."""
    if not isinstance(mask, Tensor):
        return not isinstance(mask, slice | tuple)
    if mask.dim() != 1 or mask.dtype is torch.uint8:
        return False
    return mask.dtype is torch.bool or bool((mask >= 0).all())


@torch.no_grad()
def _operator(y: Tensor, graph: Any, weight: Tensor | None) -> Any:
    """PyG normalises a graph unless it comes with `edge_weight` or is a valued `SparseTensor`."""
    weighted = weight is not None or (isinstance(graph, SparseTensor) and graph.has_value())
    options = LayerOptions(False, "none" if weighted else "symmetric")
    rows = torch.empty(len(y), 0, device=y.device)
    _, operator, unused = prepare(rows, _fixed(graph), _fixed(weight), options)
    if unused is not None:
        raise ValueError("label propagation takes a Graph's own weights; put edge_weight into it")
    return operator


def _fixed(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) and value.requires_grad else value
