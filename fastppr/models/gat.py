"""Graph attention, with the weighted sums on the propagation kernel.

The heads form one block-diagonal graph, so a layer is one sparse product and keeps no
[edges, width] tensor. Each layer visits only the edges that the wanted rows depend on.
"""

from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.mlp import Features, Linear, glorot, matmul

NEGATIVE_SLOPE = 0.2


class _Neighbourhood:
    """The edges into the nodes `wanted`, with one self-loop each, repeated for every head.

    `nodes` lists the nodes that they touch. Head k of `nodes[i]` has the number i · heads + k.
    """

    def __init__(self, graph: Graph, wanted: Tensor, heads: int, weighted: bool) -> None:
        edges, weights, loops = graph.edges.long(), graph.edge_weight, wanted.unique()
        if weights is None or not weighted:
            weights = torch.ones(graph.num_edges, device=graph.device)
        if (weights < 0).any():
            raise ValueError("GAT needs edge weights that are not negative")
        keep = torch.isin(edges[1], loops) & (edges[0] != edges[1]) & (weights > 0)
        edges = torch.cat([edges[:, keep], loops.expand(2, -1)], dim=1)
        order = edges[1].argsort(stable=True)
        self.nodes, edges = edges[:, order].unique(return_inverse=True)
        logs = F.pad(weights[keep].log(), (0, len(loops)))[order]
        self.log_weights = logs.repeat_interleave(heads) if logs.any() else None

        def by_head(ids: Tensor) -> Tensor:
            return (ids[..., None] * heads + torch.arange(heads, device=ids.device)).flatten(-2)

        self.wanted = by_head(torch.searchsorted(self.nodes, wanted.contiguous()))
        self.source, self.target = edges = by_head(edges)
        self.graph = Graph(edges, len(self.nodes) * heads, self_loops="none", normalize="none")


class _Attention(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, heads: int, dropout: float, edge_dropout: float
    ) -> None:
        super().__init__()
        self.heads, self.edge_dropout = heads, edge_dropout
        self.linear = Linear(inputs, heads * outputs, dropout)
        self.source = glorot(heads, outputs)
        self.target = glorot(heads, outputs)
        self.bias = nn.Parameter(torch.zeros(heads * outputs))

    def forward(self, h: Tensor, edges: _Neighbourhood) -> Tensor:
        """From the projected features of `edges.nodes` to the output of the wanted nodes."""
        as_source, as_target = (
            matmul(h, torch.block_diag(*vectors).T).flatten()
            for vectors in (self.source, self.target)
        )
        scores = as_source.gather(0, edges.source) + as_target.gather(0, edges.target)
        scores = F.leaky_relu(scores, NEGATIVE_SLOPE)
        if edges.log_weights is not None:
            scores = scores + edges.log_weights.to(scores.dtype)
        peaks = torch.full_like(as_target, -torch.inf)
        peaks.scatter_reduce_(0, edges.target, scores.detach(), "amax")
        weights = (scores - peaks.gather(0, edges.target)).exp()
        totals = torch.zeros_like(peaks).scatter_add_(0, edges.target, weights)
        p = self.edge_dropout if self.training else 0.0
        h = h.view(len(peaks), -1)
        sums = fastppr.propagate(h, edges.graph, (0.0, 1.0), p, edge_weight=weights)
        means = sums.index_select(0, edges.wanted) / totals.gather(0, edges.wanted)[:, None]
        return means.view(-1, len(self.bias)) + self.bias


class GAT(nn.Module):
    """Veličković et al.'s network: `heads` heads of `hidden` units with ELU, and one output head.

    `edge_dropout` applies to the attention weights. An edge of weight w counts as w edges or,
    without `weighted`, as one. Every node has one loop of weight 1.

    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> GAT(num_features=8, num_classes=2)(x, graph).shape
    torch.Size([3, 2])
    """

    capturable = True
    weighted = False  # A model that release 0.1.0 pickled has no such attribute of its own.

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 8,
        layers: int = 2,
        heads: int = 8,
        dropout: float = 0.6,
        edge_dropout: float = 0.6,
        weighted: bool = True,
    ) -> None:
        super().__init__()
        self.weighted = weighted
        inputs = [num_features, *[heads * hidden] * (layers - 1)]
        self.layers = nn.ModuleList(
            _Attention(width, hidden, heads, dropout, edge_dropout) for width in inputs[:-1]
        )
        self.layers.append(_Attention(inputs[-1], num_classes, 1, dropout, edge_dropout))

    @property
    def first_layer(self) -> nn.Module:
        return self.get_submodule("layers.0.linear")

    def forward(self, x: Features, graph: Graph) -> Tensor:
        return self.restrict(x, graph, torch.arange(graph.num_nodes, device=graph.device))()

    def restrict(self, x: Features, graph: Graph, index: Tensor) -> Callable[[], Tensor]:
        """A function for the logits of the nodes in `index`."""
        stages: list[tuple[_Attention, _Neighbourhood]] = []
        for layer in reversed(cast(list[_Attention], self.layers)):
            edges = _Neighbourhood(graph, index, layer.heads, self.weighted)
            stages.insert(0, (layer, edges))
            index = edges.nodes

        def logits() -> Tensor:
            first, edges = stages[0]
            h = first(first.linear(x).index_select(0, edges.nodes), edges)
            for layer, edges in stages[1:]:
                h = layer(layer.linear(F.elu(h)), edges)
            return h

        return logits
