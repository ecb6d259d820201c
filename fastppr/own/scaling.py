"""Bringing features of any unit to the size that the default hyperparameters suit."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastppr.data import normalize_rows
from fastppr.data.dataset import Features

# Features this wide and this empty are counts, like words in a text. Centring would fill them in.
COUNTS_WIDTH, COUNTS_DENSITY = 50, 0.25


@dataclass(frozen=True, eq=False)
class Scaling:
    """With a `mean`: (x - mean) / scale, and a column of ones, since the network has no biases.

    Without one: x / scale, and then rows of L1 norm 1, as in the paper.
    """

    scale: np.ndarray
    mean: np.ndarray | None = None

    @classmethod
    def of(cls, features: Features) -> "Scaling":
        rows, width = features.shape
        if width >= COUNTS_WIDTH and (features != 0).sum() <= COUNTS_DENSITY * rows * width:
            largest = abs(sp.csr_array(features)).max(axis=0).toarray().ravel()
            return cls(np.where(largest > 0, largest, 1).astype(np.float64))
        values = _dense(features)
        deviation = values.std(axis=0, dtype=np.float64)
        return cls(np.where(deviation > 0, deviation, 1), values.mean(axis=0, dtype=np.float64))

    def __call__(self, features: Features) -> Features:
        if self.mean is None:
            return normalize_rows(sp.csr_array(features) @ sp.diags_array(1 / self.scale))
        scaled = np.ones((features.shape[0], len(self.scale) + 1), np.float32)
        scaled[:, :-1] = (_dense(features) - self.mean) / self.scale
        return scaled


def _dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()
