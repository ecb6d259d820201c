"""`APPNP`, a layer with the signature of PyG's. It does not need PyG."""

from typing import Any

import torch
from torch import Tensor

from . import checks
from .layer import appnp_on_any_graph

FLOWS = ("source_to_target", "target_to_source")


class APPNP(torch.nn.Module):
    """K steps of Z ← (1-α) Â Z + α X, called as `layer(x, edge_index, edge_weight=None)`.

    `edge_index` may be anything that `fastppr.Graph` takes, or a `Graph`, whose own rules then
    replace `add_self_loops` and `normalize`. The arguments are attributes that may be changed later.

    Args:
        alpha: A number, a Parameter, or a tensor for each node [N, 1] or feature [F].
        dropout: The chance that an edge is dropped in a step, while training.
        cached: Prepared graphs are always reused. With True, a tensor whose version counter has not
            moved is taken as unchanged without comparing its content, which spares a GPU a
            synchronisation.
        normalize: With False, raw weights are used and no loops are added.
        flow, node_dim, aggr: As in PyG's `MessagePassing`; only sums are supported.
    """

    def __init__(
        self,
        K: int,
        alpha: float | Tensor,
        dropout: float = 0.0,
        cached: bool = False,
        add_self_loops: bool = True,
        normalize: bool = True,
        *,
        flow: str = "source_to_target",
        node_dim: int = -2,
        aggr: str = "add",
    ) -> None:
        super().__init__()
        checks.one_of("aggr", aggr, ("add", "sum"))
        self.K = checks.step_count(K)
        self.alpha = alpha if isinstance(alpha, Tensor) else checks.fraction("alpha", alpha)
        self.dropout = checks.fraction("dropout", dropout)
        self.cached, self.add_self_loops, self.normalize = cached, add_self_loops, normalize
        self.flow, self.node_dim = checks.one_of("flow", flow, FLOWS), node_dim

    def reset_parameters(self) -> None:
        """Does nothing: there are no parameters, and the cache is never stale."""

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """x [..., N, F] to the same shape."""
        return run_layer(self, x, edge_index, edge_weight, self.normalize)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(K={self.K}, alpha={self.alpha})"


def run_layer(
    layer: Any, x: Tensor, graph: Any, edge_weight: Tensor | None, normalize: bool
) -> Tensor:
    """The forward pass of a module that has the attributes of PyG's APPNP."""
    moved = layer.node_dim != -2
    z = appnp_on_any_graph(
        x.movedim(layer.node_dim, -2) if moved else x,
        graph,
        edge_weight,
        layer.K,
        layer.alpha,
        layer.dropout if layer.training else 0.0,
        layer.add_self_loops and normalize,
        "symmetric" if normalize else "none",
        layer.flow == "target_to_source",
        layer.cached,
    )
    return z.movedim(-2, layer.node_dim) if moved else z
