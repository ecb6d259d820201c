"""Which labels a saved model may use on a graph.

Equal ids prove nothing, since unrelated graphs are often numbered alike. So the stored labels are
used only on evidence that the ids still mean the same nodes. Where there is none, the user decides.
"""

from zlib import crc32

import numpy as np

from fastppr._arguments import argument
from fastppr.data.dataset import FeatureArray
from fastppr.own.holdout import without
from fastppr.own.model import Model
from fastppr.reading import OwnGraph
from fastppr.reading.keywords import REGRESSION
from fastppr.reading.table import listing

LEAST_KEPT = 2 / 3  # of the witnesses. If a fifth of the ids mean other nodes, fewer are kept.
FEWEST_TO_COMPARE, LEAST_CHANCE = 20, 1e-4


def fingerprints(features: FeatureArray) -> np.ndarray:
    """A number [N] for each row of the scaled `features`, which moves with the row."""
    return features @ np.sin(np.arange(1, features.shape[1] + 1), dtype=np.float32)


def witnesses(graph: OwnGraph, nodes: np.ndarray) -> np.ndarray:
    """For each of `nodes`, the hashed id of its neighbour of least degree, or -1 if it has none.

    An unrelated graph is least likely to have that edge by chance.
    """
    rows, neighbours = _neighbours(graph, nodes)
    degrees = np.diff(graph.adjacency.indptr) + np.bincount(
        graph.adjacency.indices, minlength=graph.num_nodes
    )
    order = np.argsort(degrees[neighbours], kind="stable")
    rows, first = np.unique(rows[order], return_index=True)
    found = np.full(len(nodes), -1)
    found[rows] = _hashed_ids(graph)[neighbours[order[first]]]
    return found


def _neighbours(graph: OwnGraph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a position in `nodes` and another node that has an edge with it, either way."""
    rows, neighbours = (graph.adjacency[nodes] + graph.adjacency[:, nodes].T).nonzero()
    other = neighbours != nodes[rows]
    return rows[other], neighbours[other]


def _hashed_ids(graph: OwnGraph) -> np.ndarray:
    assert graph.node_names is not None
    return np.array([crc32(name.encode()) for name in graph.node_names])


def known_labels(
    model: Model, graph: OwnGraph, features: FeatureArray | None, new_ids: bool
) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    """The labels [N] to use, or -1, with their task's table and notes on them."""
    labels, table, notes = np.full(graph.num_nodes, -1), model.targets, []
    if graph.labels is not None:
        labels, table = _todays(model, graph)
        if graph.split:  # the masks of a PyG `Data`
            labels = without(labels, graph.split.test)
        _check_alike(model, labels[labels >= 0], table)
        notes = [f"these labels replace the model's {len(model.labels):,}"] * bool(model.labels)
    elif model.labels and not new_ids:
        labels = _stored(model, graph, features)
        notes = [f"{(labels >= 0).sum():,} of the model's {len(model.labels):,} labels are used"]
    count = (labels >= 0).sum()
    if not count and not model.scaling:
        cause = f"{argument('new_ids', True)} leaves" if new_ids else f"{graph.name} has"
        raise ValueError(
            f"the model propagates the labels of {len(model.labels):,} nodes, such as "
            f"{next(iter(model.labels))!r}, and {cause} none of them; pass {argument('labels')}"
        )
    if model.scaling and not model.calibration and 0 < 2 * count < len(model.labels):
        raise ValueError(
            f"the model was saved by an earlier release, and needs half of its "
            f"{len(model.labels):,} labels or none, but {count:,} are here; train it again, or "
            f"pass {argument('new_ids', True)} without {argument('labels')}"
        )
    return labels, table, notes


def _todays(model: Model, graph: OwnGraph) -> tuple[np.ndarray, np.ndarray | None]:
    assert graph.labels is not None and graph.class_names is not None
    if model.task == REGRESSION:
        return graph.labels, graph.targets
    number = {name: at for at, name in enumerate(model.classes)}
    # pandas writes True where Arrow, and so the model, has true.
    number = {name.title(): number[name] for name in number.keys() & {"true", "false"}} | number
    number = {name.lower(): number[name] for name in number.keys() & {"True", "False"}} | number
    if unknown := [name for name in graph.class_names if name not in number]:
        raise ValueError(
            f"the model does not know the labels {listing(unknown)}, only "
            f"{listing(model.classes)}; train it again, or pass {argument('unlabelled', unknown)}"
        )
    numbers = [number[name] for name in graph.class_names]
    if graph.targets is None:
        return np.array([*numbers, -1])[graph.labels], None
    table = np.zeros((len(graph.targets), len(model.classes)), bool)
    table[:, numbers] = graph.targets
    return graph.labels, table


def _check_alike(model: Model, labels: np.ndarray, table: np.ndarray | None) -> None:
    """Refuse today's `labels` [M] if they are plainly no sample like those of the training."""
    if not model.labels or len(labels) < FEWEST_TO_COMPARE:
        return
    if table is None:
        share = np.mean(np.array([*model.labels.values()]) == labels[0])
        if (labels == labels[0]).all() and share ** len(labels) < LEAST_CHANCE:
            raise ValueError(
                f"today's {len(labels):,} labels are all {model.classes[labels[0]]!r}, but "
                f"{share:.0%} were in training; add labels of the other classes"
            )
    elif model.task == REGRESSION and model.targets is not None:
        median, (low, high) = np.median(table[labels]), np.quantile(model.targets, (0.05, 0.95))
        if not low <= median <= high:
            raise ValueError(
                f"today's values have the median {median:g}, but nine in ten were from {low:g} to "
                f"{high:g} in training; give them in the same unit, or train the model again"
            )


def _stored(model: Model, graph: OwnGraph, features: FeatureArray | None) -> np.ndarray:
    assert graph.node_names is not None
    place = {node: at for at, node in enumerate(model.labels)}
    # Version 2 wrote the id (1, 2) as [1, 2].
    place = {f"({node[1:-1]})": at for node, at in place.items() if node.startswith("[")} | place
    if graph.sides and len(set(graph.node_names)) < graph.num_nodes:
        raise ValueError(f"{graph.name} has two kinds of node that share ids; give each its own")
    places = np.array([place.get(node, -1) for node in graph.node_names])
    nodes = np.flatnonzero(places >= 0)
    if len(nodes) and (change := _change(model, graph, features, nodes, places[nodes])):
        none = f"{argument('new_ids', True)} if the ids mean other nodes"
        raise ValueError(
            f"{graph.name} may be unrelated to the model's graph: it has {len(nodes):,} of the "
            f"{len(model.labels):,} labelled ids, but {change}; pass {argument('labels')} with "
            f"the labels that hold today, or {none}"
        )
    return np.array([*model.labels.values(), -1])[places]


def _change(
    model: Model,
    graph: OwnGraph,
    features: FeatureArray | None,
    nodes: np.ndarray,
    places: np.ndarray,
) -> str | None:
    """Why the `nodes` may not be those at `places` among the model's labels."""
    if model.witnesses is not None:
        then, (rows, neighbours) = model.witnesses[places], _neighbours(graph, nodes)
        kept = np.count_nonzero(_hashed_ids(graph)[neighbours] == then[rows])
        if kept < LEAST_KEPT * np.count_nonzero(then >= 0):
            return "many of their edges have changed"
        if not kept and len(nodes) < len(model.labels):
            return "they had no edges to know them by"
    if features is not None and model.fingerprints is not None:
        # A drift moves all nodes alike, whereas unrelated nodes differ by twice the variance.
        then = model.fingerprints[places]
        if np.var(fingerprints(features[nodes]) - then) > np.var(then) / 2 + 1e-8:
            return "their features are missing or not like the earlier ones"
    return None
