"""PPRGo on a generated graph of ten million nodes: prepare, train and predict every node.

    python -m benchmarks.pprgo generate FOLDER [--nodes 10000000]
    python -m benchmarks.pprgo run FOLDER

The files take 4 GB, and are memory-mapped. The graph has 15 entries a node, power-law degrees,
communities of about 4,000 nodes that each belong to one class, and shuffled ids. Each node has 32
words of a vocabulary of 100,000, of which a fifth are aimed at its class.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch

import fastppr
from fastppr import models, training
from fastppr.experiments.cost import watch_peak
from fastppr.settings import settings_for

from .measure import Table

ENTRIES_PER_NODE, COMMUNITY, INSIDE = 15, 4000, 0.65
CLASSES, WORDS_PER_NODE, VOCABULARY = 16, 32, 100_000
TOPICALITY = 0.2  # the chance that a word is aimed at the node's own class
TRAIN, STOPPING, EPOCHS = 10_000, 1000, 5
ROWS_AT_ONCE = 100_000


def generate(folder: Path, nodes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    ids = rng.permutation(nodes)
    labels = np.empty(nodes, np.int64)
    labels[ids] = np.arange(nodes) // COMMUNITY % CLASSES
    np.save(folder / "labels.npy", labels)
    np.save(folder / "edges.npy", _edges(rng, ids))
    _write_features(rng, labels, folder)


def _edges(rng: np.random.Generator, ids: np.ndarray) -> np.ndarray:
    """int32 [2, E]: undirected, sorted, and without duplicates or loops."""
    nodes, keys = len(ids), []
    # Some pairs come twice, so a few more are drawn.
    for _ in range(round(1.005 * nodes * ENTRIES_PER_NODE / 2 / ROWS_AT_ONCE)):
        home, other = rng.integers(nodes // COMMUNITY, size=(2, ROWS_AT_ONCE))
        away = np.where(rng.random(ROWS_AT_ONCE) < INSIDE, home, other)
        u, v = (
            ids[c * COMMUNITY + (COMMUNITY * rng.random(ROWS_AT_ONCE) ** 2).astype(np.int64)]
            for c in (home, away)
        )
        keys += [(u << 32 | v)[u != v], (v << 32 | u)[u != v]]
    keys = np.concatenate(keys)
    keys.sort()
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    return np.stack([(keys >> 32).astype(np.int32), keys.astype(np.int32)])


def _write_features(rng: np.random.Generator, labels: np.ndarray, folder: Path) -> None:
    """The arrays of a CSR matrix. A row takes one word from each band, low ranks more often."""
    nodes, band = len(labels), VOCABULARY // WORDS_PER_NODE
    np.save(folder / "indptr.npy", np.arange(nodes + 1, dtype=np.int32) * WORDS_PER_NODE)
    indices, values = (
        np.lib.format.open_memmap(folder / name, "w+", dtype, (nodes * WORDS_PER_NODE,))
        for name, dtype in (("indices.npy", np.int32), ("values.npy", np.float32))
    )
    for start in range(0, nodes, ROWS_AT_ONCE):
        own = labels[start : start + ROWS_AT_ONCE, None].astype(np.int32)
        rank, chance, value = rng.random((3, len(own), WORDS_PER_NODE), np.float32)
        topic = np.where(chance < TOPICALITY, own, rng.integers(CLASSES, size=rank.shape))
        words = (band // CLASSES * rank**3).astype(np.int32) * CLASSES + topic
        part = slice(start * WORDS_PER_NODE, (start + len(own)) * WORDS_PER_NODE)
        indices[part] = (words + band * np.arange(WORDS_PER_NODE)).ravel()
        values[part] = (0.5 + value).ravel()


def run(folder: Path) -> None:
    def mapped(name: str) -> np.ndarray:
        # Nothing is written, but torch shares only the memory of arrays that could be.
        return np.load(folder / f"{name}.npy", mmap_mode="c")

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        table.add(name, time.perf_counter() - start, peak_mib() * 2**20 / 1e9)

    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    table, peak_mib = Table("stage", "seconds", "peak memory so far, GB"), watch_peak()
    torch.manual_seed(0)
    with stage("in all"):
        with stage("prepare"):
            labels = mapped("labels")
            arrays = mapped("values"), mapped("indices"), mapped("indptr")
            x = sp.csr_array(arrays, shape=(len(labels), VOCABULARY))
            graph = fastppr.Graph(mapped("edges"), len(labels), copy=False)
        with stage("train"):
            # The ids are shuffled, so the first nodes are a random sample.
            train, stopping = np.arange(TRAIN), np.arange(TRAIN, TRAIN + STOPPING)
            settings = settings_for("pprgo", max_epochs=EPOCHS, weight_decay=1e-4)
            model = models.build(settings, VOCABULARY, CLASSES)
            training.fit(model, (x, graph), labels, train, stopping, settings)
        with stage("predict"):
            predictions = training.predict(model, (x, graph)).argmax(1).numpy()
    test = slice(TRAIN + STOPPING, None)
    print(
        f"\n{graph.num_nodes:,} nodes, {graph.num_edges:,} entries, {x.nnz:,} feature values; "
        f"accuracy {training.accuracy(predictions[test], labels[test]):.2%} on all other nodes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    generating, running = commands.add_parser("generate"), commands.add_parser("run")
    for command in (generating, running):
        command.add_argument("folder", type=Path)
    generating.add_argument("--nodes", type=int, default=10_000_000)
    args = parser.parse_args()
    if args.command == "run":
        run(args.folder)
    elif CLASSES * COMMUNITY <= args.nodes < 2**31 // WORDS_PER_NODE:
        generate(args.folder, args.nodes)
    else:
        parser.error(f"--nodes must be from {CLASSES * COMMUNITY} to {2**31 // WORDS_PER_NODE - 1}")


if __name__ == "__main__":
    main()
