"""The models of `fastppr.models`, as candidates."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fastppr import models, training
from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import Member
from fastppr.settings import Settings

UNSTOPPED_EPOCHS = 200  # This many are run when no label can be spared for stopping.


@dataclass(frozen=True, eq=False)
class Named:
    settings: Settings
    inputs: Inputs

    @property
    def name(self) -> str:
        return f"{self.settings.model}, weight decay {self.settings.weight_decay:g}"

    def fit(self, lesson: Lesson) -> Member:
        settings, inputs, labels = self.settings, self.inputs, lesson.labels.copy()
        labels[lesson.stopping] = lesson.answers
        if not len(lesson.stopping) and settings.stopping != "none":
            epochs = min(settings.max_epochs, UNSTOPPED_EPOCHS)
            settings = replace(settings, stopping="none", max_epochs=epochs)
        stopping = None if settings.stopping == "none" else lesson.stopping
        network = models.build(settings, inputs.width, inputs.classes).to(inputs.device)
        tensors = inputs.x, inputs.graph
        training.fit(network, tensors, labels, lesson.train, stopping, settings, lesson.on_epoch)
        weights = [weight.detach().cpu().numpy() for weight in network.parameters()]
        return Member("named", asdict(settings), weights)

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return members


def scores(inputs: Inputs, member: Member, labels: np.ndarray) -> Tensor:
    """The weights are the network's parameters, in their order."""
    with torch.random.fork_rng([]):  # Building draws first weights, which are then replaced.
        network = models.build(Settings(**member.settings), inputs.width, inputs.classes)
    for parameter, weight in zip(network.parameters(), member.weights, strict=True):
        if parameter.shape != weight.shape:
            raise ValueError("the weights do not fit the network")
        parameter.copy_(torch.tensor(weight))
    return training.predict(network.to(inputs.device), (inputs.x, inputs.graph))
