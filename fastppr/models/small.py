"""The small networks that `auto` blends. They have biases, and suit standardised features.

Each is called as `network(x, graph, ..., rows)`, for the logits of the nodes `rows` or of all.
Saved models hold their parameters in the order of `parameters()`, so a change to that order, or
to what a network computes, needs a new kind of member.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.appnp import APPNP
from fastppr.models.mlp import Affine, Features, Linear, product

HIDDEN, JOINED, BLOCKS = 32, 64, 8
USUAL_LOG_DEGREE = 2.0
FEWEST_FEATURES_TO_DROP = 50  # With fewer features than this, each one matters.
SHOWN = 0.7  # In training, `Hops` is shown this share of the labels, and predicts the others.


def _pick(h: Tensor, rows: Tensor | None) -> Tensor:
    return h if rows is None else h.index_select(0, rows)


def neighbour_mean(h: Tensor, means: Graph) -> Tensor:
    """`means` has no loops and is normalised by target, so a step averages a node's sources."""
    return fastppr.propagate(h, means, (0.0, 1.0))


def _degree_column(log_degree: Tensor, rows: Tensor | None) -> Tensor:
    return _pick(log_degree, rows)[:, None] - USUAL_LOG_DEGREE


class _Small(nn.Module):
    def restrict(self, *inputs_and_rows: Any) -> Callable[[], Tensor]:
        return partial(self, *inputs_and_rows)


class BiasedAPPNP(_Small):
    """APPNP without edge dropout, and then a bias, which counts `scale` times."""

    def __init__(self, predictor: nn.Module, bias: Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self.appnp, self.scale = APPNP(predictor, K=10, alpha=0.1, edge_dropout=0.0), scale
        self.last = nn.ParameterDict({"bias": bias})  # A bare parameter would be listed first.

    @classmethod
    def linear(cls, num_features: int, num_classes: int) -> "BiasedAPPNP":
        """A linear model of the features' personalized PageRank means."""
        return cls(Linear(num_features, num_classes, 0.0), torch.zeros(1, num_classes), scale=0.1)

    @classmethod
    def two_layers(cls, centre: Tensor, num_classes: int, feature_dropout: float) -> "BiasedAPPNP":
        first = Affine(len(centre), HIDDEN, feature_dropout, centre=centre)
        second = Linear(HIDDEN, num_classes, 0.5, relu=True)
        return cls(nn.Sequential(first, second), torch.zeros(num_classes))

    def forward(self, x: Features, graph: Graph, rows: Tensor | None = None) -> Tensor:
        return _pick(self.appnp(x, graph), rows) + self.scale * self.last["bias"]


class NeighbourMeans(_Small):
    """A linear model of a node's features, their means over one hop and two, and its degree.

    Means vary less than single rows do, so the factors bring the terms to about one size.
    """

    def __init__(self, centre: Tensor, num_classes: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(centre)
        self.own, self.one, self.two, self.slope, self.bias = (
            nn.Parameter(torch.zeros(height, num_classes)) for height in [len(centre)] * 3 + [1, 1]
        )

    def forward(
        self, x: Features, means: Graph, log_degree: Tensor, rows: Tensor | None = None
    ) -> Tensor:
        weight = torch.cat([self.own, self.one, self.two], 1)
        own, one, two = (product(x, weight) - self.centre @ weight).chunk(3, 1)
        around = _pick(neighbour_mean(one + neighbour_mean(two, means), means), rows)
        by_degree = _degree_column(log_degree, rows) * self.slope
        return _pick(own, rows) + 1.5 * around + 0.3 * by_degree + self.bias


class _ReadsLabels(_Small):
    """Takes the `targets` [M, classes] of the nodes `shown`, whose own logits then mean nothing."""

    def shown_share(self) -> float:
        return SHOWN

    def sample_batch(
        self,
        x: Features,
        means: Graph,
        log_degree: Tensor,
        shown: Tensor,
        targets: Tensor,
        index: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """It trains on the nodes `shown`, which are `index`, but never on a label that it sees."""
        order = torch.randperm(len(shown), device=shown.device)
        given, hidden = order.tensor_split([int(self.shown_share() * len(shown))])
        rows = shown[hidden]
        return rows, self(x, means, log_degree, shown[given], targets[given], rows)


class Hops(_ReadsLabels):
    """Keeps a node's hidden vector apart from the means over one hop and two.

    Each node that is shown adds the code of its class to the vector that its neighbours see.
    """

    def __init__(self, centre: Tensor, num_classes: int) -> None:
        super().__init__()
        self.dropout = 0.3 if len(centre) >= FEWEST_FEATURES_TO_DROP else 0.05
        self.first = Affine(len(centre), HIDDEN, centre=centre)
        self.codes = Linear(num_classes, HIDDEN, 0.0)
        self.second = Affine(3 * HIDDEN + 1, JOINED)
        self.third = Affine(JOINED, num_classes, self.dropout, relu=True)

    def forward(
        self,
        x: Features,
        means: Graph,
        log_degree: Tensor,
        shown: Tensor,
        targets: Tensor,
        rows: Tensor | None = None,
    ) -> Tensor:
        own = fastppr.dropout(self.first(x), self.dropout if self.training else 0.0, relu=True)
        one = neighbour_mean(own.index_add(0, shown, 3 * self.codes(targets)), means)
        parts = [_pick(part, rows) for part in (own, one, neighbour_mean(one, means))]
        return self.third(self.second(torch.cat([*parts, _degree_column(log_degree, rows)], 1)))


class Deep(_ReadsLabels):
    """Residual blocks, each of which sees a node's vector and the mean of its neighbours'."""

    def __init__(self, centre: Tensor, num_classes: int) -> None:
        super().__init__()
        self.first = Affine(len(centre), HIDDEN, centre=centre)
        self.degree, self.codes = Linear(1, HIDDEN, 0.0), Linear(num_classes, HIDDEN, 0.0)
        self.blocks = nn.ModuleList(Affine(2 * HIDDEN, HIDDEN) for _ in range(BLOCKS))
        self.last = Affine(HIDDEN, num_classes)

    def shown_share(self) -> float:
        """It varies, so that the network also suits graphs with fewer labels."""
        return 0.9 * float(torch.rand(())) ** 0.5

    def forward(
        self,
        x: Features,
        means: Graph,
        log_degree: Tensor,
        shown: Tensor,
        targets: Tensor,
        rows: Tensor | None = None,
    ) -> Tensor:
        z = self.first(x) + self.degree(_degree_column(log_degree, None))
        z = z.index_add(0, shown, 3 * self.codes(targets))
        for block in self.blocks:
            h = nn.functional.layer_norm(z, [HIDDEN])
            h = block(torch.cat([h, neighbour_mean(h, means)], 1))
            z = z + fastppr.dropout(h, 0.1 if self.training else 0.0, relu=True)
        return self.last(nn.functional.layer_norm(_pick(z, rows), [HIDDEN]))
