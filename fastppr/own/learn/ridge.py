"""Solving a linear model exactly, which with few labels is both quicker and better than descent."""

import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.networks import NETWORKS, Query
from fastppr.own.member import Member

COLUMNS = 64  # The Gram matrix is computed this many columns at a time, to bound the memory.


@dataclass(frozen=True, eq=False)
class Ridge:
    """Ridge regression for the linear network `kind`, on any labels among the nodes `known`.

    The network is a matrix Z times its weights, and Z is never formed. Its Gram matrix Z Zᵀ at
    the known nodes depends on no label, so all folds share it.
    """

    name: str
    kind: str
    penalty: float
    inputs: Inputs
    known: np.ndarray
    _columns: list[Tensor] = field(default_factory=list)  # Those of the Gram matrix so far.

    def fit(self, lesson: Lesson) -> Member:
        rows = self.inputs.tensor(np.searchsorted(self.known, lesson.train))
        gram, classes = self._gram(lesson)[rows][:, rows].double(), self.inputs.classes
        labels = self.inputs.tensor(lesson.labels[lesson.train])
        targets = torch.nn.functional.one_hot(labels, classes).double() - 1 / classes
        # Each row of Z counts as if it had length 1, so that hubs do not decide the fit.
        lengths = gram.diag().sqrt()[:, None]
        gram = gram / lengths / lengths.T
        gram.diagonal().add_(self.penalty)
        dual = torch.cholesky_solve(targets, torch.linalg.cholesky(gram)) / lengths
        weights = self._transposed(lesson.train, (dual / lengths.mean()).float())
        centre = np.zeros(self.inputs.width, np.float32)
        return Member(self.kind, {}, [centre] + [weight.cpu().numpy() for weight in weights])

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return [self.fit(lesson)]

    def _product(self, weights: list[Tensor], nodes: np.ndarray) -> Tensor:
        query = Query(
            self.inputs, weights[0].new_zeros(self.inputs.width), self.inputs.tensor(nodes)
        )
        return NETWORKS[self.kind](weights, query)

    @torch.enable_grad()
    def _transposed(self, nodes: np.ndarray, values: Tensor) -> list[Tensor]:
        """Z[nodes]ᵀ times values [len(nodes), F], in the shapes of the network's weights."""
        shapes = NETWORKS[self.kind].shapes(self.inputs.width, values.shape[1])
        zeros = [values.new_zeros(shape).requires_grad_() for shape in shapes]
        return list(torch.autograd.grad(self._product(zeros, nodes), zeros, values))

    def _gram(self, lesson: Lesson) -> Tensor:
        blocks = torch.eye(len(self.known), device=self.inputs.device).split(COLUMNS, 1)
        for block in blocks[len(self._columns) :]:
            if time.monotonic() > lesson.last_deadline:
                raise TimeoutError
            self._columns.append(self._product(self._transposed(self.known, block), self.known))
        return torch.cat(self._columns, 1)
