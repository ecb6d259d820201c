"""`LightGCN`, whose embedding is one fused polynomial."""

from typing import Any

import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.typing import SparseTensor

from .._any_graph import LayerOptions, run_on_any_graph
from .._core import graph_formats
from .._core.plan import polynomial_plan
from ..graph import Graph
from .messages import is_stock, needs_messages, pyg_graph


class LightGCN(pyg.LightGCN):
    """PyG's `LightGCN`. Its scores, losses and recommendations all use the fused embedding.

    >>> edge_index = torch.tensor([[0, 2, 1, 2], [2, 0, 2, 1]])
    >>> model = fastppr.pyg.LightGCN(num_nodes=3, embedding_dim=8, num_layers=2)
    >>> model.get_embedding(edge_index).shape, model(edge_index).shape
    (torch.Size([3, 8]), torch.Size([4]))
    """

    def forward(
        self,
        edge_index: Any,
        edge_label_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """The scores [M] of the pairs [2, M], which are the graph's own edges by default."""
        if edge_label_index is None and isinstance(edge_index, Graph):
            edge_label_index = edge_index.edges
        elif edge_label_index is None and not isinstance(edge_index, Tensor | SparseTensor):
            edge_label_index = graph_formats.read(edge_index).edges().long()
        return super().forward(edge_index, edge_label_index, edge_weight)

    def get_embedding(self, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        """[N, embedding_dim]: Σ alpha[k] · Âᵏ E, on the graph without added loops."""
        convs = list(self.convs)[: self.num_layers]
        if not convs:
            return super().get_embedding(edge_index, edge_weight)
        if self.alpha.dim() != 1 or not all(_is_like(conv, convs[0]) for conv in convs):
            return super().get_embedding(pyg_graph(edge_index), edge_weight)
        rule = "symmetric" if convs[0].normalize else "none"
        options = LayerOptions(False, rule, convs[0].flow == "target_to_source")
        weight = self.embedding.weight
        plan = polynomial_plan(self.alpha[: self.num_layers + 1].to(weight.dtype))
        return run_on_any_graph(weight, edge_index, edge_weight, plan, options)


def _is_like(conv: Any, first: Any) -> bool:
    """Whether `conv` multiplies by the same matrix as `first`, and nothing watches it do so."""
    return (
        is_stock(conv, pyg.LGConv)
        and (conv.normalize, conv.flow) == (first.normalize, first.flow)
        and conv.node_dim in (-2, 0)
        and not needs_messages(conv, pyg.LGConv)
    )
