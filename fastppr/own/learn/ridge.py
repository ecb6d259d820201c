"""Solving a linear model exactly, which with few labels is both quicker and better than descent."""

import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fastppr.own.learn import networks
from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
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

    def learn(self, lesson: Lesson) -> Member:
        rows = self.inputs.tensor(np.searchsorted(self.known, lesson.train))
        gram, classes = self._gram(lesson)[rows][:, rows].double(), self.inputs.classes
        labels = self.inputs.tensor(lesson.labels[lesson.train])
        targets = self.inputs.task.targets(labels).double()
        targets -= self.inputs.task.expected(targets.new_zeros(1, classes))
        # Each row of Z counts as if it had length 1, so that hubs do not decide the fit.
        lengths = gram.diag().sqrt()[:, None]
        gram = gram / lengths / lengths.T
        gram.diagonal().add_(self.penalty)
        dual = torch.cholesky_solve(targets, torch.linalg.cholesky(gram)) / lengths
        weights = self._transposed(lesson.train, (dual / lengths.mean()).float())
        return Member(self.kind, {}, [self._centre] + [w.cpu().numpy() for w in weights.values()])

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return [self.learn(lesson)]

    @property
    def _centre(self) -> np.ndarray:
        return np.zeros(self.inputs.width, np.float32)

    @cached_property
    def _network(self) -> nn.Module:
        return networks.build(self.kind, self.inputs, self._centre)

    def _product(self, weights: dict[str, Tensor], nodes: np.ndarray) -> Tensor:
        """Z[nodes] times the `weights`, which stand in for the parameters, at any width."""
        arguments = *networks.arguments(self.kind, self.inputs), self.inputs.tensor(nodes)
        return torch.func.functional_call(self._network, weights, arguments)

    @torch.enable_grad()
    def _transposed(self, nodes: np.ndarray, values: Tensor) -> dict[str, Tensor]:
        """Z[nodes]ᵀ times values [len(nodes), F], split as the network's parameters are."""
        zeros = {
            name: values.new_zeros(len(parameter), values.shape[1]).requires_grad_()
            for name, parameter in self._network.named_parameters()
        }
        found = torch.autograd.grad(self._product(zeros, nodes), list(zeros.values()), values)
        return dict(zip(zeros, found, strict=True))

    def _gram(self, lesson: Lesson) -> Tensor:
        blocks = self.inputs.tensor(np.eye(len(self.known))).split(COLUMNS, 1)
        for block in blocks[len(self._columns) :]:
            if time.monotonic() > lesson.last_deadline:
                raise TimeoutError
            self._columns.append(self._product(self._transposed(self.known, block), self.known))
        return torch.cat(self._columns, 1)
