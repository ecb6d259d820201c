"""The candidates that `training.fit` trains: a model that the user named, and those of `auto`."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from torch import nn

from fastppr import training
from fastppr.own.learn import networks
from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.member import Member
from fastppr.settings import Settings

UNSTOPPED_EPOCHS = 200  # A named model runs this many when no label can be spared for stopping.

LEARNING_RATE = 0.03
FEWEST_TO_STOP_BY = 150  # Fewer labels than this would stop the training at random.
FIXED_EPOCHS, MOST_EPOCHS = 40, 200
RULE = training.EarlyStopping(12, watch_accuracy=False, every=4, margin=0.005, penalised=False)
# After this many epochs, a network that makes this many times the best one's errors is stopped.
TRIAL_EPOCHS, HOPELESS = 20, 1.5
# The deep network learns more slowly, and for longer.
DEEP_RATE, DEEP_EPOCHS, DEEP_TRIAL_EPOCHS = 0.01, 400, 100
DEEP_RULE = replace(RULE, patience=50, every=10)


@dataclass(frozen=True, eq=False)
class Named:
    settings: Settings
    inputs: Inputs

    @property
    def name(self) -> str:
        return f"{self.settings.model}, weight decay {self.settings.weight_decay:g}"

    def learn(self, lesson: Lesson) -> Member:
        settings = self.settings
        if not len(lesson.stopping) and settings.stopping != "none":
            epochs = min(settings.max_epochs, UNSTOPPED_EPOCHS)
            settings = replace(settings, stopping="none", max_epochs=epochs)
        stopping = None if settings.stopping == "none" else lesson.stopping
        network = networks.build_named(settings, self.inputs)
        arguments, labels = networks.arguments("named", self.inputs), lesson.with_answers
        training.fit(
            network, arguments, labels, lesson.labels >= 0, stopping, settings, lesson.on_epoch
        )
        return Member("named", asdict(settings), networks.weights_of(network))

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        return members


@dataclass(frozen=True, eq=False)
class Descent:
    """The network `kind`, with a weight decay of `penalty` over the number of training labels.

    It trains on `inputs`, which is the part of the whole graph that has the nodes `kept`.
    """

    name: str
    kind: str
    penalty: float
    inputs: Inputs
    kept: np.ndarray
    feature_dropout: float = 0.0

    def learn(self, lesson: Lesson) -> Member:
        network = networks.build(self.kind, self.inputs, self.inputs.centre, self.feature_dropout)
        if len(lesson.stopping) < FEWEST_TO_STOP_BY:
            return self._train(network, lesson, FIXED_EPOCHS, LEARNING_RATE)
        least_accuracy = 0.99 - HOPELESS * lesson.error_to_beat
        if self.kind == "deep":
            rule = replace(DEEP_RULE, floor=(DEEP_TRIAL_EPOCHS, 1 - lesson.error_to_beat))
            return self._train(network, lesson, DEEP_EPOCHS, DEEP_RATE, rule)
        rule = replace(RULE, floor=(TRIAL_EPOCHS, least_accuracy))
        return self._train(network, lesson, MOST_EPOCHS, LEARNING_RATE, rule)

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        """Each member goes on, more gently, for a quarter of its epochs."""

        def resume(member: Member) -> Member:
            network = networks.restore(member, self.inputs, self.feature_dropout)
            epochs = max(member.settings["epochs"] // 4, 8)
            return self._train(
                network, lesson, epochs, (DEEP_RATE if self.kind == "deep" else LEARNING_RATE) / 3
            )

        return [member if lesson.overdue else resume(member) for member in members]

    def _train(
        self,
        network: nn.Module,
        lesson: Lesson,
        epochs: int,
        rate: float,
        rule: training.EarlyStopping | None = None,
    ) -> Member:
        settings = Settings(
            learning_rate=rate,
            weight_decay=self.penalty / len(lesson.train),
            decay="all",
            stopping="loss" if rule else "none",
            max_epochs=epochs,
        )
        shown = lesson.labels[self.kept]
        fitted = training.fit(
            network,
            networks.arguments(self.kind, self.inputs, shown),
            lesson.with_answers[self.kept],
            shown >= 0,
            np.searchsorted(self.kept, lesson.stopping) if rule else None,
            settings,
            lesson.on_epoch,
            deadline=lesson.deadline,
            average=True,
            rule=rule,
            criterion=self.inputs.task.loss,
        )
        weights = [self.inputs.centre, *networks.weights_of(network)]
        return Member(self.kind, {"epochs": fitted.best_epoch}, weights)
