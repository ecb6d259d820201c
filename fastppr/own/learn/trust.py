"""How far a node's prediction may rely on the labels around it.

A model has one blend that reads labels and one that reads none. A node's prediction is a mean of
the two, whose weights depend on how strongly labels reach it. That dependence is learned by hiding
ever more of the training labels.
"""

from itertools import product
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

import fastppr
from fastppr.own.learn.blend import Judge
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.tasks import Task
from fastppr.own.member import Calibration

FAINTEST = 1e-30  # the reach of labels that are connected, but too far away to be measured
TRUSTS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
BOLDNESSES = (0.5, 0.7, 0.85, 1.0, 1.15, 1.3, 1.5, 1.8, 2.2, 3.0, 4.0, 6.0, 9.0)
# So that chance moves nothing: a row that the blend was fitted to pulls trust and boldness towards
# 1, and a row with thinned labels must gain this much to be trusted.
PULL, PULL_OF_ROW, LEAST_GAIN = 2.0, 0.1, 0.01
FEWEST_IN_RANGE, MOST_RANGES = 30, 12
FEW_TO_PROVE = 6  # With about this many validation labels, a blend is only half believed.
# As many thinned sets of labels are tried as fit into this many scores, within these bounds.
MOST_SCORES, FEWEST_THINNINGS, MOST_THINNINGS = 3e6, 5, 20
MOST_ROWS = 400  # These many nodes are scored with each thinned set.


def reach(inputs: Inputs, labels: np.ndarray) -> np.ndarray:
    """The share [N] of each node's PageRank that lies on labelled nodes. It is 0 only if no path
    leads from a label to the node.
    """
    labelled = inputs.tensor((labels >= 0).astype(float)[:, None])
    found = fastppr.appnp(labelled, inputs.means, 10, 0.15)[:, 0].cpu().numpy()
    if not found.all():
        known = np.flatnonzero(labels >= 0)
        steps = dijkstra(inputs.adjacency, indices=known, unweighted=True, min_only=True)
        found = np.where(np.isinf(steps), 0, found.clip(FAINTEST))
    return found


def thinnings(inputs: Inputs, labels: np.ndarray) -> np.ndarray:
    """How many of the `labels` to show each time, in equal ratios from all down to one."""
    times = np.clip(
        MOST_SCORES // (inputs.nodes * inputs.classes), FEWEST_THINNINGS, MOST_THINNINGS
    )
    count = (labels >= 0).sum()
    return np.geomspace(count, 1, min(int(times), count) + 1)[1:].round().astype(int)


def mix(
    task: Task, unlabelled: Tensor, labelled: Tensor, trust: Any, boldness: Any, doubt: float
) -> Tensor:
    """What both blends' scores [M, width] let one expect. The weights are numbers, or [M, 1].

    A mean of two calibrated predictions is too timid, so the boldness comes after it.
    """
    mean = task.expected(unlabelled).lerp(task.expected(labelled), trust)
    found = task.expected(boldness * task.scores_of(mean, 1e-9))
    return found.lerp(task.expected(0 * found[:1]), doubt)


def calibrate(
    judge: Judge, reaches: np.ndarray, labelled: np.ndarray, unlabelled: np.ndarray, unthinned: int
) -> Calibration:
    """For each range of `reaches`, the mix of both blends' scores that best predicts the answers.

    The first `unthinned` rows were scored with all the labels shown.
    """
    task, order = judge.task, np.argsort(reaches, kind="stable")[np.sum(reaches == 0) :]
    doubt = 1 / (1 + ((unthinned + 1) / FEW_TO_PROVE) ** 2)
    labels_alone = not np.ptp(unlabelled, axis=0).any() if len(unlabelled) else False

    def mixed(rows: np.ndarray, trust: float, boldness: float) -> Tensor:
        ends = torch.from_numpy(unlabelled[rows]), torch.from_numpy(labelled[rows])
        return mix(task, *ends, trust, boldness, doubt)

    def error(expected: Tensor, answers: Tensor) -> Tensor:
        # Without features, a class that has no label left cannot be predicted. The log loss would
        # heed little but those nodes, and make all the others too timid. Brier's score does not.
        if labels_alone:
            return 2 * (expected - task.targets(answers)).square().sum()
        return task.losses(task.scores_of(expected, 1e-6), answers).sum()

    def fitted(rows: np.ndarray) -> tuple[float, ...]:
        answers = judge.answers[rows]
        pull = PULL_OF_ROW * np.sum(rows < unthinned)
        price = LEAST_GAIN * np.sum(rows >= unthinned) - pull

        def loss(pair: tuple[float, float]) -> float:
            found = float(error(mixed(rows, *pair), torch.tensor(answers)))
            return found + price * pair[0] + (PULL + pull) * abs(np.log(pair[1]))

        # The last range also serves graphs with more labels, so there the blend stays as it is.
        best = (1.0, 1.0) if rows[-1] == order[-1] else min(product(TRUSTS, BOLDNESSES), key=loss)
        margin = task.margin(mixed(rows, *best), answers)
        return float(np.median(reaches[rows])), *best, margin

    first = np.arange(unthinned)
    margin = task.margin(mixed(first, 0, 1), judge.answers[first])
    ranges = np.array_split(order, np.clip(len(order) // FEWEST_IN_RANGE, 1, MOST_RANGES))
    points = [fitted(rows) for rows in ranges if len(rows)] or [(1.0, 1.0, 1.0, margin)]
    found, trust, boldness, margins = zip(*points, strict=True)
    return Calibration(found, trust, boldness, margins, margin, doubt)
