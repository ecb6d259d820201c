"""Baselines made of graph convolutions Â X W, each on the propagation kernel."""

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.mlp import Features, Linear, glorot, linear_stack, matmul


class _Convolutional(nn.Module):
    capturable = True

    def __init__(self, edge_dropout: float) -> None:
        super().__init__()
        self.edge_dropout = edge_dropout

    def aggregate(self, h: Tensor, graph: Graph, steps: int = 1) -> Tensor:
        """Â^steps h."""
        p = self.edge_dropout if self.training else 0.0
        return fastppr.propagate(h, graph, (0.0,) * steps + (1.0,), p)


class GCN(_Convolutional):
    """Kipf and Welling's network. With two layers, Â ReLU(Â X W₁) W₂.

    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> GCN(num_features=8, num_classes=2)(x, graph).shape
    torch.Size([3, 2])
    """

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

    def forward(self, x: Features, graph: Graph) -> Tensor:
        for layer in self.layers:
            x = h = self.aggregate(layer(x), graph)
        return h


class JK(_Convolutional):
    """Jumping knowledge: a linear classifier on the concatenated outputs of all convolutions.

    `layers` counts the convolutions, so the default is three layers deep with the classifier.
    The classifier is kept as a block of rows for each convolution, which saves the concatenation.

    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> JK(num_features=8, num_classes=2)(x, graph).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
        edge_dropout: float = 0.0,
    ) -> None:
        super().__init__(edge_dropout)
        self.layers = linear_stack([num_features, *[hidden] * layers], dropout)
        self.classifiers = nn.ModuleList(
            Linear(hidden, num_classes, dropout, relu=True, fans=hidden * layers + num_classes)
            for _ in range(layers)
        )

    def forward(self, x: Features, graph: Graph) -> Tensor:
        logits = next(self.parameters()).new_zeros(())
        for layer, classifier in zip(self.layers, self.classifiers, strict=True):
            x = self.aggregate(layer(x), graph)
            logits = logits + classifier(x)
        return logits


class NGCN(_Convolutional):
    """A network of GCNs: `heads` two-layer GCNs on each power of Â from 1 to K.

    Their logits are averaged with learned softmax weights. That is linear, so the heads of one
    power run as one wide GCN, and the last aggregations share K steps by Horner's rule.

    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> NGCN(num_features=8, num_classes=2)(x, graph).shape
    torch.Size([3, 2])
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
        if K < 1:
            raise ValueError(f"K must be at least 1 for N-GCN, got {K}")
        self.dropout = dropout
        self.first = nn.ModuleList(
            Linear(num_features, heads * hidden, dropout, fans=num_features + hidden)
            for _ in range(K)
        )
        self.second = glorot(K, heads, hidden, num_classes, fans=hidden + num_classes)
        self.attention = nn.Parameter(torch.zeros(K * heads))

    @property
    def first_layer(self) -> nn.Module:
        return self.first

    def forward(self, x: Features, graph: Graph) -> Tensor:
        p = self.dropout if self.training else 0.0
        shares = self.attention.softmax(0).view(len(self.first), -1, 1, 1)
        second = (shares * self.second).flatten(1, 2)
        logits = second.new_zeros(())
        for k in reversed(range(len(self.first))):
            hidden = fastppr.dropout(self.aggregate(self.first[k](x), graph, k + 1), p, relu=True)
            logits = self.aggregate(logits + matmul(hidden, second[k]), graph)
        return logits
