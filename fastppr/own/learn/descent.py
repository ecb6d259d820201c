"""Training a network of `auto` by gradient descent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adam import adam

from fastppr.own.learn.candidate import Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.networks import NETWORKS, Query
from fastppr.own.member import Member

LEARNING_RATE = 0.03
SHOWN = 0.7  # An epoch shows this share of the training labels, and predicts the others.
FEWEST_TO_STOP_BY = 150  # Fewer labels than this would stop the training at random.
FIXED_EPOCHS, MOST_EPOCHS = 40, 200
CHECK_EVERY, PATIENCE = 4, 12
PROGRESS = 0.995  # A loss counts as lower if it is under this share of the lowest so far.
# After this many epochs, a network that makes this many times the best one's errors is stopped.
TRIAL_EPOCHS, HOPELESS = 20, 1.5


@dataclass(frozen=True, eq=False)
class Descent:
    """The network `kind`, with a weight decay of `penalty` over the number of training labels.

    It trains on `inputs`, which is the part of the whole graph that has the nodes `kept`. A
    member's first weight is the centre of the features, and the others are the network's.
    """

    name: str
    kind: str
    penalty: float
    inputs: Inputs
    kept: np.ndarray
    feature_dropout: float = 0.0

    def fit(self, lesson: Lesson) -> Member:
        shapes = NETWORKS[self.kind].shapes(self.inputs.width, self.inputs.classes)
        start = [_initial(shape) for shape in shapes]
        if len(lesson.stopping) < FEWEST_TO_STOP_BY:
            return self._train_for(FIXED_EPOCHS, start, lesson, LEARNING_RATE)
        query = self._query(lesson)
        query = replace(query, rows=self._positions(lesson.stopping))
        answers = self.inputs.tensor(lesson.answers)
        best, least, best_epoch = None, math.inf, 0
        for epoch, weights in enumerate(self._epochs(start, lesson, LEARNING_RATE), 1):
            if epoch % CHECK_EVERY:
                continue
            logits = NETWORKS[self.kind](weights, query)
            if (loss := float(cross_entropy(logits, answers))) < PROGRESS * least:
                best, least, best_epoch = self._member(weights, epoch), loss, epoch
            error = float((logits.argmax(1) != answers).float().mean())
            hopeless = epoch >= TRIAL_EPOCHS and error > HOPELESS * lesson.error_to_beat + 0.01
            if hopeless or epoch - best_epoch >= PATIENCE or epoch >= MOST_EPOCHS:
                break
        return best or self._member(weights, epoch)

    def extend(self, members: list[Member], lesson: Lesson) -> list[Member]:
        """Each member goes on, more gently, for a quarter of its epochs."""

        def resume(member: Member) -> Member:
            epochs = max(member.settings["epochs"] // 4, 8)
            return self._train_for(epochs, member.weights[1:], lesson, LEARNING_RATE / 3)

        return [member if lesson.overdue else resume(member) for member in members]

    def _train_for(
        self, epochs: int, start: list[np.ndarray], lesson: Lesson, rate: float
    ) -> Member:
        *_, (epoch, weights) = enumerate(islice(self._epochs(start, lesson, rate), epochs), 1)
        return self._member(weights, epoch)

    def _epochs(
        self, start: list[np.ndarray], lesson: Lesson, rate: float
    ) -> Iterator[list[Tensor]]:
        """After each epoch of Adam, until the deadline, the mean of the last epochs' weights.

        The mean evens out the noise of dropout. The tensors are updated in place.
        """
        query = self._query(lesson)
        weights = [self.inputs.tensor(weight).requires_grad_() for weight in start]
        means = [weight.detach().clone() for weight in weights]
        # The class `torch.optim.Adam` would first spend over a second importing the compiler.
        first, second = ([torch.zeros_like(mean) for mean in means] for _ in range(2))
        steps = [mean.new_zeros(()) for mean in means]
        decay = self.penalty / len(lesson.train)
        for epoch in count(1):
            gradients = torch.autograd.grad(
                self._loss(weights, query), weights, materialize_grads=True
            )
            with torch.no_grad():
                dense = [gradient.contiguous() for gradient in gradients]
                adam(
                    weights, dense, first, second, [], steps, fused=True, amsgrad=False,
                    beta1=0.9, beta2=0.99, lr=rate, weight_decay=decay, eps=1e-8, maximize=False,
                )  # fmt: skip
                for mean, weight in zip(means, weights, strict=True):
                    mean.lerp_(weight, max(4 / (epoch + 3), 0.1))
            lesson.on_epoch()
            yield means
            if lesson.overdue:
                return

    def _loss(self, weights: list[Tensor], query: Query) -> Tensor:
        """A node is either shown or predicted, so that none is trained on its own label."""
        assert query.shown is not None
        network, (nodes, classes), shown = NETWORKS[self.kind], query.shown, None
        if network.reads_labels:
            given = torch.zeros(len(nodes), dtype=torch.bool)
            given[torch.randperm(len(nodes))[: int(SHOWN * len(nodes))]] = True
            shown, nodes, classes = (nodes[given], classes[given]), nodes[~given], classes[~given]
        query = replace(query, rows=nodes, shown=shown, training=True)
        query = replace(query, feature_dropout=self.feature_dropout)
        return cross_entropy(network(weights, query), classes)

    def _positions(self, nodes: np.ndarray) -> Tensor:
        return self.inputs.tensor(np.searchsorted(self.kept, nodes))

    def _query(self, lesson: Lesson) -> Query:
        shown = self._positions(lesson.train), self.inputs.tensor(lesson.labels[lesson.train])
        return Query(self.inputs, self.inputs.tensor(self.inputs.centre), shown=shown)

    def _member(self, weights: list[Tensor], epochs: int) -> Member:
        arrays = [weight.cpu().numpy().copy() for weight in weights]
        return Member(self.kind, {"epochs": epochs}, [self.inputs.centre, *arrays])


def _initial(shape: tuple[int, ...]) -> np.ndarray:
    values = torch.zeros(shape)
    if len(shape) == 2 and shape[0] > 1:
        torch.nn.init.xavier_uniform_(values)
    return values.numpy()
