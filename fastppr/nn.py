"""`APPNP`, with the signature of PyG's layer, and what speeds up the model around it.

None of it needs PyG.
"""

from typing import Any

import torch
from torch import Tensor

from ._any_graph import LayerOptions, run_on_any_graph
from ._core import checks
from ._core.plan import appnp_plan
from .features import Dropout, SparseFeatures

__all__ = ["APPNP", "Dropout", "SparseFeatures"]

FLOWS = ("source_to_target", "target_to_source")


class APPNP(torch.nn.Module):
    """K steps of Z ← (1-α) Â Z + α X, called as `layer(x, edge_index, edge_weight=None)`.

    `edge_index` may be anything that `fastppr.Graph` takes, or a `Graph`. A Graph's own rules
    replace the layer's defaults, and it must agree with any option that is turned off. The
    arguments are attributes and may change later.

    Args:
        alpha: A number, a Parameter, or a tensor for each node [N, 1] or feature [F].
        dropout: The chance that an edge is dropped in a step, while training.
        cached: Prepared graphs are always reused. With True, a tensor whose version counter has not
            moved is taken as unchanged without comparing its content, which spares a GPU a
            synchronisation.
        normalize: With False, raw weights are used and no loops are added.
        flow, node_dim, aggr: As in PyG's `MessagePassing`; only sums are supported.
        decomposed_layers: In PyG this saves the memory of messages. The layer never stores any,
            so every value gives that saving.

    >>> x, edge_index = torch.tensor([[1.0], [0.0]]), torch.tensor([[0, 1], [1, 0]])
    >>> fastppr.nn.APPNP(K=10, alpha=0.1)(x, edge_index)
    tensor([[0.5500],
            [0.4500]])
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
        checks.whole_number("decomposed_layers", decomposed_layers, 2**31, least=1)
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
        dropout = self.dropout if self.training else 0.0
        reverse = self.flow == "target_to_source"
        if not reverse and self.flow != "source_to_target":
            raise ValueError("flow must be 'source_to_target' or 'target_to_source'")
        rule = "symmetric" if self.normalize else "none"
        options = (self.add_self_loops and self.normalize, rule, reverse, self.cached)
        if torch.jit.is_scripting():
            assert isinstance(graph, Tensor)
            z = torch.ops.fastppr.layer(x, graph, weight, self.K, alpha, dropout, *options)
        elif torch.jit.is_tracing() and isinstance(graph, Tensor):  # or the trace would fix N
            z = torch.ops.fastppr.layer(x, graph, weight, self.K, alpha, dropout, *options)
        else:
            plan = appnp_plan(self.K, alpha, dropout)
            z = run_on_any_graph(x, graph, weight, plan, LayerOptions(*options))
        return z if self.node_dim == -2 else z.movedim(-2, self.node_dim)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(K={self.K}, alpha={self.alpha})"
