"""Datasets by name: read from FASTPPR_DATA or the user's cache, else downloaded and verified."""

import hashlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from fastppr._files import atomic_path
from fastppr.data.dataset import Dataset, preprocess
from fastppr.data.generated import demo
from fastppr.data.npz import read_npz


class RemoteFile(NamedTuple):
    url: str
    blob_sha1: str


_PPNP = (
    "https://raw.githubusercontent.com/gasteigerjo/ppnp/"
    "8514e4dc2c5f1e3047ad915f6a5701c24c9d94dd/ppnp/data"
)
REMOTE_FILES = {
    "cora_ml": RemoteFile(f"{_PPNP}/cora_ml.npz", "f70cf83ac06ed70900e94c042ff32bbc8ceca086"),
    "citeseer": RemoteFile(f"{_PPNP}/citeseer.npz", "184dd894a26157601bd1d17b99d6ec4561c9de10"),
    "pubmed": RemoteFile(f"{_PPNP}/pubmed.npz", "e7dbba82dd4aaeff5a0e59b23d58158ced3ec42c"),
    "ms_academic": RemoteFile(
        f"{_PPNP}/ms_academic.npz", "9bdd7da943d86b74297e8d32e99eb64245b52835"
    ),
    "cora": RemoteFile(
        "https://github.com/shchur/gnn-benchmark/raw/master/data/npz/cora.npz",
        "b08fd856430b2b7787aa646a33ad51132b4f6f80",
    ),
}
NAMES = ("demo", *REMOTE_FILES)


def load(name: str | os.PathLike[str], *, largest_component: bool = True) -> Dataset:
    """A dataset by name or by the path of an npz file, with the paper's preprocessing.

    >>> dataset = load("demo")
    >>> dataset.num_nodes, dataset.num_features, dataset.num_classes
    (2500, 500, 5)
    """
    raw = demo() if name == "demo" else read_npz(locate(name))
    return preprocess(raw, largest_component=largest_component)


def locate(name: str | os.PathLike[str]) -> Path:
    """The file of a dataset, downloaded to the cache if it is nowhere else.

    Only downloads are verified: a file that the user placed may be another save of the data.
    """
    name = os.fspath(name)
    if name.lower().endswith(".npz"):
        return Path(name)
    folder = os.environ.get("FASTPPR_DATA")
    placed = Path(folder).expanduser() / f"{name}.npz" if folder else None
    if placed is not None and placed.is_file():
        return placed
    import platformdirs  # Like pooch, it is not needed where the files have been placed.

    cached = platformdirs.user_cache_path("fastppr") / f"{name}.npz"
    if cached.is_file():
        return cached
    if name not in REMOTE_FILES:
        raise ValueError(
            f"unknown dataset '{name}': expected {', '.join(NAMES)}, the path of an .npz file, "
            "or the name of one in FASTPPR_DATA"
        )
    remote = REMOTE_FILES[name]
    try:
        _download(remote, cached)
    except OSError as error:
        raise OSError(
            f"could not download {name} ({error}). Fetch {remote.url} and save it as "
            f"{placed or cached}, or set FASTPPR_DATA to a folder that holds {cached.name}"
        ) from None
    return cached


def _download(remote: RemoteFile, path: Path) -> None:
    """The file appears at `path` only when it is whole. pooch cannot check git's checksum."""
    import pooch  # slow to import, and rarely needed

    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 16)
        fetch(remote.url, temporary, None)
        digest = blob_sha1(temporary.read_bytes())
        if digest != remote.blob_sha1:
            raise OSError(f"its checksum is {digest}, expected {remote.blob_sha1}")


def blob_sha1(content: bytes) -> str:
    """The checksum that `git hash-object` prints, and GitHub shows for a file."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
