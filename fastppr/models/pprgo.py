"""PPRGo: APPNP for graphs too large to propagate over in every step of training."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph, SparseFeatures
from fastppr.models.feature_rows import (
    FeatureStore,
    bytes_per_row,
    check_store,
    read_rows,
)
from fastppr.models.mlp import Features

# Mini-batches keep their rows of features up to this many bytes. The others read them each time.
KEPT_BYTES = 1 << 31
# Predicting runs the network on this many rows at once, or on fewer if they are this large.
CHUNK_ROWS, CHUNK_BYTES = 1 << 15, 1 << 28


def _check_inputs(x: FeatureStore, graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(
            f"PPRGo's second input must be a fastppr.Graph, got a {type(graph).__name__}; "
            "pass (features, fastppr.Graph(edges))"
        )
    check_store(x, graph.num_nodes)


class PPRGo(nn.Module):
    """Bojchevski et al.'s model, which trains on each labelled node's top PageRank neighbours.

    In `training.fit`, the logits of node s are Σ π(s, v) · predictor(x[v]) over the `top_k` nodes v
    of highest personalized PageRank π(s, v), so training reads no other node. Calling the model
    predicts every node: it runs `predictor` on all rows, a chunk at a time, and then K steps of
    APPNP.

    `x` [N, D] is a dense tensor, `SparseFeatures`, a NumPy array or a SciPy CSR matrix. The last
    two may be memory-mapped.

    Args:
        predictor: Any module from rows of features [M, D] to logits [M, classes].
        K: The steps of propagation in prediction.
        alpha: The teleport probability, in training and in prediction.
        edge_dropout: Dropout on the scores π(s, v).
        top_k: The neighbours of each labelled node.
        eps: The accuracy of the scores, as in `fastppr.pagerank_matrix`.
        batch_size: The most labelled nodes in one update.

    >>> from fastppr import data, models, settings, training
    >>> dataset, brief = data.load("demo"), settings.Settings(max_epochs=10)
    >>> split, inputs = data.paper_split(dataset), (dataset.features, Graph(dataset.adjacency))
    >>> model = PPRGo(models.MLP(dataset.num_features, dataset.num_classes))
    >>> fitted = training.fit(model, inputs, dataset.labels, split.train, split.stopping, brief)
    >>> training.predict(model, inputs).shape
    torch.Size([2500, 5])
    """

    def __init__(
        self,
        predictor: nn.Module,
        K: int = 10,
        alpha: float = 0.1,
        edge_dropout: float = 0.5,
        top_k: int = 32,
        eps: float = 1e-4,
        batch_size: int = 512,
    ) -> None:
        super().__init__()
        if batch_size < 1 or top_k < 1:
            raise ValueError(f"top_k and batch_size must be positive, got {top_k}, {batch_size}")
        self.predictor = predictor
        self.K, self.alpha, self.edge_dropout = K, alpha, edge_dropout
        self.top_k, self.eps, self.batch_size = top_k, eps, batch_size

    def forward(self, x: FeatureStore, graph: Graph) -> Tensor:
        _check_inputs(x, graph)
        h, p = self._predict_each_node(x, graph.device), self.edge_dropout if self.training else 0.0
        return fastppr.appnp(h, graph, self.K, self.alpha, p)

    def mini_batches(
        self, x: FeatureStore, graph: Graph, index: Tensor
    ) -> list[tuple[Tensor, Callable[[], Tensor]]]:
        """The nodes `index`, shuffled into even batches, each with a function for its logits."""
        _check_inputs(x, graph)
        count = -(-len(index) // self.batch_size)
        if count > 1:
            index = index[torch.randperm(len(index))]
        batches, row_bytes, kept = [], bytes_per_row(x), 0.0
        for seeds in index.tensor_split(count):
            neighbours, scores = self._neighbourhoods(graph, seeds)
            kept += len(neighbours) * row_bytes
            batches.append((seeds, self._logits(x, neighbours, scores, keep=kept <= KEPT_BYTES)))
        return batches

    def _neighbourhoods(self, graph: Graph, seeds: Tensor) -> tuple[Tensor, SparseFeatures]:
        """The M nodes that are among the top k of any seed, and the scores [seeds, M]."""
        # Predictions flow along the edges, so a node's sources lie against them.
        query = graph.without_names(), seeds, self.alpha, self.eps, self.top_k
        top = fastppr.pagerank_matrix(*query, reverse=True, progress=False)
        neighbours, columns = top.col_indices().unique(return_inverse=True)
        rows = torch.repeat_interleave(top.crow_indices().diff())
        shape, values = (len(seeds), len(neighbours)), top.values()
        scores = torch.sparse_coo_tensor(
            torch.stack([rows, columns]), values, shape, check_invariants=False
        )
        return neighbours, SparseFeatures(scores.to(next(self.parameters()).device))

    def _logits(
        self, x: FeatureStore, neighbours: Tensor, scores: SparseFeatures, keep: bool
    ) -> Callable[[], Tensor]:
        def read() -> Features:
            return read_rows(x, neighbours, next(self.parameters()))

        rows = cache(read) if keep else read

        def logits() -> Tensor:
            p = self.edge_dropout if self.training else 0.0
            return fastppr.sparse_linear(scores, self.predictor(rows()), p)

        return logits

    def _predict_each_node(self, x: FeatureStore, device: torch.device) -> Tensor:
        like, count = next(self.parameters()), x.shape[0]
        step = max(1, min(CHUNK_ROWS, int(CHUNK_BYTES / max(bytes_per_row(x), 1))))
        first = self.predictor(read_rows(x, slice(0, step), like))
        h = first.new_empty((count, first.shape[1]), device=device)
        h[:step] = first
        for start in range(step, count, step):
            rows = slice(start, start + step)
            h[rows] = self.predictor(read_rows(x, rows, like))
        return h
