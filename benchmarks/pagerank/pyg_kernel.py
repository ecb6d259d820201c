"""The compiled kernel inside PyG's `get_ppr`, without the Python around it."""

import numba
import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import ppr

from benchmarks.workloads import Edges

from .graphs import K

_kernel = numba.njit(parallel=True)(ppr._get_ppr)


@numba.njit
def _run(offsets, targets, alpha, eps, seeds, wanted):
    nodes, scores = _kernel(offsets, targets, alpha, eps, seeds)
    return (nodes, scores) if wanted else (nodes[:1], scores[:1])


class PygKernel:
    def __init__(self, edges: Edges) -> None:
        numba.set_num_threads(torch.get_num_threads())
        sources, self._targets = edges.index.numpy()
        self._offsets = np.searchsorted(sources, np.arange(edges.nodes + 1))

    def push(self, seeds: Tensor, alpha: float, eps: float, wanted: bool = False) -> tuple:
        """Unless its lists are `wanted`, PyG is not charged for handing them to Python."""
        return _run(self._offsets, self._targets, alpha, eps, seeds.numpy(), wanted)

    def top(self, seeds: Tensor, alpha: float, eps: float) -> Tensor:
        """[S, K] the best nodes of each seed, then -1."""
        top = np.full((len(seeds), K), -1)
        for row, nodes, scores in zip(top, *self.push(seeds, alpha, eps, True), strict=True):
            best = np.array(nodes)[np.argsort(scores)[::-1][:K]]
            row[: len(best)] = best
        return torch.from_numpy(top)
