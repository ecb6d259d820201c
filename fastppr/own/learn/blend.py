"""Weighing candidates by their scores on validation labels.

The blend's probabilities are the softmax of a weighted sum of scores. The weights that make the
validation labels likeliest both choose among the candidates and calibrate the result.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Before any label is seen, the candidates share this much weight, in units of their spread.
USUAL_WEIGHT = 2.0
# How firmly the weights' sum is held to the usual one, and the offset's weight to zero.
SUM_PULL, OFFSET_PULL = 0.3, 10.0
EVENNESS = 2.0  # How firmly the candidates that do about equally well are held to equal shares.
LEAST_WEIGHT = 1e-4  # Above zero, even a useless candidate alone keeps its order of the classes.
FEWEST_ROWS = 20  # Fewer rows than this do not show how large a candidate's scores are.
NEGLIGIBLE = 0.02  # A candidate with less than this share is left out.


def spread(scores: np.ndarray) -> float:
    """The usual distance of `scores` [M, classes] from their row's mean, or 1 if unknown."""
    if len(scores) < FEWEST_ROWS:
        return 1.0
    return float(np.sqrt(scores.var(1).mean())) or 1.0


def weigh(
    scores: np.ndarray, answers: np.ndarray, offset: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, float]:
    """A weight ≥ 0 for each candidate's `scores` [candidates, M, classes], and one for `offset`.

    The scores are in units of their spread. `offset` [classes] is added to every row. The
    shares lean towards `votes` [candidates] as long as the labels do not speak against them.
    """
    used, prior = np.ones(len(scores), bool), EVENNESS * votes * _standing(scores, answers)
    weights = np.zeros(len(scores))
    for _ in range(2):
        *found, extra = _likeliest(scores[used], answers, offset, prior[used])
        weights[:] = 0
        weights[used] = found
        if (kept := weights >= NEGLIGIBLE * weights.sum()).sum() == used.sum():
            break
        used = kept
    return weights, extra


def loss(scores: np.ndarray, answers: np.ndarray) -> float:
    """The negative log-likelihood of `answers` [M] under the logits `scores` [M, classes]."""
    return float(-log_softmax(scores, 1)[np.arange(len(answers)), answers].sum())


def _standing(scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """1 for the most accurate candidate, and less the more surely one is worse than that."""
    right = scores.argmax(2) == answers
    best = right[right.sum(1).argmax()]
    mcnemar = (best.sum() - right.sum(1)) ** 2 / np.maximum((right != best).sum(1), 1)
    return np.exp(-mcnemar / 8)


def _likeliest(
    scores: np.ndarray, answers: np.ndarray, offset: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """The shares have a Dirichlet prior, so a few labels cannot hand everything to one."""
    count, rows = len(scores), np.arange(len(answers))
    terms = np.concatenate([scores, np.broadcast_to(offset, scores.shape[1:])[None]], dtype=float)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.einsum("k,kmc->mc", weights, terms), 1)
        errors = np.exp(logs)
        errors[rows, answers] -= 1
        own, extra, total = weights[:-1], weights[-1], weights[:-1].sum()
        excess = total - USUAL_WEIGHT
        penalty = (SUM_PULL * excess**2 + OFFSET_PULL * extra**2) / 2 - prior @ np.log(own / total)
        pull = np.append(SUM_PULL * excess + prior.sum() / total - prior / own, OFFSET_PULL * extra)
        return penalty - logs[rows, answers].sum(), pull + np.einsum("kmc,mc->k", terms, errors)

    start = np.append(USUAL_WEIGHT * (prior + 0.1) / (prior + 0.1).sum(), 0)
    bounds = [(LEAST_WEIGHT, None)] * count + [(None, None)]
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
