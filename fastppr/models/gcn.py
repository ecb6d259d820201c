"""Baselines made of graph convolutions Â X W, each on the propagation kernel."""

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.mlp import Features, Linear, glorot, linear_stack


class _Convolutional(nn.Module):
    capturable = True

    def __init__(self, edge_dropout: float) -> None:
        super().__init__()
        self.edge_dropout = edge_dropout

    def aggregate(self, h: Tensor, graph: Graph, steps: int = 1) -> Tensor:
        """Â^steps h."""
        if steps == 0:
            return h
        p = self.edge_dropout if self.training else 0.0
        return fastppr.propagate(h, graph, (0.0,) * steps + (1.0,), p)


class GCN(_Convolutional):
    """Kipf and Welling's network. With two layers, Â ReLU(Â X W₁) W₂."""

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
        edge_dropout: float = 0.5,
    ) -> None:
        super().__init__(edge_dropout)
        self.layers = linear_stack([num_features, *[hidden] * (layers - 1), num_classes], dropout)

    def forward(self, x: Features, graph: Graph) -> Features:
        for layer in self.layers:
            x = self.aggregate(layer(x), graph)
        return x


class JK(_Convolutional):
    """Jumping knowledge: a linear classifier on the concatenated outputs of all convolutions."""

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 64,
        layers: int = 3,
        dropout: float = 0.5,
        edge_dropout: float = 0.0,
    ) -> None:
        super().__init__(edge_dropout)
        self.layers = linear_stack([num_features, *[hidden] * layers], dropout)
        self.classifier = Linear(hidden * layers, num_classes, dropout, relu=True)

    def forward(self, x: Features, graph: Graph) -> Tensor:
        outputs = []
        for layer in self.layers:
            x = self.aggregate(layer(x), graph)
            outputs.append(x)
        return self.classifier(torch.cat(outputs, dim=1))


class NGCN(_Convolutional):
    """A network of GCNs: `heads` two-layer GCNs on each power of Â from 0 to K.

    Their logits are averaged with learned softmax weights. That is linear, so the heads of one
    power run as one wide GCN, and the last aggregations share K steps by Horner's rule.
    """

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 16,
        heads: int = 4,
        K: int = 4,
        dropout: float = 0.5,
        edge_dropout: float = 0.0,
    ) -> None:
        super().__init__(edge_dropout)
        self.dropout = dropout
        self.first = nn.ModuleList(
            Linear(num_features, heads * hidden, dropout, fans=num_features + hidden)
            for _ in range(K + 1)
        )
        self.second = glorot(K + 1, heads, hidden, num_classes, fans=hidden + num_classes)
        self.attention = nn.Parameter(torch.zeros((K + 1) * heads))

    def forward(self, x: Features, graph: Graph) -> Tensor:
        p = self.dropout if self.training else 0.0
        shares = self.attention.softmax(0).view(len(self.first), -1, 1, 1)
        second = (shares * self.second).flatten(1, 2)

        def tower(power: int) -> Tensor:
            hidden = self.aggregate(self.first[power](x), graph, power)
            return fastppr.dropout(hidden, p, relu=True) @ second[power]

        longest = len(self.first) - 1
        logits = tower(longest)
        for power in reversed(range(longest)):
            logits = self.aggregate(logits, graph) + tower(power)
        return logits
