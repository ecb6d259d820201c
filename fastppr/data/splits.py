"""Training, early-stopping and test nodes, drawn as the two papers draw them."""

from typing import NamedTuple

import numpy as np

from fastppr.data.dataset import Dataset

VISIBLE_SEED = 4143496719
SPLIT_SEEDS = (
    2144199730, 794209841, 2985733717, 2282690970, 1901557222,
    2009332812, 2266730407, 635625077, 3538425002, 960893189,
    497096336, 3940842554, 3594628340, 948012117, 3305901371,
    3644534211, 2297033685, 4092258879, 2590091101, 1694925034,
)  # fmt: skip


class Split(NamedTuple):
    """Disjoint arrays of node ids. `stopping` is empty where no labels are held out for it.

    >>> Split(train=np.arange(2), stopping=np.arange(2, 4), test=np.arange(4, 7)).test
    array([4, 5, 6])
    """

    train: np.ndarray
    stopping: np.ndarray
    test: np.ndarray


def paper_split(dataset: Dataset, run: int = 0, *, per_class: int = 20) -> Split:
    """The split of Predict then Propagate for run number `run`; the runs cycle through 20 seeds.

    A fixed visible set gives `per_class` training nodes a class and 500 stopping nodes. Every
    node outside it is a test node, so the test set is the same in all runs.

    >>> from fastppr import data
    >>> [len(nodes) for nodes in paper_split(data.load("demo"))]
    [100, 500, 1000]
    """
    labels, labelled = _labelled(dataset)
    size = 5000 if dataset.name == "ms_academic" else 1500
    if per_class < 1:
        raise ValueError(f"the labels per class must be at least 1, got {per_class}")
    if len(labelled) <= size:
        raise ValueError(
            f"the paper's split needs more than {size} labelled nodes, "
            f"and {dataset.name} has {len(labelled)}"
        )
    visible = _draw(np.random.RandomState(VISIBLE_SEED), labelled, size, "labelled nodes")
    random = np.random.RandomState(SPLIT_SEEDS[run % len(SPLIT_SEEDS)])
    train = np.concatenate(
        [
            _draw(random, visible[labels[visible] == k], per_class, f"visible nodes of class {k}")
            for k in np.unique(labels[labelled])
        ]
    )
    rest = visible[~np.isin(visible, train)]
    stopping = _draw(random, rest, 500, "visible nodes for early stopping")
    return Split(train, stopping, np.setdiff1d(labelled, visible))


def label_rate_split(dataset: Dataset, rate: float, seed: int = 0) -> Split:
    """The split of Deeper Insights: a share `rate` of the nodes to train on, and 1,000 to test.

    Every class gets a training node; the others are drawn uniformly. There is no stopping set.

    >>> from fastppr import data
    >>> [len(nodes) for nodes in label_rate_split(data.load("demo"), 0.01)]
    [25, 0, 1000]
    """
    labels, labelled = _labelled(dataset)
    if not 0 < rate < 1:
        raise ValueError(f"the label rate must lie between 0 and 1, got {rate}")
    random = np.random.RandomState(seed)
    order = random.permutation(labelled)
    _, firsts = np.unique(labels[order], return_index=True)
    others = np.delete(order, firsts)
    extra = max(round(rate * dataset.num_nodes) - len(firsts), 0)
    test = _draw(random, others[extra:], 1000, "nodes to test on")
    return Split(np.concatenate([order[firsts], others[:extra]]), order[:0], test)


def _labelled(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    if dataset.labels is None:
        raise ValueError(f"{dataset.name} has no labels")
    return dataset.labels, np.flatnonzero(dataset.labels >= 0)


def _draw(random: np.random.RandomState, nodes: np.ndarray, count: int, what: str) -> np.ndarray:
    if len(nodes) < count:
        raise ValueError(f"the split needs {count} {what}, and there are {len(nodes)}")
    return nodes[random.permutation(len(nodes))[:count]]
