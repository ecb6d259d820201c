"""Trying the candidates on validation folds, and blending them or keeping the best."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from tqdm import tqdm

from fastppr.own.choice import Choice
from fastppr.own.holdout import only, without
from fastppr.own.learn import trust
from fastppr.own.learn.blend import Judge, spread
from fastppr.own.learn.candidate import Candidate, Lesson
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.portfolio import candidates, shows_promise
from fastppr.own.learn.scoring import scores
from fastppr.own.member import Calibration, Compared, Member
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
    members: list[Member]
    scores: np.ndarray
    scores_without_labels: np.ndarray
    factor: float = 0.0
    factor_without_labels: float = 0.0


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
        self.calibration = Calibration()
        self.validated = 0  # how many labels the candidates were judged by
        self.compared: list[Compared] = []

    def compare(self, labels: np.ndarray, folds: list[np.ndarray]) -> list[Member]:
        """The chosen members. Each has seen the `labels` [N] outside one of the `folds`."""
        folds = folds[:1] if self._choice.model in MODELS else folds
        task, end = self._inputs.task, self._start + COMPARING * self._seconds
        judge = Judge(task, labels[np.concatenate(folds)], task.prior(labels[labels >= 0]))
        self.validated = len(judge.answers)
        self._bar.reset(len(self._candidates) * len(folds) + 1)
        for candidate in self._candidates:
            self.compared.append(self._judged(candidate, labels, folds, judge, end))
        self._blend(judge)
        self._calibrate(labels, folds, judge)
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

    def _judged(
        self,
        candidate: Candidate,
        labels: np.ndarray,
        folds: list[np.ndarray],
        judge: Judge,
        end: float,
    ) -> Compared:
        """Try the candidate, unless it shows no promise or cannot finish before the `end`."""
        if not shows_promise(candidate, self.compared, len(folds)):
            return Compared(candidate.name, None, remark="not tried, as it showed no promise")
        late = Compared(candidate.name, None, remark="not tried in the time limit")
        if self._attempts and time.monotonic() > end:
            return late
        # A candidate may take half the time that is left, and the last one all of it.
        seconds = (end - time.monotonic()) / (1 if candidate is self._candidates[-1] else 2)
        try:
            attempt = self._try(candidate, labels, folds, seconds)
        except TimeoutError:
            return late
        self._attempts.append(attempt)
        skill = judge.skill(judge.calibrated(attempt.scores))
        remark = "not judged" if skill is None else ""
        return Compared(candidate.name, judge.accuracy(attempt.scores), 0.0, remark, skill)

    def _try(
        self, candidate: Candidate, labels: np.ndarray, folds: list[np.ndarray], seconds: float
    ) -> _Attempt:
        self._bar.set_description(candidate.name)
        error_to_beat = min([1.0, *(1 - (other.accuracy or 0) for other in self.compared)])
        start, members, found, alone = time.monotonic(), [], [], []
        for number, fold in enumerate(folds, 1):
            shown, deadline = without(labels, fold), start + seconds * number / len(folds)
            lesson = Lesson(
                shown, fold, labels[fold], deadline, error_to_beat, self._tick, start + seconds
            )
            members.append(member := candidate.learn(lesson))
            found.append(self._scores(member, shown, fold))
            differs = member.reads_labels and member.factor_without_labels and self._inputs.width
            none = np.full_like(shown, -1)
            alone.append(self._scores(member, none, fold) if differs else found[-1])
            self._bar.update()
        return _Attempt(candidate, members, np.concatenate(found), np.concatenate(alone))

    def _scores(self, member: Member, shown: np.ndarray, fold: np.ndarray) -> np.ndarray:
        return scores(self._inputs, member, shown, fold).cpu().numpy()

    def _blend(self, judge: Judge) -> None:
        """Find one blend for nodes that labels reach, and one for those that they do not."""
        attempts, prior = self._attempts, judge.prior
        if self._choice.model != AUTO:  # A model that the user named stays as it is.
            judge = replace(judge, prior=0 * prior)
            attempts = [min(attempts, key=lambda a: judge.calibrated(a.scores).sum())]
        factors, extra = _weighed(judge, attempts, [a.scores for a in attempts])
        for attempt, factor in zip(attempts, factors, strict=True):
            attempt.factor = factor
        alone, extra_alone = [a for a in attempts if a.members[0].factor_without_labels], 1.0
        if alone and self._inputs.width:
            factors, extra_alone = _weighed(judge, alone, [a.scores_without_labels for a in alone])
            for attempt, factor in zip(alone, factors, strict=True):
                attempt.factor_without_labels = factor
        self._prior = Member("constant", {}, [prior.astype(np.float32)], extra, extra_alone)
        sizes = {a.candidate.name: a.factor * spread(a.scores) for a in attempts}
        total = sum(sizes.values())
        self.compared = [replace(c, share=sizes.get(c.name, 0) / total) for c in self.compared]

    def _calibrate(self, labels: np.ndarray, folds: list[np.ndarray], judge: Judge) -> None:
        """Score the folds again with ever fewer labels shown, to see how far labels help."""
        inputs, attempts, prior = self._inputs, self._attempts, self._prior
        if self._choice.model in MODELS:  # It reads no labels, so their reach must not matter.
            labels = np.full_like(labels, -1)
        reading = [a for a in attempts if a.factor and a.members[0].reads_labels]
        fixed = sum(a.factor * a.scores for a in attempts if a not in reading)
        fixed = fixed + np.tile(prior.factor * judge.prior, (self.validated, 1))
        alone = sum(a.factor_without_labels * a.scores_without_labels for a in attempts)
        alone = alone + prior.factor_without_labels * judge.prior
        places = np.split(np.arange(len(fixed)), np.cumsum([len(fold) for fold in folds]))
        rows = places[: len(folds)]
        reaches = [trust.reach(inputs, without(labels, fold))[fold] for fold in folds]
        found = [fixed + sum(a.factor * a.scores for a in reading)]
        for turn, count in enumerate(trust.thinnings(inputs, labels) if reading else ()):
            number = turn % len(folds)
            known = np.flatnonzero(without(labels, folds[number]) >= 0)
            shown = only(labels, known[torch.randperm(len(known))[:count].numpy()])
            some = torch.randperm(len(folds[number]))[: trust.MOST_ROWS].numpy()
            nodes = folds[number][some]
            parts = [a.factor * self._scores(a.members[number], shown, nodes) for a in reading]
            rows.append(places[number][some])
            reaches.append(trust.reach(inputs, shown)[nodes])
            found.append(fixed[rows[-1]] + sum(parts))
        every = np.concatenate(rows)
        judge = replace(judge, answers=judge.answers[every])
        self.calibration = trust.calibrate(
            judge, np.concatenate(reaches), np.concatenate(found), alone[every], self.validated
        )

    def _members(self) -> list[Member]:
        return [
            replace(
                member,
                factor=attempt.factor / len(attempt.members),
                factor_without_labels=attempt.factor_without_labels / len(attempt.members),
            )
            for attempt in self._attempts
            for member in attempt.members
            if attempt.factor or attempt.factor_without_labels
        ] + [self._prior]


def _weighed(
    judge: Judge, attempts: list[_Attempt], found: list[np.ndarray]
) -> tuple[list[float], float]:
    # The label propagations are so alike that they share one vote.
    alike = np.array([attempt.members[0].kind == "propagation" for attempt in attempts])
    votes = np.where(alike, 1 / max(alike.sum(), 1), 1)
    return judge.weigh(found, votes * judge.standing(found))
