"""What a saved model of format version 1 means, in the terms of today's models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr.data import normalize_rows
from fastppr.data.dataset import FeatureArray
from fastppr.own.member import Member
from fastppr.own.scaling import dense
from fastppr.reading import Encoder


@dataclass(frozen=True, eq=False)
class FirstScaling:
    """With a `mean`: (x - mean) / scale, and a column of ones.

    Without one: (x - offset) / scale, and then rows of L1 norm 1.
    """

    scale: np.ndarray
    mean: np.ndarray | None = None
    offset: np.ndarray | None = None

    def __call__(self, features: FeatureArray) -> FeatureArray:
        if self.mean is not None:
            scaled = np.ones((features.shape[0], len(self.scale) + 1), np.float32)
            scaled[:, :-1] = (dense(features) - self.mean) / self.scale
            return scaled
        matrix = sp.csr_array(features)
        if self.offset is not None and self.offset.any():
            matrix -= sp.csr_array(np.ones((matrix.shape[0], 1))) @ sp.csr_array(self.offset[None])
        return normalize_rows(matrix @ sp.diags_array(1 / self.scale))


def model_fields(description: dict[str, Any], tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    """The fields of the `Model` that a file's description and tensors stand for."""
    fields = {name: description[name] for name in ("classes", "directed", "labels")}
    steps = {name: description[name] for name in ("K", "alpha")}
    layers = sum(name.startswith("weight.") for name in tensors)
    if not layers:
        member = Member("clamped propagation", steps, factor_without_labels=0)
        return fields | {"method": "label propagation", "members": [member]}
    weights = [tensors[f"weight.{at}"] for at in range(layers)]
    settings = {"model": "appnp", "hidden": weights[0].shape[1], "layers": layers, **steps}
    return fields | {
        "method": "appnp",
        "members": [Member("named", settings, weights)],
        "encoder": Encoder.of_numbers(len(tensors["scale"]), description["feature_columns"]),
        "scaling": FirstScaling(tensors["scale"], tensors.get("mean"), tensors.get("offset")),
    }
