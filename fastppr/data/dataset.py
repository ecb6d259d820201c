"""A graph with node features and labels, and the preprocessing of Predict then Propagate."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

FeatureArray: TypeAlias = sp.csr_array | np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    """`adjacency` [N, N] has a row for each source. `features` is [N, D].

    `labels` [N] holds class ids from 0, and -1 for a node without a label. The names are arrays
    of text, indexed by node, class and feature.

    >>> path = sp.csr_array([[0, 1, 0], [0, 0, 1], [0, 0, 0]])
    >>> dataset = Dataset("path", path, features=np.eye(3), labels=np.array([0, -1, 1]))
    >>> dataset.num_nodes, dataset.num_features, dataset.num_classes
    (3, 3, 2)
    """

    name: str
    adjacency: sp.csr_array
    features: FeatureArray | None = None
    labels: np.ndarray | None = None
    node_names: np.ndarray | None = None
    class_names: np.ndarray | None = None
    feature_names: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.adjacency.shape != (self.num_nodes, self.num_nodes):
            raise ValueError(f"the adjacency matrix must be square, got {self.adjacency.shape}")
        for name, ndim in (("features", 2), ("labels", 1), ("node_names", 1)):
            value = getattr(self, name)
            if value is not None and (value.ndim != ndim or value.shape[0] != self.num_nodes):
                raise ValueError(
                    f"{name} must be {ndim}-dimensional with a row for each of the "
                    f"{self.num_nodes} nodes, got shape {value.shape}"
                )

    @property
    def num_nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def num_features(self) -> int:
        return 0 if self.features is None else self.features.shape[1]

    @property
    def num_classes(self) -> int:
        return 0 if self.labels is None else int(self.labels.max(initial=-1)) + 1

    def subgraph(self, nodes: np.ndarray) -> "Dataset":
        """The dataset induced by `nodes`, which are a mask [N] or ids, numbered in that order."""
        import torch  # Nothing else here needs it, and it is slow to import.

        from fastppr._core.checks import node_selection

        nodes = node_selection("nodes", nodes, self.num_nodes, torch.device("cpu")).numpy()
        return replace(
            self,
            adjacency=self.adjacency[nodes][:, nodes],
            features=None if self.features is None else self.features[nodes],
            labels=None if self.labels is None else self.labels[nodes],
            node_names=None if self.node_names is None else self.node_names[nodes],
        )


def undirected(adjacency: sp.csr_array) -> sp.csr_array:
    """Unit weights wherever either direction has an edge, and no self-loops. Both are [N, N].

    >>> undirected(sp.csr_array([[7, 3], [0, 0]])).toarray().tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    present = adjacency != 0
    upper = sp.triu(present + present.T, k=1)
    return sp.csr_array(upper + upper.T, dtype=np.float32)


def normalize_rows(features: FeatureArray) -> FeatureArray:
    """Each row of `features` [N, D] divided by its L1 norm, in float32. Rows of zeros stay so.

    >>> normalize_rows(np.array([[1.0, -3.0], [0.0, 0.0]])).tolist()
    [[0.25, -0.75], [0.0, 0.0]]
    """
    norms = np.asarray(abs(features).sum(axis=1, dtype=np.float64)).ravel()
    scaled = sp.diags_array(1 / np.where(norms > 0, norms, 1)) @ features
    if sp.issparse(scaled):
        scaled = sp.csr_array(scaled).sorted_indices()
    return scaled.astype(np.float32)


def preprocess(dataset: Dataset, *, largest_component: bool = True) -> Dataset:
    """An undirected simple graph with L1-normalised features, nodes in their original order.

    >>> edge_and_lone_node = sp.csr_array([[0, 1, 0], [0, 0, 0], [0, 0, 0]])
    >>> preprocess(Dataset("tiny", edge_and_lone_node)).num_nodes
    2
    """
    features = None if dataset.features is None else normalize_rows(dataset.features)
    dataset = replace(dataset, adjacency=undirected(dataset.adjacency), features=features)
    if not largest_component or dataset.num_nodes == 0:
        return dataset
    _, component = connected_components(dataset.adjacency, directed=False)
    return dataset.subgraph(np.flatnonzero(component == np.bincount(component).argmax()))
