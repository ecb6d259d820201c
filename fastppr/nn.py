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
    replace `add_self_loops` and `normalize`. The arguments are attributes and may change later.

    Args:
        alpha: A number, a Parameter, or a tensor for each node [N, 1] or feature [F].
        dropout: The chance that an edge is dropped in a step, while training.
        cached: Prepared graphs are always reused. With True, a tensor whose version counter has not
            moved is taken as unchanged without comparing its content, which spares a GPU a
            synchronisation.
        normalize: With False, raw weights are used and no loops are added.
        flow, node_dim, aggr: As in PyG's `MessagePassing`; only sums are supported.
        decomposed_layers: Has no effect: there are no messages whose memory it could save.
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
        decomposed_layers: int = 1,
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
        return self._fused(x, edge_index, edge_weight)

    def _fused(self, x: Tensor, graph: Any, weight: Tensor | None) -> Tensor:
        # TorchScript compiles this method, and fastppr.pyg.APPNP borrows it.
        alpha = self.alpha
        if self.node_dim != -2:
            if x.dim() < 2:
                raise ValueError("x must have an axis of nodes and one of features")
            if isinstance(alpha, Tensor):
                padded = alpha.reshape([1] * (x.dim() - alpha.dim()) + list(alpha.shape))
                alpha = padded.movedim(self.node_dim, -2) if alpha.dim() > 0 else alpha
            x = x.movedim(self.node_dim, -2)
        rest = (
            self.dropout if self.training else 0.0,
            self.add_self_loops and self.normalize,
            "symmetric" if self.normalize else "none",
            self.flow == "target_to_source",
            self.cached,
        )
        if torch.jit.is_scripting():
            assert isinstance(graph, Tensor)
            z = torch.ops.fastppr.layer(x, graph, weight, self.K, alpha, *rest)
        elif torch.jit.is_tracing() and isinstance(graph, Tensor):  # or the trace would fix N
            z = torch.ops.fastppr.layer(x, graph, weight, self.K, alpha, *rest)
        else:
            z = appnp_on_any_graph(x, graph, weight, self.K, alpha, *rest)
        return z if self.node_dim == -2 else z.movedim(-2, self.node_dim)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(K={self.K}, alpha={self.alpha})"
