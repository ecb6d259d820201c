"""From members to the scores of their blend."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fastppr import training
from fastppr.own.learn import networks, propagation, tables
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.trust import mix, reach
from fastppr.own.member import Calibration, Member


@torch.no_grad()
def scores(
    inputs: Inputs, member: Member, labels: np.ndarray, rows: np.ndarray | None = None
) -> Tensor:
    """A member's scores at the nodes `rows`, or at all, given the `labels` [N] that are not -1.

    They mean nothing at the nodes whose labels are given.
    """
    match member.kind:
        case "linear" | "boosted trees" | "shared trees" | "forest":
            return tables.scores(inputs, member, labels, rows)
        case "propagation":
            found = propagation.scores(inputs, member, labels)
        case "clamped propagation":
            found = propagation.clamped_scores(inputs, member, labels)
        case "constant":
            found = inputs.tensor(member.weights[0]).expand(inputs.nodes, inputs.classes)
        case _:
            network = networks.restore(member, inputs)
            found = training.predict(network, networks.arguments(member.kind, inputs, labels))
    return found if rows is None else found[inputs.tensor(rows)]


def predicted(
    inputs: Inputs, members: Sequence[Member], calibration: Calibration | None, labels: np.ndarray
) -> np.ndarray:
    """The task's outcome for each node.

    A model from before there was a `calibration` trusts labels everywhere if there are any.
    """
    reaches = np.full(inputs.nodes, float((labels >= 0).any()))
    if calibration and reaches.any():
        reaches = reach(inputs, labels)
    calibration = calibration or Calibration()
    trust, boldness, margins = calibration.at(reaches)

    def blended(factors: list[float], shown: np.ndarray) -> Tensor:
        total = inputs.tensor(np.zeros((inputs.nodes, inputs.classes)))
        for member, factor in zip(members, factors, strict=True):
            if factor:
                total.add_(scores(inputs, member, shown), alpha=factor)
        if not total.isfinite().all():
            raise ValueError("the scores overflowed: some features or weights are far too large")
        return total

    labelled = blended([m.factor if trust.any() else 0.0 for m in members], labels)
    factors = [0.0 if (trust == 1).all() else m.factor_without_labels for m in members]
    alone = blended(factors, np.full_like(labels, -1))
    trusted, bold = (inputs.tensor(curve[:, None]) for curve in (trust, boldness))
    found = mix(inputs.task, alone, labelled, trusted, bold, calibration.doubt)
    return inputs.task.outcome(found.cpu().numpy(), margins)
