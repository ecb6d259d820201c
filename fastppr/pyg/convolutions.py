"""`SGConv` and `SSGConv`: a linear layer on a polynomial in Â."""

import weakref
from typing import Any, NamedTuple

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from .._any_graph import LayerOptions, prepare, run_on_any_graph
from .._core import checks, device, recurrence
from .._core.operator import Operator
from .._core.plan import Plan, appnp_plan, polynomial_plan
from .._core.torch_compat import is_plain, making_constants, version_of
from .messages import for_torchscript, is_stock, needs_messages, pyg_graph


class SGConv(pyg.SGConv):
    """PyG's `SGConv`, lin(Âᴷ x), from x [..., N, in_channels] to [..., N, out_channels].

    With `cached=True`, Âᴷ x is kept for as long as x and the graph stay the same.

    >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> fastppr.pyg.SGConv(8, 2, K=2)(x, edge_index).shape
    torch.Size([3, 2])
    """

    # Not the parent's generated `propagate`, which would ignore an explainer's masks.
    propagate = pyg.MessagePassing.propagate

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if needs_messages(self, SGConv) or _has_other_node_axis(self, x):
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            return super().forward(x, pyg_graph(edge_index), edge_weight)
        return _convolve(self, x, edge_index, edge_weight, appnp_plan(self.K, 0.0, 0.0))

    def __prepare_scriptable__(self) -> pyg.SGConv:
        return for_torchscript(self, SGConv)


class SSGConv(pyg.SSGConv):
    """PyG's `SSGConv`, lin(α x + (1-α)/K · Σ Âᵏ x) for k = 1 ... K. Shapes are those of `SGConv`.

    >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> fastppr.pyg.SSGConv(8, 2, alpha=0.05, K=16)(x, edge_index).shape
    torch.Size([3, 2])
    """

    propagate = pyg.MessagePassing.propagate

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        alpha, K = self.alpha, checks.step_count(self.K)
        if needs_messages(self, SSGConv) or _has_other_node_axis(self, x):
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            return super().forward(x, pyg_graph(edge_index), edge_weight)
        if isinstance(alpha, Tensor) and alpha.numel() > 1:  # one for each node or feature
            plan = polynomial_plan([0.0, *(1 / K for _ in range(K))])
            mean = run_on_any_graph(x, edge_index, edge_weight, plan, _options(self))
            return self.lin(alpha * x + (1 - alpha) * mean)
        terms: Any = [alpha, *((1 - alpha) / K for _ in range(K))]
        if isinstance(alpha, Tensor):
            terms = torch.stack(terms).flatten().to(x.device)
        return _convolve(self, x, edge_index, edge_weight, polynomial_plan(terms))

    def __prepare_scriptable__(self) -> pyg.SSGConv:
        return for_torchscript(self, SSGConv)


class _Kept(NamedTuple):
    x: Tensor
    state: object  # The operator, the version of x, and the steps.
    propagated: Tensor
    shared: device.Shared | None


# Kept beside the layers, so that their pickles and copies hold no features.
_kept: "weakref.WeakKeyDictionary[pyg.MessagePassing, _Kept]" = weakref.WeakKeyDictionary()


def _has_other_node_axis(layer: pyg.MessagePassing, x: Tensor) -> bool:
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor, got {checks.describe(x)}")
    return layer.node_dim not in (-2, x.dim() - 2)


def _propagated_once(
    layer: pyg.MessagePassing, x: Tensor, promoted: Tensor, operator: Operator, plan: Plan
) -> Tensor:
    kept, state = _kept.get(layer), (operator, version_of(x), plan.steps)
    if kept is None or kept.x is not x or kept.state != state:
        with making_constants():
            z = recurrence.run(promoted, operator, plan)
        if not device.capturing(z):  # In a capture, z is filled only when it is replayed.
            _kept[layer] = _Kept(x, state, z, device.share(z.device, [z]))
        return z
    assert operator.structure is not None
    operator.structure.admit(kept.shared)
    return kept.propagated


def _options(layer: Any) -> LayerOptions:
    reverse = layer.flow == "target_to_source"
    return LayerOptions(layer.add_self_loops, "symmetric", reverse, layer.cached)


def _convolve(layer: Any, x: Tensor, graph: Any, weight: Tensor | None, plan: Plan) -> Tensor:
    options = _options(layer)
    if layer.cached and is_plain(x) and not x.requires_grad and plan.coefficients is None:
        promoted, operator, learned = prepare(x, graph, weight, options)
        if learned is None:
            return layer.lin(_propagated_once(layer, x, promoted, operator, plan))

    lin = layer.lin
    # A lazy layer has a hook, so it is called.
    if not is_stock(lin, pyg.Linear) or lin.weight.shape[0] >= lin.weight.shape[1]:
        return lin(run_on_any_graph(x, graph, weight, plan, options))
    # (Âᴷ x) W equals Âᴷ (x W), which propagates fewer columns and keeps SparseFeatures sparse.
    h = torch.nn.functional.linear(x, lin.weight)
    z = run_on_any_graph(h, graph, weight, plan, options).to(h.dtype)  # as autocast chose
    return z if lin.bias is None else z + lin.bias.to(z.dtype)
