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
from fastppr.models.small import neighbour_mean
from fastppr.own.learn.tasks import Task
from fastppr.own.scaling import dense
from fastppr.training.protocol import prepared_features

# Training on few labels looks at this many nodes for each label, and at no fewer than the least.
NODES_PER_LABEL, LEAST_NODES = 20, 3000
NARROW = 64


class Inputs:
    """`adjacency` [N, N] has a row for each source, and `features` [N, D] are already scaled.

    It holds no labels, so that whatever a candidate knows of them was passed to it.
    """

    def __init__(
        self, adjacency: sp.csr_array, features: FeatureArray | None, task: Task, device: str
    ) -> None:
        self.adjacency = adjacency.astype(np.float64)
        if adjacency.nnz:  # An added loop then weighs as much as a usual edge.
            self.adjacency.data /= np.median(self.adjacency.data)
        self.features, self.task, self.classes = features, task, task.width
        self._summaries: dict[bytes, Tensor] = {}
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

    @property
    def narrow(self) -> bool:
        """Whether the features are a table of a few columns, rather than words or none."""
        return 0 < self.width <= NARROW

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

    def mean(self, h: Tensor) -> Tensor:
        return neighbour_mean(h, self.means)

    def seeds(self, labels: np.ndarray, weights: np.ndarray) -> Tensor:
        """[N, width + 1]: each labelled node's targets and a 1, times its weight. Elsewhere 0."""
        known = np.flatnonzero(labels >= 0)
        targets = self.task.targets(self.tensor(labels[known]))
        seeds = targets.new_zeros(self.nodes, self.classes + 1)
        rows = torch.nn.functional.pad(targets, (0, 1), value=1) * self.tensor(weights[:, None])
        return seeds.index_copy_(0, self.tensor(known), rows)

    def summaries(self, columns: np.ndarray) -> Tensor:
        """Each node's degree, number of features and `columns`, and statistics of those nearby."""
        if (key := columns.tobytes()) not in self._summaries:
            own = self.log_degree[:, None]
            if self.features is not None:
                filled = np.log1p(np.ravel((self.features != 0).sum(axis=1)))
                values = np.column_stack([filled, dense(self.features[:, columns])])
                own = torch.cat([own, self.tensor(values)], 1)
            near, degree = self.mean(own), self.log_degree.expm1()[:, None]
            variance, smoothed = self.mean(own**2) - near**2, fastppr.appnp(own, self.graph)
            parts = [own, near, self.mean(near), variance, smoothed, (near * degree).asinh()]
            self._summaries[key] = torch.cat(parts, 1)
        return self._summaries[key]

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
        part = Inputs(self.adjacency[kept][:, kept], features, self.task, str(self.device))
        part.log_degree = self.log_degree[self.tensor(kept)]
        return part, kept
