"""Trees that scikit-learn grows, as plain arrays that need no scikit-learn to be read.

The nodes of all trees are numbered together. The arrays are the `roots` and, for each node, the
`column` that it tests, its `threshold`, its two `children` and its `values` [nodes, width]. A row
goes to the first child if it is at most the threshold. A leaf has the column -1, and the trees'
result is the sum of the values of the leaves.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from fastppr.own.learn.tasks import Numbers, Task

PAIRS = 1 << 18  # This many pairs of a row and a tree descend together, which bounds the memory.


def forest(table: np.ndarray, labels: np.ndarray, task: Task) -> list[np.ndarray]:
    """Extremely randomised trees, whose result is a mean of the targets."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import

    tried = min(table.shape[1] * 3 // 10, 30)  # columns for each split
    model = ExtraTreesRegressor(
        100, min_samples_leaf=3, max_features=tried, max_leaf_nodes=256, random_state=_seed()
    )
    targets = task.targets(torch.tensor(labels)).numpy()
    model.set_params(n_jobs=torch.get_num_threads())
    model.fit(table, targets if task.width > 1 else targets[:, 0])
    trees = [estimator.tree_ for estimator in model.estimators_]
    return _joined(
        (t.feature, t.threshold, t.children_left, t.children_right, t.value[..., 0] / len(trees))
        for t in trees
    )


def boosted(
    table: np.ndarray, labels: np.ndarray, task: Task, stages: int | None = None
) -> list[np.ndarray]:
    """Gradient-boosted trees, whose result is the task's scores."""
    from sklearn import ensemble  # slow to import

    settings = {
        "learning_rate": 0.1 if stages else 0.05,
        "max_iter": stages or min(int(2.5 * len(table) ** 0.5), 300),
        "max_bins": min(len(table) // 20 + 2, 255),
        "max_features": 0.3,
        "l2_regularization": 1.0,
        "early_stopping": False,
        "random_state": _seed(),
    }
    if isinstance(task, Numbers):
        model, outputs = ensemble.HistGradientBoostingRegressor(**settings), np.eye(1)
        model.fit(table, task.targets(torch.tensor(labels))[:, 0])
    else:
        model = ensemble.HistGradientBoostingClassifier(**settings)
        classes = model.fit(table, labels).classes_  # Of two, only the second has trees.
        outputs = np.eye(task.width)[classes[-model.n_trees_per_iteration_ :]]
    # scikit-learn has no public way to these trees. A test compares the result with its own.
    leaf = np.zeros(1)
    trees = [(leaf - 1, leaf, leaf, leaf, model._baseline_prediction @ outputs)]
    for stage in model._predictors:
        for tree, output in zip(stage, outputs, strict=True):
            nodes = tree.nodes
            column = np.where(nodes["is_leaf"], -1, nodes["feature_idx"])
            values = nodes["value"][:, None] * output
            trees.append((column, nodes["num_threshold"], nodes["left"], nodes["right"], values))
    return _joined(trees)


def result(arrays: list[np.ndarray], table: np.ndarray) -> np.ndarray:
    """[rows of `table`, width]"""
    roots, column, threshold, children, values = arrays
    inner = np.flatnonzero(column >= 0)
    forwards = (inner[:, None] < children[inner]) & (children[inner] < len(column))
    fitting = len(column) == len(threshold) == len(values) and column.max() < table.shape[1]
    if not (forwards.all() and fitting):
        raise ValueError("the trees do not fit together")
    parts = []
    for part in np.array_split(table, len(table) * len(roots) // PAIRS + 1):
        at = np.tile(roots, len(part))
        moving = np.flatnonzero(column[at] >= 0)
        while len(moving):
            nodes = at[moving]
            above = part[moving // len(roots), column[nodes]] > threshold[nodes]
            at[moving] = below = children[nodes, above.view(np.uint8)]
            moving = moving[column[below] >= 0]
        parts.append(values[at.reshape(len(part), len(roots))].sum(1))
    return np.concatenate(parts)


def _seed() -> int:
    return int(torch.randint(2**31, ()))


def _joined(trees: Iterable[tuple[Any, ...]]) -> list[np.ndarray]:
    column, threshold, left, right, values = zip(*trees, strict=True)
    sizes = [len(part) for part in column]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([np.concatenate(left), np.concatenate(right)])
    return [
        roots,
        np.concatenate(column).clip(-1).astype(np.int32),
        np.concatenate(threshold),
        (children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        np.concatenate(values, dtype=np.float32),
    ]
