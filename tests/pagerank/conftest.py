import numpy as np
import pytest
import torch


@pytest.fixture
def with_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def skewed():
    """Makes (edges, weight) with hubs, loops, repeated edges, sinks and isolated nodes."""

    def make(nodes=300, pairs=900, directed=False, weighted=False, seed=0):
        rng = np.random.default_rng(seed)
        edges = ((nodes - 3) * rng.random((2, pairs)) ** 3).astype(np.int64)
        weight = rng.lognormal(0, 1.5, pairs) * (rng.random(pairs) > 0.05)
        if not directed:
            edges, weight = np.hstack([edges, edges[::-1]]), np.tile(weight, 2)
        return torch.from_numpy(edges), torch.from_numpy(weight) if weighted else None

    return make


@pytest.fixture
def dense_pagerank():
    """PageRank [N, N] by a dense inverse, with a row for each seed."""

    def solve(edges, weight, nodes, alpha, sinks_return=True):
        weight = torch.ones(edges.shape[1]) if weight is None else weight
        matrix = torch.zeros(nodes, nodes).double().index_put_(tuple(edges), weight.double(), True)
        steps = (matrix / matrix.sum(1, keepdim=True)).nan_to_num()
        scores = alpha * torch.linalg.inv(torch.eye(nodes) - (1 - alpha) * steps)
        return scores / scores.sum(1, keepdim=True) if sinks_return else scores

    return solve
