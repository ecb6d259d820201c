"""From members to probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fastppr import training
from fastppr.own.learn import networks, propagation
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import Member


@torch.no_grad()
def scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """A member's scores [N, classes], given the `labels` [N] that are not -1.

    They mean nothing at the nodes whose labels are given.
    """
    match member.kind:
        case "propagation":
            return propagation.scores(inputs, member, labels)
        case "clamped propagation":
            return propagation.clamped_scores(inputs, member, labels)
        case "constant":
            return inputs.tensor(member.weights[0]).expand(inputs.nodes, inputs.classes)
    network = networks.restore(member, inputs)
    return training.predict(network, networks.arguments(member.kind, inputs, labels))


def probabilities(inputs: Inputs, members: Sequence[Member], labels: np.ndarray) -> np.ndarray:
    """The blend's probabilities [N, classes]."""
    total = torch.zeros(inputs.nodes, inputs.classes, device=inputs.device)
    labelled = (labels >= 0).any()
    for member in members:
        if factor := member.factor if labelled else member.factor_without_labels:
            total.add_(scores(inputs, member, labels), alpha=factor)
    if not total.isfinite().all():
        raise ValueError("the scores overflowed: some features or weights are far too large")
    return total.softmax(1).cpu().numpy()
