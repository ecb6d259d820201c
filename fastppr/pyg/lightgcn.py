"""`LightGCN`, whose embedding is one fused polynomial."""

from typing import Any

import torch_geometric.nn as pyg
from torch import Tensor

from .._any_graph import LayerOptions, run_on_any_graph
from .._core import device
from .._core.plan import polynomial_plan
from .._core.torch_compat import has_hooks, is_plain
from .messages import needs_messages


class LightGCN(pyg.LightGCN):
    """PyG's `LightGCN`. Its scores, losses and recommendations all use the fused embedding.

    >>> edge_index = torch.tensor([[0, 2, 1, 2], [2, 0, 2, 1]])
    >>> model = fastppr.pyg.LightGCN(num_nodes=3, embedding_dim=8, num_layers=2)
    >>> model.get_embedding(edge_index).shape, model(edge_index).shape
    (torch.Size([3, 8]), torch.Size([4]))
    """

    def get_embedding(self, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """[N, embedding_dim]: Σ alpha[k] · Âᵏ E, on the graph without added loops."""
        convs = list(self.convs)[: self.num_layers]
        if self.alpha.dim() != 1 or not convs or not all(_is_like(c, convs[0]) for c in convs):
            return super().get_embedding(edge_index, edge_weight)
        rule = "symmetric" if convs[0].normalize else "none"
        options = LayerOptions(False, rule, convs[0].flow == "target_to_source")
        alpha = self.alpha[: self.num_layers + 1]
        # As numbers, the coefficients let the backward pass run fused too.
        fixed = is_plain(alpha) and device.on_host(alpha) and not alpha.requires_grad
        weight = self.embedding.weight
        plan = polynomial_plan(alpha.tolist() if fixed else alpha.to(weight.dtype))
        return run_on_any_graph(weight, edge_index, edge_weight, plan, options)


def _is_like(conv: Any, first: Any) -> bool:
    """Whether `conv` multiplies by the same matrix as `first`, and nothing watches it do so."""
    return (
        type(conv) is pyg.LGConv
        and (conv.normalize, conv.flow) == (first.normalize, first.flow)
        and conv.node_dim in (-2, 0)
        and not has_hooks(conv)
        and not needs_messages(conv, pyg.LGConv)
    )
