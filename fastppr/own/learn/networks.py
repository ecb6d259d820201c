"""Between a member's plain data and the module of `fastppr.models` that it stands for.

A member of the kind "named" has the module's parameters as its weights, in their order. The other
kinds have the centre of the features before those.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from fastppr import models
from fastppr.models import small
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import READ_LABELS, Member
from fastppr.settings import Settings


def build(kind: str, inputs: Inputs, centre: np.ndarray, feature_dropout: float = 0.0) -> nn.Module:
    """A new network of `auto`, on the device of `inputs`."""
    network: nn.Module
    match kind:
        case "smoothed":  # It is only ever solved exactly, about a centre of 0.
            network = small.BiasedAPPNP.linear(inputs.width, inputs.classes)
        case "appnp":
            network = small.BiasedAPPNP.two_layers(
                torch.tensor(centre), inputs.classes, feature_dropout
            )
        case "neighbour means":
            network = small.NeighbourMeans(torch.tensor(centre), inputs.classes)
        case "hops":
            network = small.Hops(torch.tensor(centre), inputs.classes)
        case "deep":
            network = small.Deep(torch.tensor(centre), inputs.classes)
        case _:
            raise ValueError(f"there is no kind of member {kind!r}")
    return network.to(inputs.device, torch.float32)


def build_named(settings: Settings, inputs: Inputs) -> nn.Module:
    return models.build(settings, inputs.width, inputs.classes).to(inputs.device, torch.float32)


def arguments(kind: str, inputs: Inputs, labels: np.ndarray | None = None) -> tuple[Any, ...]:
    """What a network is called with. It may read the `labels` [N] that are not -1."""
    if kind == "neighbour means":
        return inputs.x, inputs.means, inputs.log_degree
    if kind in READ_LABELS:
        assert labels is not None
        known = np.flatnonzero(labels >= 0)
        shown = inputs.tensor(known), inputs.task.targets(inputs.tensor(labels[known]))
        return inputs.x, inputs.means, inputs.log_degree, *shown
    return inputs.x, inputs.graph


def weights_of(network: nn.Module) -> list[np.ndarray]:
    return [parameter.detach().cpu().numpy() for parameter in network.parameters()]


@torch.no_grad()
def restore(member: Member, inputs: Inputs, feature_dropout: float = 0.0) -> nn.Module:
    with torch.random.fork_rng([]):  # Building draws first weights, which are then replaced.
        if member.kind == "named":
            network, weights = build_named(Settings(**member.settings), inputs), member.weights
        else:
            centre, *weights = member.weights
            network = build(member.kind, inputs, centre, feature_dropout)
    for parameter, weight in zip(network.parameters(), weights, strict=True):
        if parameter.shape != weight.shape:
            raise ValueError("the weights do not fit the network")
        parameter.copy_(torch.tensor(weight))
    return network
