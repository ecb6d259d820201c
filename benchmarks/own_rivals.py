"""What an analyst would try instead of `--model auto`, each given every known label.

A rival takes the adjacency matrix, the features and the labels [N], which are -1 where unknown,
and returns a class for every node. With many labels, the networks stop early on a sixth of them.
With few, that would cost more than it gains, so they train on all of them for a fixed time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import fastppr

MANY_LABELS = 1000
HIDDEN = 64


def _train_and_stopping(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    spared = len(known) // 6 if len(known) >= MANY_LABELS else 0
    return known[spared:], known[:spared]


def neighbour_means(adjacency: sp.csr_array, features: Any, labels: np.ndarray) -> np.ndarray:
    """Logistic regression on words, and boosted trees on dense features with many labels."""
    known, mean = labels >= 0, normalize(adjacency, "l1")
    if sp.issparse(features):
        table = sp.hstack([features, mean @ features]).tocsr()
        model = LogisticRegression(C=0.3)
    else:
        near = mean @ features
        table = scale(
            np.column_stack([features, near, mean @ near, adjacency.sum(1)]).astype(float)
        )
        many = known.sum() >= MANY_LABELS
        model = HistGradientBoostingClassifier(random_state=0) if many else LogisticRegression()
    return model.fit(table[known], labels[known]).predict(table)


def label_propagation(adjacency: sp.csr_array, features: Any, labels: np.ndarray) -> np.ndarray:
    """Fifty steps, with the teleport chosen on a sixth of the labels if there are many."""
    graph, y = fastppr.Graph(adjacency, self_loops="none"), torch.from_numpy(labels)
    train, stopping = _train_and_stopping(labels)

    def spread(shown: np.ndarray, beta: float) -> np.ndarray:
        return fastppr.label_propagation(y, graph, torch.from_numpy(shown), 50, beta).numpy()

    def right(beta: float) -> int:
        return np.sum(spread(train, beta)[stopping].argmax(1) == labels[stopping])

    beta = max((0.9, 0.5, 0.99), key=right) if len(stopping) else 0.9
    return spread(np.flatnonzero(labels >= 0), beta).argmax(1)


def _first_layer(features: Any) -> Callable[[Tensor, float], Tensor]:
    if sp.issparse(features):
        words = fastppr.SparseFeatures(sp.csr_array(normalize(features)))
        return lambda weight, dropout: fastppr.sparse_linear(words, weight, dropout)
    columns = torch.from_numpy(scale(features.astype(float))).float()
    return lambda weight, dropout: columns @ weight


def _weights(*shapes: tuple[int, int]) -> list[nn.Parameter]:
    """A matrix and a bias for each shape."""
    torch.manual_seed(0)
    pairs = [(nn.init.xavier_uniform_(torch.empty(s)), torch.zeros(s[1])) for s in shapes]
    return [nn.Parameter(tensor) for pair in pairs for tensor in pair]


def _fit(forward: Callable[[float], Tensor], weights: list, labels: np.ndarray) -> np.ndarray:
    """`forward` takes the dropout rate."""
    y, (train, stopping) = torch.from_numpy(labels), _train_and_stopping(labels)
    epochs, decay = (300, 1e-5) if len(stopping) else (100, 5e-4)
    optimizer = torch.optim.Adam(weights, 0.02, weight_decay=decay, fused=True)
    least, best, best_epoch = np.inf, None, 0
    for epoch in range(epochs):
        optimizer.zero_grad()
        cross_entropy(forward(0.5)[train], y[train]).backward()
        optimizer.step()
        if len(stopping) and epoch % 3 == 2:
            with torch.no_grad():
                logits = forward(0.0)
            if (loss := cross_entropy(logits[stopping], y[stopping])) < least:
                least, best, best_epoch = loss, logits, epoch
            elif epoch - best_epoch >= 15:
                break
    return (forward(0.0) if best is None else best).argmax(1).numpy()


def appnp(adjacency: sp.csr_array, features: Any, labels: np.ndarray) -> np.ndarray:
    graph, first = fastppr.Graph(adjacency), _first_layer(features)
    a, a0, b, b0 = weights = _weights((features.shape[1], HIDDEN), (HIDDEN, labels.max() + 1))

    def forward(dropout: float) -> Tensor:
        hidden = fastppr.dropout(first(a, dropout) + a0, dropout, relu=True)
        return fastppr.appnp(hidden @ b + b0, graph, 10, 0.1)

    return _fit(forward, weights, labels)


def _sage(adjacency: sp.csr_array, features: Any, classes: int) -> tuple[Callable, list]:
    """PyG's `GraphSAGE`, but multiplying before it averages, which lets the words stay sparse."""
    mean = fastppr.Graph(adjacency, self_loops="none", normalize="target")
    first = _first_layer(features)
    a, a0, b, b0 = weights = _weights((features.shape[1], 2 * HIDDEN), (HIDDEN, 2 * classes))

    def combine(both: Tensor, bias: Tensor) -> Tensor:
        own, neighbours = both.chunk(2, dim=1)
        return own + fastppr.propagate(neighbours, mean, [0, 1]) + bias[: own.shape[1]]

    def forward(dropout: float) -> Tensor:
        hidden = fastppr.dropout(combine(first(a, 0.0), a0), dropout, relu=True)
        return combine(hidden @ b, b0)

    return forward, weights


def graphsage(adjacency: sp.csr_array, features: Any, labels: np.ndarray) -> np.ndarray:
    return _fit(*_sage(adjacency, features, labels.max() + 1), labels)


@torch.no_grad()
def check_graphsage() -> None:
    """Raise unless the GraphSAGE here computes what PyG's does with the same weights."""
    from torch_geometric.nn import GraphSAGE

    adjacency = sp.csr_array(sp.random_array((40, 40), density=0.1, rng=0) > 0, dtype=np.float32)
    features = sp.random_array((40, 9), density=0.5, rng=1, dtype=np.float32).tocsr()
    forward, weights = _sage(adjacency, features, 3)
    theirs = GraphSAGE(9, HIDDEN, 2, 3)
    for layer, weight, bias in zip(theirs.convs, weights[::2], weights[1::2], strict=True):
        layer.lin_r.weight.data, layer.lin_l.weight.data = weight.T.chunk(2)
        layer.lin_l.bias.data = bias.normal_().chunk(2)[0]
    edges = torch.from_numpy(np.array(adjacency.nonzero())).long()
    expected = theirs(torch.from_numpy(normalize(features).toarray()), edges)
    torch.testing.assert_close(forward(0.0), expected)


RIVALS = {
    "scikit-learn": neighbour_means,
    "GraphSAGE": graphsage,
    "label propagation": label_propagation,
    "APPNP": appnp,
}
