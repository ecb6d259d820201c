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
DOUBT = 0.05  # This share is spread over all classes, so that propagation alone rules none out.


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


def _seeds(inputs: Inputs, labels: np.ndarray) -> Tensor:
    """Unweighted, a class with many labels floods the graph; evened out fully, rare ones do."""
    known = np.flatnonzero(labels >= 0)
    seeds = np.zeros((inputs.nodes, inputs.classes), np.float32)
    seeds[known, labels[known]] = np.bincount(labels[known])[labels[known]] ** -0.5
    return inputs.tensor(seeds)


def _shares(spread: Tensor, reached: Tensor, labels: np.ndarray) -> Tensor:
    """Rows that sum to 1. A node that was not reached gets the frequencies of the classes."""
    counts = np.bincount(labels[labels >= 0], minlength=spread.shape[1])
    spread = torch.where(reached[:, None], spread, torch.from_numpy(counts).to(spread))
    return spread / spread.sum(1, keepdim=True).clamp(min=FAINTEST)


def scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """A node beyond the last step gets the scores of the nearest node within it."""
    spread = fastppr.appnp(_seeds(inputs, labels), inputs.graph, **member.settings)
    reached = spread.sum(1) > FAINTEST
    within = reached.cpu().numpy()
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
        spread, reached = spread[source], reached[source]
    return (_shares(spread, reached, labels) + DOUBT / inputs.classes).log()


def clamped_scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """What a model of format version 1 means by label propagation."""
    seeds = _seeds(inputs, labels)
    K, beta = member.settings["K"], 1 - member.settings["alpha"]
    spread = fastppr.label_propagation(seeds, inputs.graph, K=K, beta=beta, clamp=True)
    return _shares(spread, spread.any(1), labels).clamp(min=FAINTEST).log()
