"""The linear layer that all models share, and the network that ignores the graph."""

from itertools import pairwise

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph, SparseFeatures
from fastppr._core.device import on_host

Features = Tensor | SparseFeatures

# MKL multiplies by a matrix of fewer columns than this up to 6 times faster if it is column-major.
NARROW = 16


def matmul(x: Tensor, weight: Tensor) -> Tensor:
    """x [N, D] times weight [D, F], laid out so that it and its gradients are fast for small F."""
    if on_host(x) and weight.shape[1] < NARROW:
        return x @ weight.T.contiguous().T
    return x @ weight


def product(x: Features, weight: Tensor, dropout: float = 0.0, relu: bool = False) -> Tensor:
    """drop(x) W, or drop(ReLU(x)) W for a dense x, on the kernel that suits x."""
    if isinstance(x, SparseFeatures):
        return fastppr.sparse_linear(x, weight, dropout)
    return matmul(fastppr.dropout(x, dropout, relu=relu), weight)


def glorot(*shape: int, fans: int | None = None) -> nn.Parameter:
    """Uniform weights of variance 2 / fans, where `fans` is the inputs plus the outputs."""
    bound = (6 / (fans or sum(shape))) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linear(nn.Module):
    """drop(x) W or drop(ReLU(x)) W, with W [inputs, outputs] and no bias."""

    def __init__(
        self, inputs: int, outputs: int, dropout: float, relu: bool = False, fans: int | None = None
    ) -> None:
        super().__init__()
        self.weight = glorot(inputs, outputs, fans=fans)
        self.dropout = dropout
        self.relu = relu

    def forward(self, x: Features) -> Tensor:
        return product(x, self.weight, self.dropout if self.training else 0.0, self.relu)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"{inputs}, {outputs}, dropout={self.dropout}, relu={self.relu}"


class Affine(Linear):
    """`Linear` with a bias. A `centre` [inputs] is subtracted from each row, which stays sparse."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dropout: float = 0.0,
        relu: bool = False,
        centre: Tensor | None = None,
    ) -> None:
        super().__init__(inputs, outputs, dropout, relu)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.centre = None if centre is None else nn.Buffer(centre)

    def forward(self, x: Features) -> Tensor:
        shift = self.bias if self.centre is None else self.bias - self.centre @ self.weight
        return super().forward(x) + shift


def linear_stack(widths: list[int], dropout: float) -> nn.ModuleList:
    """Layers between consecutive `widths`, with a ReLU before all but the first."""
    return nn.ModuleList(
        Linear(*pair, dropout, relu=depth > 0) for depth, pair in enumerate(pairwise(widths))
    )


class MLP(nn.Module):
    """With two layers, drop(ReLU(drop(X) W₁)) W₂. It accepts a graph and ignores it.

    >>> MLP(num_features=8, num_classes=2)(torch.rand(3, 8)).shape
    torch.Size([3, 2])
    """

    capturable = True

    def __init__(
        self,
        num_features: int,
        num_classes: int,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.layers = linear_stack([num_features, *[hidden] * (layers - 1), num_classes], dropout)

    def forward(self, x: Features, graph: Graph | None = None) -> Tensor:
        for layer in self.layers:
            x = h = layer(x)
        return h
