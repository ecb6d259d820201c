"""Finding a saved model's labelled nodes in a graph, which may be the same one or another."""

import numpy as np

from fastppr.data.dataset import FeatureArray
from fastppr.own.model import Model
from fastppr.reading import OwnGraph

# A graph is the model's own if this share of the ids that they have in common kept their features.
SAME_FEATURES = 0.9


def fingerprints(features: FeatureArray) -> np.ndarray:
    """A number [N] for each row of the scaled `features`, which changes if the row does."""
    return features @ np.sin(np.arange(1, features.shape[1] + 1), dtype=np.float32)


def known_labels(
    model: Model, graph: OwnGraph, features: FeatureArray | None
) -> tuple[np.ndarray, list[str]]:
    """The model's labels [N] on this graph, -1 where it has none, and a note on them."""
    assert graph.node_names is not None
    labels = np.full(graph.num_nodes, -1)
    if not model.labels:
        return labels, []
    place = {node: at for at, node in enumerate(model.labels)}
    # Version 2 wrote the id (1, 2) as [1, 2].
    place = {f"({node[1:-1]})": at for node, at in place.items() if node.startswith("[")} | place
    places = np.array([place.get(node, -1) for node in graph.node_names])
    nodes = np.flatnonzero(places >= 0)
    if features is not None and model.fingerprints is not None:
        now, then = fingerprints(features[nodes]), model.fingerprints[places[nodes]]
        same = np.isclose(now, then, atol=1e-4).sum()
        if not len(nodes) or same < SAME_FEATURES * len(nodes):
            return labels, [
                f"this counts as another graph, so the model's labels are not used: {same:,} of "
                f"its {len(model.labels):,} labelled nodes are here with the same id and features"
            ]
    if not len(nodes):
        raise ValueError(
            f"the model propagates the labels of {len(model.labels):,} nodes, such as "
            f"{next(iter(model.labels))!r}, and {graph.name} has none of them"
        )
    labels[nodes] = np.array(list(model.labels.values()))[places[nodes]]
    return labels, [f"{len(nodes):,} of the model's {len(model.labels):,} labels are used"]
