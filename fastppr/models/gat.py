"""Graph attention, with the weighted sums on the propagation kernel.

The heads form one block-diagonal graph, so a layer is one sparse product and keeps no
[edges, width] tensor. Each layer visits only the edges that the wanted rows depend on.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.mlp import Features, Linear, glorot

NEGATIVE_SLOPE = 0.2


class _Neighbourhood:
    """The edges into the nodes `wanted`, with one self-loop each, numbered within `nodes`."""

    def __init__(self, graph: Graph, wanted: Tensor, heads: int) -> None:
        source, target = graph.edges.long()
        loops = wanted.unique()
        keep = torch.isin(target, loops) & (source != target)
        source, target = torch.cat([source[keep], loops]), torch.cat([target[keep], loops])
        target, order = target.sort(stable=True)
        self.nodes, self.source = source[order].unique(return_inverse=True)
        self.target = torch.searchsorted(self.nodes, target)
        self.wanted = torch.searchsorted(self.nodes, wanted.contiguous())
        edges = torch.stack([self.source, self.target])[:, :, None] * heads
        self.graph = Graph(
            (edges + torch.arange(heads, device=edges.device)).flatten(1),
            len(self.nodes) * heads,
            self_loops="none",
            normalize="none",
        )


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
        h = h.view(len(h), *self.source.shape)
        scores = F.leaky_relu(
            (h * self.source).sum(2).index_select(0, edges.source)
            + (h * self.target).sum(2).index_select(0, edges.target),
            NEGATIVE_SLOPE,
        )
        zeros = h.new_zeros(h.shape[:2])
        targets = edges.target[:, None].expand_as(scores)
        peaks = zeros.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
        weights = (scores - peaks.index_select(0, edges.target)).exp()
        totals = zeros.scatter_add(0, targets, weights).index_select(0, edges.wanted)
        p = self.edge_dropout if self.training else 0.0
        sums = fastppr.propagate(
            h.flatten(0, 1), edges.graph, (0.0, 1.0), p, edge_weight=weights.flatten()
        )
        means = sums.view_as(h).index_select(0, edges.wanted) / totals[:, :, None]
        return means.flatten(1) + self.bias


class GAT(nn.Module):
    """Veličković et al.'s network: `heads` heads of `hidden` units with ELU, and one output head.

    `edge_dropout` applies to the attention weights. The graph's own weights are not used.
    """

    capturable = True

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 8,
        layers: int = 2,
        heads: int = 8,
        dropout: float = 0.6,
        edge_dropout: float = 0.6,
    ) -> None:
        super().__init__()
        inputs = [num_features, *[heads * hidden] * (layers - 1)]
        self.layers = nn.ModuleList(
            _Attention(width, hidden, heads, dropout, edge_dropout) for width in inputs[:-1]
        )
        self.layers.append(_Attention(inputs[-1], num_classes, 1, dropout, edge_dropout))

    def forward(self, x: Features, graph: Graph) -> Tensor:
        return self.restrict(x, graph, torch.arange(graph.num_nodes, device=graph.device))()

    def restrict(self, x: Features, graph: Graph, index: Tensor) -> Callable[[], Tensor]:
        """A function for the logits of the nodes in `index`."""
        stages: list = []
        for layer in reversed(self.layers):
            edges = _Neighbourhood(graph, index, layer.heads)
            stages.insert(0, (layer, edges))
            index = edges.nodes

        def logits() -> Tensor:
            first, edges = stages[0]
            h = first(first.linear(x).index_select(0, edges.nodes), edges)
            for layer, edges in stages[1:]:
                h = layer(layer.linear(F.elu(h)), edges)
            return h

        return logits
