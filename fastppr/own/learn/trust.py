"""How far a node's prediction may rely on the labels around it.

A model has one blend that reads labels and one that reads none. A node's prediction is a mean of
the two, whose weights depend on how strongly labels reach it. That dependence is learned by hiding
ever more of the training labels.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra

import fastppr
from fastppr.own.learn.blend import Judge
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import Calibration

FAINTEST = 1e-30  # the reach of labels that are connected, but too far away to be measured
TRUSTS, BOLDNESSES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0), (0.5, 0.7, 1.0, 1.3, 1.7, 2.3, 3.0)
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


def calibrate(
    judge: Judge, reaches: np.ndarray, labelled: np.ndarray, unlabelled: np.ndarray, unthinned: int
) -> Calibration:
    """For each range of `reaches`, what makes the answers likeliest given both blends' scores.

    The first `unthinned` rows were scored with all the labels shown.
    """
    task, order = judge.task, np.argsort(reaches, kind="stable")[np.sum(reaches == 0) :]

    def mixed(rows: np.ndarray, trust: float, boldness: float) -> torch.Tensor:
        ends = unlabelled[rows], boldness * labelled[rows]
        alone, helped = (task.expected(torch.from_numpy(scores)) for scores in ends)
        return alone.lerp(helped, trust)

    def fitted(rows: np.ndarray) -> tuple[float, ...]:
        part = replace(judge, answers=judge.answers[rows])
        pull = PULL_OF_ROW * np.sum(rows < unthinned)
        price = LEAST_GAIN * np.sum(rows >= unthinned) - pull

        def loss(pair: tuple[float, float]) -> float:
            losses = part.losses(task.scores_of(mixed(rows, *pair), 1e-6).numpy())
            return losses.sum() + price * pair[0] + (PULL + pull) * abs(np.log(pair[1]))

        # The last range also serves graphs with more labels, so there the blend stays as it is.
        best = (1.0, 1.0) if rows[-1] == order[-1] else min(product(TRUSTS, BOLDNESSES), key=loss)
        margin = task.margin(mixed(rows, *best), part.answers, unthinned)
        return float(np.median(reaches[rows])), *best, margin

    first = np.arange(unthinned)
    margin = task.margin(mixed(first, 0, 1), judge.answers[first], unthinned)
    ranges = np.array_split(order, np.clip(len(order) // FEWEST_IN_RANGE, 1, MOST_RANGES))
    points = [fitted(rows) for rows in ranges if len(rows)] or [(1.0, 1.0, 1.0, margin)]
    found, trust, boldness, margins = zip(*points, strict=True)
    doubt = 1 / (1 + ((unthinned + 1) / FEW_TO_PROVE) ** 2)
    return Calibration(found, trust, boldness, margins, margin, doubt)
