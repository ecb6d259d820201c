"""Label propagation that reaches every node connected to a label."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

import fastppr
from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import Member

STEPS = 50
FAINTEST = 1e-30  # Fainter scores are too near the end of float32 to be compared.


@dataclass(frozen=True)
class Propagation:
    alpha: float
    K: int = STEPS

    @property
    def name(self) -> str:
        return f"label propagation, alpha {self.alpha:g}"

    def learn(self, lesson: Lesson) -> Member:
        return Member("propagation", {"K": self.K, "alpha": self.alpha}, factor_without_labels=0)

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return members[:1]


def _spread_from(inputs: Inputs, labels: np.ndarray) -> Tensor:
    return inputs.seeds(labels, inputs.task.weights(labels[labels >= 0]))


def _means(inputs: Inputs, sums: Tensor, mass: Tensor, labels: np.ndarray) -> Tensor:
    """A node that was not reached gets the mean of all the known targets."""
    usual = inputs.task.targets(inputs.tensor(labels[labels >= 0])).mean(0)
    return torch.where(mass > FAINTEST, sums / mass, usual)


def scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """A node beyond the last step gets the scores of the nearest node within it."""
    spread = fastppr.appnp(_spread_from(inputs, labels), inputs.graph, **member.settings)
    within = (spread[:, -1] > FAINTEST).cpu().numpy()
    border = np.flatnonzero(within & (inputs.adjacency @ ~within > 0))
    if len(border):
        *_, nearest = dijkstra(
            inputs.adjacency,
            indices=border,
            unweighted=True,
            min_only=True,
            return_predecessors=True,
        )
        source = inputs.tensor(np.where(within | (nearest < 0), np.arange(inputs.nodes), nearest))
        spread = spread[source]
    return inputs.task.scores_of(_means(inputs, spread[:, :-1], spread[:, -1:], labels))


def clamped_scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """What a model of format version 1 means by label propagation."""
    seeds = _spread_from(inputs, labels)[:, :-1]
    K, beta = member.settings["K"], 1 - member.settings["alpha"]
    spread = fastppr.label_propagation(seeds, inputs.graph, K=K, beta=beta, clamp=True)
    return _means(inputs, spread, spread.sum(1, keepdim=True), labels).clamp(min=FAINTEST).log()
