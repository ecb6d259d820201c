"""A few rows of a feature matrix that may be memory-mapped, read without touching the others."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fastppr import SparseFeatures
from fastppr.models.mlp import Features

FeatureStore: TypeAlias = Features | np.ndarray | sp.csr_array | sp.csr_matrix

# About what `SparseFeatures` take for each entry once they have been trained on.
BYTES_PER_SPARSE_ENTRY = 40


def check_store(x: FeatureStore, num_nodes: int) -> None:
    """Refuse features whose rows cannot be read one by one, or are not one for each node."""
    if isinstance(x, Tensor):
        if x.layout is not torch.strided:
            raise TypeError(f"a tensor x must be dense, got {x.layout}; use SparseFeatures(x)")
    elif not isinstance(x, np.ndarray | sp.csr_array | sp.csr_matrix):
        raise TypeError(
            f"x must be a tensor, a NumPy array or a SciPy CSR matrix, got {type(x).__name__}"
        )
    elif x.dtype.kind not in "biuf":
        raise TypeError(f"x must hold real numbers, got {x.dtype}")
    if len(x.shape) != 2 or x.shape[0] != num_nodes:
        raise ValueError(
            f"x must have shape [{num_nodes}, D], a row for each node, got {list(x.shape)}"
        )


def bytes_per_row(x: FeatureStore) -> float:
    """The mean memory of a row that `read_rows` returns."""
    if isinstance(x, SparseFeatures | sp.csr_array | sp.csr_matrix):
        return BYTES_PER_SPARSE_ENTRY * x.nnz / max(x.shape[0], 1)
    return 4.0 * x.shape[1]


def read_rows(x: FeatureStore, rows: Tensor | slice, like: Tensor) -> Features:
    """The rows [M, D] on the device of `like`. Those of NumPy and SciPy also take its type."""
    if isinstance(x, Tensor):
        if isinstance(rows, slice):
            return (x if rows.indices(len(x)) == (0, len(x), 1) else x[rows]).to(like.device)
        return x.index_select(0, rows.to(x.device)).to(like.device)
    part = x[rows if isinstance(rows, slice) else rows.cpu().numpy()]
    working = np.float64 if like.dtype is torch.float64 else np.float32
    if sp.issparse(part):
        return SparseFeatures(part.astype(working, copy=False)).to(like)
    part = np.array(part, working, order="C")
    if not np.isfinite(part).all():
        raise ValueError(f"features must be finite, but x holds {part[~np.isfinite(part)][0]}")
    return torch.from_numpy(part).to(like)
