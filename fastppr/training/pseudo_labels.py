"""More training labels from few, after Li, Han and Wu's Deeper Insights into GCNs.

Co-training labels the nodes that partially absorbing random walks tie most closely to a class.
Self-training labels those that a trained model is surest of. Union and intersection combine the
two. No true label is read outside the training and stopping nodes.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import cg

from fastppr._core.checks import node_selection
from fastppr.data import Split, undirected
from fastppr.settings import PSEUDO_LABELS, Settings
from fastppr.training.loop import predict
from fastppr.training.protocol import Problem, train

ABSORPTION = 1e-6
TOLERANCE = 1e-10  # of the solve's relative residual; far below the gaps that decide a ranking


def enlarge(
    problem: Problem,
    settings: Settings,
    split: Split,
    method: str,
    seed: int = 0,
    *,
    on_epoch: Callable[[], object] | None = None,
) -> tuple[Split, np.ndarray]:
    """`split` with more training nodes, and the labels [N] to train it on (-1 where unknown).

    Every method but co-training trains the model of `settings` once. A node that two classes
    claim is left out.

    >>> from fastppr import data
    >>> problem = Problem(data.load("demo"))
    >>> split, settings = data.paper_split(problem.dataset), Settings(max_epochs=5)
    >>> larger, labels = enlarge(problem, settings, split, "co-training")
    >>> len(larger.train) > len(split.train)
    True
    """
    if method not in PSEUDO_LABELS:
        raise ValueError(f"method must be one of {', '.join(PSEUDO_LABELS)}, got {method!r}")
    count, host = problem.dataset.num_nodes, torch.device("cpu")
    split = Split(*(node_selection(*part, count, host).numpy() for part in split._asdict().items()))
    adjacency = undirected(problem.dataset.adjacency)
    labels = np.full_like(problem.labels, -1)
    for known in (split.train, split.stopping):
        labels[known] = problem.labels[known]
    seeds = np.zeros((len(labels), problem.dataset.num_classes))
    seeds[split.train, labels[split.train]] = 1
    quota = quotas(adjacency, seeds.sum(axis=0))

    scores = []
    if method != "self-training":
        scores.append(absorption(adjacency, seeds))
    if method != "co-training":
        model, _ = train(problem, settings, split, seed, labels=labels, on_epoch=on_epoch)
        confidence = predict(model, problem.inputs).cpu().double().softmax(1).numpy()
        winner = confidence.argmax(axis=1, keepdims=True) == np.arange(len(quota))
        scores.append(confidence * winner)
    choices = [_highest(score * (labels < 0)[:, None], quota) for score in scores]
    chosen = np.all(choices, axis=0) if method == "intersection" else np.any(choices, axis=0)

    added = np.flatnonzero(chosen.sum(axis=1) == 1)
    labels[added] = chosen[added].argmax(axis=1)
    return split._replace(train=np.concatenate([split.train, added])), labels


def quotas(adjacency: sp.csr_array, counts: np.ndarray) -> np.ndarray:
    """How many nodes each class gains: 3η in all, shared as the real labels' `counts` are.

    η = n / d², with d the mean degree, is the number of labels that two layers need to reach
    every node.
    """
    if adjacency.nnz == 0:
        raise ValueError("pseudo-labels need a graph with edges")
    if counts.sum() == 0:
        raise ValueError("pseudo-labels need at least one training node")
    n = adjacency.shape[0]
    eta = n / (adjacency.nnz / n) ** 2
    return np.floor(3 * eta * counts / counts.sum()).astype(np.int64)


def absorption(adjacency: sp.csr_array, seeds: np.ndarray) -> np.ndarray:
    """(L + εI)⁻¹ seeds in float64, for a symmetric `adjacency`, L = D - A and seeds [N, C].

    The system is nearly singular only along each component's constant vector, where the answer
    is the mean over ε. Conjugate gradients solve for the rest, which is well conditioned.
    """
    _, component = connected_components(adjacency, directed=False)
    sizes = np.bincount(component)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(component, values) / sizes)[component]

    identity = sp.eye_array(len(seeds))
    system = sp.csr_array(laplacian(adjacency.astype(np.float64)) + ABSORPTION * identity)
    jacobi = sp.diags_array(1 / system.diagonal())
    columns = []
    for column in seeds.T:
        rest, unfinished = cg(system, column - mean(column), rtol=TOLERANCE, M=jacobi)
        if unfinished:
            raise ValueError(f"the random-walk scores did not converge in {unfinished} steps")
        columns.append(mean(column) / ABSORPTION + (rest - mean(rest)))
    return np.stack(columns, axis=1)


def _highest(scores: np.ndarray, quota: np.ndarray) -> np.ndarray:
    """A mask [N, C] of the `quota[k]` highest positive scores in each column k."""
    rank = np.argsort(-scores, axis=0, kind="stable").argsort(axis=0)
    return (rank < quota) & (scores > 0)
