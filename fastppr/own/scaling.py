"""Bringing features of any unit to the size that the candidates suit."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastppr.data.dataset import FeatureArray

# Features this wide and this empty are counts, like words in a text. Centring would fill them in.
COUNTS_WIDTH, COUNTS_DENSITY = 50, 0.4
# A measurement further than about this many standard deviations from the mean is drawn in.
FAR = 3.0
# However many measurements there are, together they weigh no more than this many.
MOST_MEASUREMENTS = 16


@dataclass(frozen=True, eq=False)
class Scaling:
    """The columns that are `measured` [D] become (x - offset) / scale, with outliers drawn in.

    The other columns are counts. They become x / scale, and then each row of them gets length 1.
    If there are measurements, a column of ones is added, for the networks that have no biases.
    """

    measured: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, features: FeatureArray, measured: np.ndarray | None = None) -> "Scaling":
        """Without `measured`, the values decide which columns are measurements."""
        rows, width = features.shape
        filled = np.ravel((features != 0).sum(axis=0))
        largest = np.ravel(dense(abs(features).max(axis=0))).astype(np.float64)
        scale = np.ones(width)
        if measured is None:
            measured = np.ones(width, bool)
            if width >= COUNTS_WIDTH and filled.sum() <= COUNTS_DENSITY * rows * width:
                flags = np.ravel((features == 1).sum(axis=0)) == filled
                measured = (2 * filled > rows) & ~flags
                scale = _count_units(largest, ~measured)
        values, offset = dense(features[:, measured]), np.zeros(width)
        offset[measured] = values.mean(axis=0, dtype=np.float64)
        scale[measured] = values.std(axis=0, dtype=np.float64)
        return cls(measured, offset, np.where(scale > 0, scale, 1))

    @property
    def width(self) -> int:
        """The number of columns before scaling."""
        return len(self.scale)

    def __call__(self, features: FeatureArray) -> FeatureArray:
        measured, blocks = self.measured, []
        if measured.any():
            values = dense(features[:, measured]) - self.offset[measured]
            values /= FAR * self.scale[measured]
            np.arcsinh(values, out=values)
            values *= FAR * min(1, MOST_MEASUREMENTS / measured.sum()) ** 0.5
            blocks.append(np.concatenate([values, np.ones((len(values), 1))], 1, dtype=np.float32))
            if measured.all():
                return blocks[0]
        counts = sp.csr_array(features[:, ~measured]) @ sp.diags_array(1 / self.scale[~measured])
        lengths = np.sqrt(counts.power(2).sum(axis=1))
        blocks.append(sp.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ counts)
        return sp.hstack([sp.csr_array(b) for b in blocks], "csr", np.float32).sorted_indices()

    def __str__(self) -> str:
        measurements = int(self.measured.sum())
        sizes = {"standardised": measurements, "scaled as counts": self.width - measurements}
        return "of the features, " + " and ".join(
            f"{n:,} are {how}" for how, n in sizes.items() if n
        )


def _count_units(largest: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Counts share a unit, but a column far larger than the usual one is in a unit of its own."""
    sizes = largest[counts & (largest > 0)]
    usual = np.median(sizes) if len(sizes) else 1.0
    return np.maximum(largest / FAR, usual)


def dense(features: FeatureArray) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()
