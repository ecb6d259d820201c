"""The small networks of `auto`. Each is a function of its weights, which are a list of tensors.

Saved models hold such lists, so a change to what a network computes needs a new kind of member.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

import fastppr
from fastppr.own.learn.inputs import Inputs

Shapes = list[tuple[int, ...]]
STEPS, ALPHA = 10, 0.1
USUAL_LOG_DEGREE = 2.0
FEWEST_FEATURES_TO_DROP = 50  # With fewer features than this, each one matters.


@dataclass(frozen=True, eq=False)
class Query:
    """Asks for the logits of the nodes `rows`, or of all nodes.

    `centre` [D] is subtracted from the features. `shown` holds the ids and the classes of the
    nodes whose labels are input; the logits of those nodes mean nothing.
    """

    inputs: Inputs
    centre: Tensor
    rows: Tensor | None = None
    shown: tuple[Tensor, Tensor] | None = None
    training: bool = False
    feature_dropout: float = 0.0

    def times(self, weight: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        """The centred features [N, D] times weight [D, F], plus `bias`."""
        return self.inputs.times(weight, self.feature_dropout) + (bias - self.centre @ weight)

    def activate(self, h: Tensor, dropout: float) -> Tensor:
        return fastppr.dropout(h, dropout * self.training, relu=True)

    def pick(self, h: Tensor) -> Tensor:
        return h if self.rows is None else h.index_select(0, self.rows)

    @property
    def log_degree(self) -> Tensor:
        return self.pick(self.inputs.log_degree)[:, None] - USUAL_LOG_DEGREE


class Network(Protocol):
    reads_labels: bool

    def shapes(self, features: int, classes: int) -> Shapes: ...

    def __call__(self, weights: Sequence[Tensor], query: Query) -> Tensor: ...


class Smoothed:
    """A linear model of the features' personalized PageRank means."""

    reads_labels = False

    def shapes(self, features: int, classes: int) -> Shapes:
        return [(features, classes), (1, classes)]

    def __call__(self, weights: Sequence[Tensor], query: Query) -> Tensor:
        weight, bias = weights
        smoothed = fastppr.appnp(query.times(weight), query.inputs.graph, STEPS, ALPHA)
        return query.pick(smoothed) + 0.1 * bias


class NeighbourMeans:
    """A linear model of a node's features, their means over one hop and two, and its degree.

    Means vary less than single rows do, so the factors bring the terms to about one size.
    """

    reads_labels = False

    def shapes(self, features: int, classes: int) -> Shapes:
        return [(rows, classes) for rows in (features, features, features, 1, 1)]

    def __call__(self, weights: Sequence[Tensor], query: Query) -> Tensor:
        *matrices, slope, bias = weights
        own, one, two = query.times(torch.cat(matrices, 1)).chunk(3, 1)
        around = query.inputs.mean(one + query.inputs.mean(two))
        return query.pick(own) + 1.5 * query.pick(around) + 0.3 * query.log_degree * slope + bias


class APPNP:
    """Two layers with biases, and then propagation."""

    reads_labels = False
    hidden = 32

    def shapes(self, features: int, classes: int) -> Shapes:
        return [(features, self.hidden), (self.hidden,), (self.hidden, classes), (classes,)]

    def __call__(self, weights: Sequence[Tensor], query: Query) -> Tensor:
        first, first_bias, second, bias = weights
        hidden = query.activate(query.times(first, first_bias), 0.5)
        return query.pick(fastppr.appnp(hidden @ second, query.inputs.graph, STEPS, ALPHA)) + bias


class Hops:
    """Keeps a node's hidden vector apart from the means over one hop and two.

    Each label that is shown adds its class's code to the vector that the neighbours see.
    """

    reads_labels = True
    hidden, joined = 32, 64

    def shapes(self, features: int, classes: int) -> Shapes:
        hidden, joined = self.hidden, self.joined
        first: Shapes = [(features, hidden), (hidden,), (classes, hidden)]
        return [*first, (3 * hidden + 1, joined), (joined,), (joined, classes), (classes,)]

    def __call__(self, weights: Sequence[Tensor], query: Query) -> Tensor:
        first, first_bias, codes, second, second_bias, third, bias = weights
        dropout = 0.3 if len(first) >= FEWEST_FEATURES_TO_DROP else 0.05
        sent = own = query.activate(query.times(first, first_bias), dropout)
        if query.shown is not None:
            nodes, classes = query.shown
            sent = own.index_add(0, nodes, (3 * codes).index_select(0, classes))
        one = query.inputs.mean(sent)
        parts = [query.pick(part) for part in (own, one, query.inputs.mean(one))]
        joined = torch.addmm(second_bias, torch.cat([*parts, query.log_degree], 1), second)
        return torch.addmm(bias, query.activate(joined, dropout), third)


NETWORKS: dict[str, Network] = {
    "smoothed": Smoothed(),
    "neighbour means": NeighbourMeans(),
    "appnp": APPNP(),
    "hops": Hops(),
}
