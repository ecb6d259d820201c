"""A graph and its features, prepared once in the forms that the candidates multiply by."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

import fastppr
from fastppr import Graph, SparseFeatures, training
from fastppr.data.dataset import FeatureArray
from fastppr.models.mlp import Features
from fastppr.training.protocol import prepared_features

# Training on few labels looks at this many nodes for each label, and at no fewer than the least.
NODES_PER_LABEL, LEAST_NODES = 20, 3000


class Inputs:
    """`adjacency` [N, N] has a row for each source, and `features` [N, D] are already scaled.

    It holds no labels, so that whatever a candidate knows of them was passed to it.
    """

    def __init__(
        self, adjacency: sp.csr_array, features: FeatureArray | None, classes: int, device: str
    ) -> None:
        self.adjacency = adjacency.astype(np.float64)
        if adjacency.nnz:  # An added loop then weighs as much as a usual edge.
            self.adjacency.data /= np.median(self.adjacency.data)
        self.features, self.classes = features, classes
        self.nodes = adjacency.shape[0]
        self.width = 0 if features is None else features.shape[1]
        self.device = training.usable_device(device)
        self.log_degree = self.tensor(np.log1p(np.bincount(adjacency.indices, None, self.nodes)))

    def tensor(self, values: np.ndarray) -> Tensor:
        """A copy on the device, in float32 unless the values are integers."""
        kind = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.tensor(values, dtype=kind, device=self.device)

    @cached_property
    def x(self) -> Features:
        if self.features is None:
            return self.tensor(np.zeros((self.nodes, 0)))
        return prepared_features(self.features).to(self.device)

    @property
    def sparse(self) -> bool:
        return isinstance(self.x, SparseFeatures)

    @cached_property
    def graph(self) -> Graph:
        """With loops and symmetric normalisation, as in APPNP."""
        return Graph(self.adjacency).to(self.device)

    @cached_property
    def means(self) -> Graph:
        """One step gives each node the mean over the nodes that have an edge to it."""
        return Graph(self.adjacency, self_loops="none", normalize="target").to(self.device)

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean [D] of the features."""
        mean = [] if self.features is None else self.features.mean(axis=0)
        return np.asarray(mean, np.float32)

    def near(self, seeds: np.ndarray) -> tuple["Inputs", np.ndarray]:
        """The part of the graph that matters most to the nodes `seeds`, and its nodes' ids."""
        size = max(NODES_PER_LABEL * len(seeds), LEAST_NODES)
        if 1.5 * size > self.nodes:
            return self, np.arange(self.nodes)
        start = np.zeros((self.nodes, 1), np.float32)
        start[seeds] = 1
        walks = Graph(self.adjacency.T, normalize="source")
        visits = fastppr.appnp(torch.from_numpy(start), walks, 10, 0.3).numpy() + start
        kept = np.sort(np.argsort(-visits[:, 0], kind="stable")[:size])
        features = None if self.features is None else self.features[kept]
        part = Inputs(self.adjacency[kept][:, kept], features, self.classes, str(self.device))
        part.log_degree = self.log_degree[self.tensor(kept)]
        return part, kept
