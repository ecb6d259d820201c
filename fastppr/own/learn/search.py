"""Trying the candidates on validation folds, and blending them or keeping the best."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from tqdm import tqdm

from fastppr.own.choice import Choice
from fastppr.own.holdout import without
from fastppr.own.learn import blend
from fastppr.own.learn.candidate import Candidate, Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.networks import READS_LABELS
from fastppr.own.learn.portfolio import candidates
from fastppr.own.learn.scoring import scores
from fastppr.own.member import Compared, Member
from fastppr.settings import AUTO, MODELS

COMPARING = 0.75  # Comparing may take this share of the time limit, and extending the rest.


@contextmanager
def seeded(seed: int, device: torch.device, progress: bool | None) -> Iterator[tqdm]:
    """A progress bar. Meanwhile torch follows `seed`, and afterwards it is as it was."""
    hidden = None if progress is None else not progress
    form = "{l_bar}{bar}| {n}/{total} [{elapsed}]"
    with torch.random.fork_rng([] if device.type == "cpu" else [device]), torch.enable_grad():
        torch.manual_seed(seed)
        with tqdm(leave=False, disable=hidden, bar_format=form, miniters=0) as bar:
            yield bar


@dataclass(eq=False)
class _Attempt:
    """A candidate's members, one for each fold, and their scores on the folds they did not see."""

    candidate: Candidate
    members: list[Member] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    scores_without_labels: list[np.ndarray] = field(default_factory=list)
    factor: float = 0.0
    factor_without_labels: float = 0.0

    def accuracy(self, answers: np.ndarray) -> float | None:
        right = np.concatenate(self.scores).argmax(1) == answers
        return float(right.mean()) if len(right) else None


class Search:
    """One search, inside `seeded`: first `compare`, and then perhaps `extend` to further labels.

    `known` holds the ids of the nodes whose labels either of them will be given.
    """

    def __init__(
        self,
        inputs: Inputs,
        choice: Choice,
        known: np.ndarray,
        seed: int,
        bar: tqdm,
        on_epoch: Callable[[], object] | None = None,
    ) -> None:
        self._start, self._seconds = time.monotonic(), choice.time_limit or math.inf
        self._inputs, self._choice, self._seed = inputs, choice, seed
        self._bar, self._on_epoch = bar, on_epoch
        self._candidates = candidates(inputs, choice, known)
        self._attempts: list[_Attempt] = []
        self._offset: list[Member] = []
        self.compared: list[Compared] = []
        self.notes: list[str] = []

    def compare(self, labels: np.ndarray, folds: list[np.ndarray]) -> list[Member]:
        """The chosen members. Each has seen the `labels` [N] outside one of the `folds`."""
        folds = folds[:1] if self._choice.model in MODELS else folds
        answers = labels[np.concatenate(folds)]
        end = self._start + COMPARING * self._seconds
        self._bar.reset(len(self._candidates) * len(folds) + 1)
        for position, candidate in enumerate(self._candidates):
            if position and time.monotonic() > end:
                break
            # A candidate may take half the time that is left, and the last one all of it.
            last = candidate is self._candidates[-1]
            seconds = (end - time.monotonic()) / (1 if last else 2)
            errors = [1 - (attempt.accuracy(answers) or 0) for attempt in self._attempts]
            with suppress(TimeoutError):
                self._attempts.append(
                    self._try(candidate, labels, folds, seconds, min([1, *errors]))
                )
        if self._choice.model == AUTO:
            self._blend(labels, answers)
        else:
            self._keep_best(answers)
        self._report(answers)
        return self._members()

    def extend(self, labels: np.ndarray) -> list[Member]:
        """The chosen members, after they have also learned from the rest of `labels` [N]."""
        self._bar.set_description("learning from all labels")
        none, end = np.zeros(0, int), self._start + self._seconds
        lesson = Lesson(labels, none, none, end, on_epoch=self._tick)
        for attempt in self._attempts:
            if attempt.factor:
                torch.manual_seed(self._seed)
                attempt.members = attempt.candidate.extend(attempt.members, lesson)
        self._bar.update()
        return self._members()

    def _tick(self) -> None:
        self._bar.update(0)
        if self._on_epoch is not None:
            self._on_epoch()

    def _try(
        self,
        candidate: Candidate,
        labels: np.ndarray,
        folds: list[np.ndarray],
        seconds: float,
        error_to_beat: float,
    ) -> _Attempt:
        self._bar.set_description(candidate.name)
        attempt, start = _Attempt(candidate), time.monotonic()
        for number, fold in enumerate(folds, 1):
            shown, deadline = without(labels, fold), start + seconds * number / len(folds)
            lesson = Lesson(
                shown, fold, labels[fold], deadline, error_to_beat, self._tick, start + seconds
            )
            attempt.members.append(member := candidate.learn(lesson))
            found = alone = self._scores(member, shown, fold)
            if member.kind == READS_LABELS and self._inputs.width:
                alone = self._scores(member, np.full_like(shown, -1), fold)
            attempt.scores.append(found)
            attempt.scores_without_labels.append(alone)
            self._bar.update()
        return attempt

    def _scores(self, member: Member, shown: np.ndarray, fold: np.ndarray) -> np.ndarray:
        return scores(self._inputs, member, shown)[self._inputs.tensor(fold)].cpu().numpy()

    def _blend(self, labels: np.ndarray, answers: np.ndarray) -> None:
        """Find one blend for this graph, and one for graphs that have none of its labels."""
        offset = np.log1p(np.bincount(labels[labels >= 0], minlength=self._inputs.classes))
        offset -= offset.mean()
        attempts = self._attempts
        factors, extra = _factors(attempts, answers, offset)
        for attempt, factor in zip(attempts, factors, strict=True):
            attempt.factor = factor
        alone = [attempt for attempt in attempts if attempt.members[0].factor_without_labels]
        extra_alone = 1.0
        if alone and self._inputs.width:
            factors, extra_alone = _factors(alone, answers, offset, with_labels=False)
            for attempt, factor in zip(alone, factors, strict=True):
                attempt.factor_without_labels = factor
        self._offset = [Member("constant", {}, [offset.astype(np.float32)], extra, extra_alone)]

    def _keep_best(self, answers: np.ndarray) -> None:
        """Keep the candidate that makes the answers likeliest once it is calibrated."""
        flat, least = np.zeros(self._inputs.classes), math.inf
        for attempt in self._attempts:
            (factor,), _ = _factors([attempt], answers, flat)
            if (loss := blend.loss(factor * np.concatenate(attempt.scores), answers)) < least:
                best, best_factor, least = attempt, factor, loss
        best.factor = best_factor
        best.factor_without_labels = best_factor * best.members[0].factor_without_labels

    def _members(self) -> list[Member]:
        return self._offset + [
            replace(
                member,
                factor=attempt.factor / len(attempt.members),
                factor_without_labels=attempt.factor_without_labels / len(attempt.members),
            )
            for attempt in self._attempts
            for member in attempt.members
            if attempt.factor or attempt.factor_without_labels
        ]

    def _report(self, answers: np.ndarray) -> None:
        sizes = [a.factor * blend.spread(np.concatenate(a.scores)) for a in self._attempts]
        for attempt, size in zip(self._attempts, sizes, strict=True):
            name, share = attempt.candidate.name, size / (sum(sizes) or 1)
            remark = "" if len(answers) else "not judged"
            self.compared.append(Compared(name, attempt.accuracy(answers), share, remark))
        tried = [attempt.candidate for attempt in self._attempts]
        for name in (candidate.name for candidate in self._candidates if candidate not in tried):
            self.compared.append(Compared(name, None, 0, "not tried in the time limit"))
        self.notes.append(f"accuracy of each candidate on {len(answers):,} validation labels:")
        self.notes += [f"  {compared}" for compared in self.compared]


def _factors(
    attempts: list[_Attempt], answers: np.ndarray, offset: np.ndarray, with_labels: bool = True
) -> tuple[list[float], float]:
    """What to multiply each attempt's scores by, and the offset."""
    pooled = [
        np.concatenate(a.scores if with_labels else a.scores_without_labels) for a in attempts
    ]
    spreads = np.array([blend.spread(part) for part in pooled])
    # The label propagations are so alike that they share one vote.
    alike = np.array([attempt.members[0].kind == "propagation" for attempt in attempts])
    votes = np.where(alike, 1 / max(alike.sum(), 1), 1)
    weights, extra = blend.weigh(np.stack(pooled) / spreads[:, None, None], answers, offset, votes)
    return (weights / spreads).tolist(), float(extra)
