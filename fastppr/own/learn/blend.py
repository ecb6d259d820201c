"""Weighing candidates by their scores on validation labels.

A blend's scores are a weighted sum of the candidates'. The weights that make the validation labels
likeliest both choose among the candidates and calibrate the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize

from fastppr.own.learn.tasks import Task
from fastppr.reading.keywords import CLASSIFICATION

# Before any label is seen, the candidates share this much weight, in units of their spread.
USUAL_WEIGHT = 2.0
# How firmly the weights' sum is held to the usual one, and the prior's weight to zero.
SUM_PULL, PRIOR_PULL = 0.3, 10.0
EVENNESS = 2.0  # How firmly the candidates that do about equally well are held to equal shares.
LEAST_WEIGHT = 1e-4  # Above zero, even a useless candidate alone keeps its order of the classes.
FEWEST_ROWS = 20  # Fewer rows than this do not show how large a candidate's scores are.
NEGLIGIBLE = 0.02  # A candidate with less than this share is left out.


def spread(scores: np.ndarray) -> float:
    """The usual distance of `scores` [M, width] from their row's mean, or 1 if unknown."""
    if len(scores) < FEWEST_ROWS:
        return 1.0
    return float(np.sqrt(scores.var(1).mean())) or 1.0


@dataclass(frozen=True, eq=False)
class Judge:
    """Judges scores [M, width] by the labels `answers` [M]. `prior` is that of the task."""

    task: Task
    answers: np.ndarray
    prior: np.ndarray

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return self.task.losses(torch.tensor(scores), torch.tensor(self.answers)).numpy()

    def accuracy(self, scores: np.ndarray) -> float | None:
        measurable = len(scores) and self.task.name == CLASSIFICATION
        return float(np.mean(scores.argmax(1) == self.answers)) if measurable else None

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        """The losses [M] of one candidate's scores, once they are as bold as they should be."""
        (factor,), extra = self.weigh([scores], np.ones(1))
        return self.losses(factor * scores + extra * self.prior)

    def skill(self, losses: np.ndarray) -> float | None:
        """The share of the prior's loss that is saved. Unlike accuracy, it heeds rare classes."""
        ignorant = self.losses(np.tile(self.prior, (len(losses), 1))).sum()
        return float(1 - losses.sum() / ignorant) if ignorant else None

    def standing(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """1 for the best candidate, and less the further and the more surely one is behind."""
        losses = np.stack([self.calibrated(part) for part in scores])
        skills = np.array([self.skill(part) or 0 for part in losses]).clip(1e-3)
        gaps = losses - losses[losses.sum(1).argmin()]
        surely = gaps.sum(1) ** 2 / (gaps**2).sum(1).clip(1e-12)  # the square of a z-score
        return skills / skills.max() * np.exp(-surely / 8)

    def weigh(self, scores: Sequence[np.ndarray], votes: np.ndarray) -> tuple[list[float], float]:
        """A factor ≥ 0 for each candidate's `scores`, and one for the prior.

        The shares lean towards `votes` as long as the labels do not speak against them.
        """
        spreads = np.array([spread(part) for part in scores])
        stacked, used = np.stack(scores) / spreads[:, None, None], np.ones(len(scores), bool)
        for _ in range(2):
            weights = np.zeros(len(scores))
            *found, extra = self._likeliest(stacked[used], EVENNESS * votes[used])
            weights[used] = found
            if (kept := weights >= NEGLIGIBLE * weights.sum()).sum() == used.sum():
                break
            used = kept
        return (weights / spreads).tolist(), float(extra)

    @torch.enable_grad()
    def _likeliest(self, scores: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """The shares have a Dirichlet prior, so a few labels cannot hand everything to one."""
        prior, answers = np.broadcast_to(self.prior, scores.shape[1:]), torch.tensor(self.answers)
        terms = np.concatenate([scores, prior[None]], dtype=float)

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            blended = torch.from_numpy(np.einsum("k,kmc->mc", weights, terms)).requires_grad_()
            losses = self.task.losses(blended, answers)
            (errors,) = torch.autograd.grad(losses.sum(), blended)
            own, extra, total = weights[:-1], weights[-1], weights[:-1].sum()
            excess = total - USUAL_WEIGHT
            penalty = (SUM_PULL * excess**2 + PRIOR_PULL * extra**2) / 2
            penalty -= votes @ np.log(own / total)
            pull = SUM_PULL * excess + votes.sum() / total - votes / own
            slopes = np.append(pull, PRIOR_PULL * extra) + np.einsum("kmc,mc->k", terms, errors)
            return penalty + losses.detach().numpy().sum(), slopes

        start = np.append(USUAL_WEIGHT * (votes + 0.1) / (votes + 0.1).sum(), 0)
        bounds = [(LEAST_WEIGHT, None)] * len(scores) + [(None, None)]
        return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
