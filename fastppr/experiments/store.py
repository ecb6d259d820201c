"""Finished runs on disk, one JSON file each, named by a digest of all that decides the result.

So a run is found again only under the very same settings, an interruption loses no finished run,
and several processes can fill one folder.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr._files import write_text
from fastppr.data import Dataset
from fastppr.settings import AUTO, PROPAGATION

FORMAT_VERSION = 1

Record = dict[str, Any]


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)

    def get(self, key: Record) -> Record | None:
        """The result saved under `key`, if there is one."""
        path = self._path(key)
        try:
            saved = json.loads(path.read_bytes())
            intact = saved["format_version"] == FORMAT_VERSION and saved["key"] == key
            result = saved["result"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            intact = False
        if not intact:
            raise ValueError(f"{path} is damaged: delete it, and that one run will be repeated")
        return result

    def put(self, key: Record, result: Record) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        saved = {"format_version": FORMAT_VERSION, "key": key, "result": result}
        write_text(self._path(key), json.dumps(saved) + "\n")

    def _path(self, key: Record) -> Path:
        name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return self.folder / f"{name[:24]}.json"


def digest(dataset: Dataset, *more: np.ndarray) -> str:
    """Tells a changed dataset, or `more` vectors, from those that earlier runs used."""
    found = hashlib.sha256(np.asarray(dataset.labels, np.int64).tobytes())
    for matrix in (dataset.adjacency, dataset.features, *(vector[None] for vector in more)):
        if matrix is not None:
            csr = sp.csr_array(matrix).sorted_indices()
            for array in (csr.shape, csr.indptr, csr.indices, csr.data):
                found.update(np.asarray(array, np.float64).tobytes())
    return found.hexdigest()[:24]


def revision(model: str, decay: str | None) -> Record:
    """What a key gains where release 0.2.0 trained differently, so that such runs are repeated.

    Raise a model's revision whenever the same settings come to mean another experiment.
    """
    decayed_another_matrix = model in ("gat", "ngcn") and decay == "first"
    return {"revision": 1} if model in (AUTO, PROPAGATION) or decayed_another_matrix else {}
