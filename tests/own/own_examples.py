"""Small graphs whose right labels are known."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from fastppr import own

SIZE = 150
IDS = [f"{number:03}" for number in range(SIZE)]
TRUTH = dict(zip(IDS, ["NA", "007", "=1+1"] * (SIZE // 3), strict=True))
EDGES = [(IDS[at], IDS[(at + step) % SIZE]) for at in range(SIZE) for step in (3, 9, 30)]
LABELS = {node: TRUTH[node] for node in IDS[:75]}
QUICK = {"max_epochs": 60}


def features():
    """Columns in very different units, of which only `age` tells the classes apart."""
    noise = np.random.default_rng(0).normal(size=(2, SIZE))
    columns = {"income": 5e4 + 1e4 * noise[0], "age": 30 + 10 * (np.arange(SIZE) % 3) + noise[1]}
    return pd.DataFrame(columns | {"constant": 1}, pd.Index(IDS, name="node"))


def by_node(predictions):
    return dict(zip(predictions.node, predictions.label, strict=True))


def planted(nodes, alike=0.8, signal=1.0, step=0, seed=0):
    """Edges [E, 2], classes [N] of three, and features [N, 6] that show the class by `signal`.

    A share `alike` of the edges lead to the class that is `step` further, and the rest anywhere.
    """
    rng = np.random.default_rng(seed)
    truth, sources = rng.integers(3, size=nodes), np.repeat(np.arange(nodes), 3)
    targets = rng.integers(nodes, size=len(sources))
    for label in range(3):
        chosen = (truth[sources] == label) & (rng.random(len(sources)) < alike)
        targets[chosen] = rng.choice(np.flatnonzero(truth == (label + step) % 3), chosen.sum())
    values = rng.normal(size=(nodes, 6)) + signal * np.eye(3, 6)[truth]
    return np.column_stack([sources, targets]), truth, values


def first(truth, count):
    """The labels of the first `count` nodes."""
    return np.where(np.arange(len(truth)) < count, truth, -1)


def accuracy(predictions, truth, rows=slice(None)):
    return np.mean((predictions.label.astype(int) == truth)[rows])


def many_words():
    """A loaded graph with a large vocabulary and classes of unequal size, and its classes."""
    rng, nodes = np.random.default_rng(0), 800
    truth = rng.choice(4, nodes, p=[0.6, 0.2, 0.12, 0.08])
    words = truth[:, None] * 1000 + rng.integers(1000, size=(nodes, 20))
    rows = np.repeat(np.arange(nodes), 20)
    counts = sp.csr_array((np.ones(len(rows)), (rows, words.ravel())), (nodes, 4000))
    edges = [(node, rng.choice(np.flatnonzero(truth == truth[node]))) for node in range(nodes)]
    return own.load(edges, truth, counts), truth
