"""`LabelPropagation` and `CorrectAndSmooth`, with PyG's clamping and its reading of weights."""

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import SparseTensor

from .._any_graph import LayerOptions, prepare
from .._core import checks
from .._core.torch_compat import has_hooks, outside_compiled_code
from ..functional.label_propagation import correct, label_propagation, smooth_labels
from .messages import needs_messages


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
        if not _is_fusable(self):
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            return super().forward(y, edge_index, mask, edge_weight, post_step)
        if isinstance(mask, Tensor) and mask.dtype is torch.bool and mask.numel() != len(y):
            raise ValueError(
                f"y and mask must each have a row for every node, got {len(y)} and {mask.numel()}; "
                "pass all of y, not y[mask]"
            )
        graph, steps = _operator(y, edge_index, edge_weight), (self.num_layers, self.alpha)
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
        # PyG's result carries a gradient to y_soft, around the spreading.
        if not _is_stock(self.prop1) or (y_soft.requires_grad and torch.is_grad_enabled()):
            return super().correct(y_soft, y_true, mask, edge_index, edge_weight)
        graph = _operator(y_soft, edge_index, edge_weight)
        steps = (self.prop1.num_layers, self.prop1.alpha, None if self.autoscale else self.scale)
        return correct(y_soft, y_true, mask, graph, *steps, clamp=True)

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
        if not _is_stock(self.prop2):
            return super().smooth(y_soft, y_true, mask, edge_index, edge_weight)
        graph = _operator(y_soft, edge_index, edge_weight)
        steps = (self.prop2.num_layers, self.prop2.alpha)
        return smooth_labels(y_soft, y_true, mask, graph, *steps, clamp=True)


def _is_fusable(layer: LabelPropagation) -> bool:
    return not needs_messages(layer, LabelPropagation) and layer.flow == "source_to_target"


def _is_stock(layer: Any) -> bool:
    return type(layer) is LabelPropagation and _is_fusable(layer) and not has_hooks(layer)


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
