"""The npz layouts of the ppnp, gnn-benchmark and heterophilous-graphs collections.

Pickled entries are never loaded: they could run code.
"""

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.lib.npyio import NpzFile

from fastppr.data.dataset import Dataset, FeatureArray

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_NUMBERS, _INTEGERS = "biuf", "iu"  # NumPy's dtype kinds


def read_npz(path: str | os.PathLike[str]) -> Dataset:
    """The graph as stored, with its features, labels and names where the file has them.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/path.npz", edges=[[0, 1], [1, 2]], labels=[0, 0, 1])
    ...     dataset = read_npz(f"{folder}/path.npz")
    >>> dataset.name, dataset.num_nodes
    ('path', 3)
    """
    with open(path, "rb") as file:
        try:
            with NpzFile(file, allow_pickle=False) as archive:
                return _dataset(archive, Path(path).stem)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{path} is truncated or is not an npz file ({error})") from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from None


def _dataset(archive: NpzFile, name: str) -> Dataset:
    features = _matrix(archive, "attr", "node_features", "node_attr")
    labels = _labels(archive)
    adjacency = _matrix(archive, "adj")
    if adjacency is None:
        known = [rows.shape[0] for rows in (labels, features) if rows is not None and rows.ndim]
        adjacency = _edge_list(archive, known[0] if known else None)
    return Dataset(
        name,
        sp.csr_array(adjacency),
        features,
        labels,
        node_names=_names(archive, "node_names"),
        class_names=_names(archive, "class_names"),
        feature_names=_names(archive, "attr_names"),
    )


def _is_pickled(archive: NpzFile, key: str) -> bool:
    assert archive.zip is not None
    with archive.zip.open(f"{key}.npy") as entry:
        if np.lib.format.read_magic(entry) == (1, 0):
            return np.lib.format.read_array_header_1_0(entry)[2].hasobject
        return np.lib.format.read_array_header_2_0(entry)[2].hasobject


def _array(archive: NpzFile, key: str, kinds: str) -> np.ndarray:
    if key not in archive:
        raise ValueError(f"the array '{key}' is missing")
    if _is_pickled(archive, key):
        raise ValueError(
            f"'{key}' is a pickled object, which is never loaded because it could run code; "
            "save plain arrays instead"
        )
    array = archive[key]
    if array.dtype.kind not in kinds:
        expected = "integers" if kinds == _INTEGERS else "numbers"
        raise ValueError(f"'{key}' must hold {expected}, got {array.dtype}")
    return array


def _floats(archive: NpzFile, key: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = _array(archive, key, _NUMBERS).astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"'{key}' has a value that is not finite in float32 at {position}")
    return array


def _matrix(archive: NpzFile, stem: str, *dense_keys: str) -> FeatureArray | None:
    """The CSR matrix under either spelling of `stem`, else a dense one, in float32."""
    for prefix in (f"{stem}_matrix.", f"{stem}_"):
        if any(prefix + part in archive for part in _CSR_PARTS):
            data = _floats(archive, prefix + "data")
            indices, indptr, shape = (
                _array(archive, prefix + part, _INTEGERS) for part in _CSR_PARTS[1:]
            )
            try:
                matrix = sp.csr_array((data, indices, indptr), shape=tuple(shape))
                matrix.check_format(full_check=True)
            except ValueError as error:
                raise ValueError(f"'{prefix}*' is not a valid CSR matrix: {error}") from None
            return matrix
    for key in (f"{stem}_matrix", *dense_keys):
        if key in archive:
            return _floats(archive, key)
    return None


def _edge_list(archive: NpzFile, num_nodes: int | None) -> sp.csr_array:
    if "edges" not in archive:
        raise ValueError(
            "no graph found: expected 'adj_matrix.indptr', 'adj_indptr' or 'edges', "
            f"got {', '.join(archive.files) or 'no arrays'}"
        )
    edges = _array(archive, "edges", _INTEGERS)
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise ValueError(f"'edges' must have shape [E, 2], got {list(edges.shape)}")
    if num_nodes is None:
        num_nodes = int(edges.max()) + 1 if edges.size else 0
    outside = edges[(edges < 0) | (edges >= num_nodes)]
    if outside.size:
        raise ValueError(f"'edges' must hold ids from 0 to {num_nodes - 1}, got {outside[0]}")
    present = np.ones(len(edges), bool)  # so that a repeated edge counts once
    return sp.csr_array((present, tuple(edges.T)), (num_nodes, num_nodes)).astype(np.float32)


def _labels(archive: NpzFile) -> np.ndarray | None:
    for key in ("labels", "node_labels", "node_label"):
        if key in archive:
            return np.maximum(_array(archive, key, _INTEGERS).astype(np.int64), -1)
    return None


def _names(archive: NpzFile, key: str) -> np.ndarray | None:
    """Names are optional, so pickled ones are passed over. Cora-ML's end in a line break."""
    if key not in archive or _is_pickled(archive, key):
        return None
    return np.char.rstrip(archive[key].astype(str), "\r\n")
