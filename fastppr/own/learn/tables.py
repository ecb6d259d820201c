"""The candidates that see a table with a row for each node, which sums up its neighbourhood.

A member's first weight lists the columns of the features that the table is built from. Saved
models depend on what the table holds, so a change to it needs a new kind of member.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

import fastppr
from fastppr import training
from fastppr.models.mlp import Affine
from fastppr.own.holdout import without
from fastppr.own.learn import trees
from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import NARROW, Inputs
from fastppr.own.learn.tasks import Task
from fastppr.own.member import Member
from fastppr.settings import Settings

MOST_ROWS = 30_000  # More would take minutes.
MEAN_HOPS, SUM_HOPS = 2, 3
SHARED_STAGES = 60  # Fewer than usual, since each runs once for every label.
LABEL_FOLDS = 8  # A row to train on is computed without the labels of its own fold.


@dataclass(frozen=True, eq=False)
class Tabular:
    """The learner `kind`. If it `reads_labels`, the table also has the labels around each node."""

    name: str
    kind: str
    inputs: Inputs
    reads_labels: bool = False

    def learn(self, lesson: Lesson) -> Member:
        if lesson.overdue:
            raise TimeoutError
        inputs, columns = self.inputs, _columns(self.inputs)
        rows = lesson.train[torch.randperm(len(lesson.train))[:MOST_ROWS].numpy()]
        folds = np.array_split(rows, LABEL_FOLDS if self.reads_labels else 1)
        shown = [without(lesson.labels, fold) if self.reads_labels else None for fold in folds]
        parts = [_table(inputs, columns, *pair) for pair in zip(shown, folds, strict=True)]
        table, labels = torch.cat(parts), lesson.labels[rows]
        if self.kind == "linear":
            weights = self._linear(table, labels)
        elif self.kind == "shared trees":
            marks = inputs.task.table[labels].ravel().astype(int)
            weights = trees.boosted(
                _pairs(inputs, table), marks, Task(["no", "yes"]), SHARED_STAGES
            )
        else:
            grow = trees.forest if self.kind == "forest" else trees.boosted
            weights = grow(table.cpu().numpy(), labels, inputs.task)
        return Member(self.kind, {"labels": self.reads_labels}, [columns, *weights])

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return members if lesson.overdue else [self.learn(lesson)]

    def _linear(self, table: Tensor, labels: np.ndarray) -> list[np.ndarray]:
        """It is trained on standardised columns, and the weights then take in their units."""
        scale, centre = torch.std_mean(table, 0, correction=0)
        scale = torch.where(scale > 1e-4, scale, 1)
        network = Affine(table.shape[1], self.inputs.classes)
        prior = torch.from_numpy(self.inputs.task.prior(labels))
        network.load_state_dict({"weight": torch.zeros_like(network.weight), "bias": prior})
        network.to(table.device, torch.float32)
        decay = np.clip(len(table) / 150, 1, 30) / len(table)
        settings = Settings(learning_rate=0.02, weight_decay=decay, stopping="none", max_epochs=120)
        standardised, rows = (table - centre) / scale, np.arange(len(table))
        training.fit(
            network,
            (standardised,),
            labels,
            rows,
            None,
            settings,
            average=True,
            criterion=self.inputs.task.loss,
        )
        weight = network.weight.detach() / scale[:, None]
        return [part.cpu().numpy() for part in (weight, network.bias.detach() - centre @ weight)]


def scores(inputs: Inputs, member: Member, labels: np.ndarray, rows: np.ndarray | None) -> Tensor:
    columns, *weights = member.weights
    rows = np.arange(inputs.nodes) if rows is None else rows
    table = _table(inputs, columns, labels if member.reads_labels else None, rows)
    if member.kind == "linear":
        return table @ inputs.tensor(weights[0]) + inputs.tensor(weights[1])
    if member.kind == "shared trees":
        logits = trees.result(weights, _pairs(inputs, table))[:, 1].reshape(-1, inputs.classes)
        return inputs.tensor(logits - inputs.task.units)
    found = inputs.tensor(trees.result(weights, table.cpu().numpy()))
    return inputs.task.scores_of(found) if member.kind == "forest" else found


def _pairs(inputs: Inputs, table: Tensor) -> np.ndarray:
    """A row for each node and each of several labels, so that all labels teach one set of trees.

    It has that label's columns, their lag behind the node's highest, its odds and the degree.
    """
    hops, rows = MEAN_HOPS + SUM_HOPS, table.cpu().numpy()
    own = rows[:, -hops * inputs.classes :].reshape(len(rows), hops, -1).transpose(0, 2, 1)
    rest = np.stack(np.broadcast_arrays(rows[:, :1], inputs.task.units), 2)
    parts = np.concatenate([own, own - own.max(1, keepdims=True), rest], 2, dtype=np.float32)
    return parts.reshape(len(rows) * inputs.classes, -1)


def _columns(inputs: Inputs) -> np.ndarray:
    """All of a narrow table, and of a wide one those that are mostly filled."""
    if inputs.features is None or inputs.narrow:
        return np.arange(inputs.width)
    filled = np.ravel((inputs.features != 0).sum(axis=0))
    return np.flatnonzero(2 * filled > inputs.nodes)[:NARROW]


def _table(
    inputs: Inputs, columns: np.ndarray, labels: np.ndarray | None, rows: np.ndarray
) -> Tensor:
    """The summaries of the features, and of the `labels` over each hop.

    Of the labels it has the plain mean, and a sum of their deviations in which hubs count less.
    """
    picked = inputs.tensor(rows)
    parts = [inputs.summaries(columns)[picked]]
    if labels is not None:
        means = sums = inputs.seeds(labels, np.ones((labels >= 0).sum()))
        usual = sums[:, :-1].sum(0) / sums[:, -1].sum().clamp(min=1)
        for _ in range(MEAN_HOPS):
            means = inputs.mean(means)
            total, mass = means[picked].tensor_split([-1], 1)
            parts.append(torch.where(mass > 0, total / mass, usual))
        for _ in range(SUM_HOPS):
            sums = fastppr.propagate(sums, inputs.graph, (0.0, 1.0))
            total, mass = sums[picked].tensor_split([-1], 1)
            parts.append(
                (total - mass * usual) / (mass * sums[:, -1].mean()).sqrt().clamp(min=1e-20)
            )
    return torch.cat(parts, 1)
