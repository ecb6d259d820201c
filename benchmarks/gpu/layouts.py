"""A look at the order and the tiles that the kernels read (see csrc/matrix.h)."""

import numpy as np
import torch
from torch import Tensor

from fastppr.graph import Graph, operator_of

TILE = np.dtype([("begin", "i8"), ("row", "i4"), ("rows", "i4"), ("length", "i4"), ("part", "i4")])


def _arrays(graph: Graph) -> list[Tensor]:
    """Tiles, hubs, order, rank and so on."""
    return operator_of(graph).structure.layout(False).arrays


def tiles(graph: Graph) -> np.ndarray:
    return _arrays(graph)[0].cpu().numpy().view(TILE)


def row_of_each_node(graph: Graph) -> Tensor:
    return _arrays(graph)[3].view(torch.int32).long()
