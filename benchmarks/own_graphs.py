"""python -m benchmarks.own_graphs: `--model auto` against its rivals, on real graphs.

Every method is given the same labels, and is scored on all the other nodes. The graphs are read
from the folder that FASTPPR_DATA names; docs/own-graphs.md says where they come from.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr import own
from fastppr.data import Split, read_npz
from fastppr.data.dataset import undirected
from fastppr.experiments.store import Store
from fastppr.training.metrics import auc, calibration_error

from .measure import Table
from .own_rivals import RIVALS, check_graphsage

# The candidates and the blend were designed on the first graphs, and never on the others.
OFFICIAL = ("minesweeper", "tolokers", "squirrel_filtered")  # These come with splits.
TUNED = ("cora_ml", "pubmed", "amazon_photo", "actor", *OFFICIAL, "lastfm", "polblogs", "wordnet")
UNSEEN = ("cora", "citeseer", "ms_academic")
AMOUNTS = {"many": "three quarters labelled", "few": "20 labels a class"}
FIRST_SEED = 100  # With seed 0, the order would be the one in which minesweeper laid its mines.


def read(name: str) -> tuple[sp.csr_array, Any, np.ndarray]:
    """The undirected adjacency matrix, the features or None, and every node's class."""
    folder = Path(os.environ["FASTPPR_DATA"])
    if name == "lastfm":
        graph = own.load(folder / "formats/lastfm/edges.csv", folder / "formats/lastfm/target.csv")
    else:
        graph = read_npz(folder / ("formats" if name == "polblogs" else "") / f"{name}.npz")
    features = None if graph.features is None else sp.csr_array(graph.features)
    if features is not None and features.shape[1] < 50:
        features = features.toarray()
    return undirected(graph.adjacency), features, np.unique(graph.labels, return_inverse=True)[1]


def given_labels(truth: np.ndarray, amount: str, split: int) -> np.ndarray:
    """The classes [N] of the labelled nodes, and -1 elsewhere."""
    order = np.random.default_rng(FIRST_SEED + split).permutation(len(truth))
    known = order[len(truth) // 4 :]
    if amount == "few":
        known = np.concatenate([order[truth[order] == c][:20] for c in range(truth.max() + 1)])
    labels = np.full_like(truth, -1)
    labels[known] = truth[known]
    return labels


def result(graph: tuple, method: str, amount: str, split: int) -> dict[str, float]:
    adjacency, features, truth = graph
    labels = given_labels(truth, amount, split)
    if method != "auto":
        return {
            "accuracy": np.mean((RIVALS[method](adjacency, features, labels) == truth)[labels < 0])
        }
    found = own.train(adjacency, labels, features).predictions.probabilities[labels < 0]
    return {
        "accuracy": np.mean(found.argmax(1) == truth[labels < 0]),
        "calibration_error": calibration_error(found, truth[labels < 0]),
    }


def accuracy(names: list[str], splits: int, store: Store) -> None:
    check_graphsage()
    for amount, title in AMOUNTS.items():
        table = Table(title, *RIVALS, "auto", "auto − best", "calibration error")
        complete = []
        for name in names:
            graph, means = read(name), {}
            for method in ("label propagation", "auto") if graph[1] is None else (*RIVALS, "auto"):
                results = []
                for split in range(splits):
                    key = {"graph": name, "labels": amount, "split": split, "method": method}
                    if store.get(key) is None:
                        store.put(key, result(graph, method, amount, split))
                    results.append(store.get(key))
                means[method] = 100 * np.mean([found["accuracy"] for found in results])
            error = np.mean([found["calibration_error"] for found in results])
            table.add(name + " (unseen)" * (name in UNSEEN), *_cells(means), f"{error:.3f}")
            complete += [means] * (graph[1] is not None)
        if complete:
            mean = {method: np.mean([row[method] for row in complete]) for method in complete[0]}
            table.add("mean of those with features", *_cells(mean), "")


def _cells(means: dict[str, float]) -> list[str]:
    lead = means["auto"] - max(means.get(rival, 0) for rival in RIVALS)
    return [*(f"{means[m]:.1f}" if m in means else "" for m in (*RIVALS, "auto")), f"{lead:+.1f}"]


def official(names: list[str], splits: int) -> None:
    """The splits of Platonov et al., scored by AUC if there are two classes."""
    table = Table("official splits", "auto", "with no label as input", "seconds")
    for name in (name for name in names if name in OFFICIAL):
        adjacency, features, truth = read(name)
        masks, rows = np.load(Path(os.environ["FASTPPR_DATA"], f"{name}.npz")), []
        for split in range(splits):
            parts = (np.flatnonzero(masks[f"{p}_masks"][split]) for p in ("train", "val", "test"))
            graph = replace(own.load(adjacency, truth, features), split=Split(*parts))
            start, trained = time.process_time(), own.fit(graph)
            spent, test = time.process_time() - start, graph.split.test
            alone = own.predict(trained.model, adjacency, features, new_ids=True)
            found = [each.probabilities[test] for each in (trained.predictions, alone)]
            if truth.max() == 1:
                rows.append([*(100 * auc(p, truth[test]) for p in found), spent])
            else:
                rows.append([*(100 * np.mean(p.argmax(1) == truth[test]) for p in found), spent])
        table.add(name, *(f"{mean:.1f}" for mean in np.mean(rows, 0)))


def seconds(names: list[str]) -> None:
    """The whole command in a fresh process, from starting Python to writing the predictions."""
    table = Table(
        "seconds", "nodes", *(c for title in AMOUNTS.values() for c in (title, "accuracy"))
    )
    for name in names:
        adjacency, features, truth = read(name)
        with tempfile.TemporaryDirectory() as folder:
            files = {
                role: Path(folder, f"{role}.csv") for role in ("edges", "labels", "predictions")
            }
            pairs = np.column_stack(sp.triu(adjacency).nonzero())
            np.savetxt(files["edges"], pairs, "%d", ",", header="source,target", comments="")
            if features is not None:
                files["features"] = Path(folder, "features.npz")
                sp.save_npz(files["features"], sp.csr_array(features))
            flags = [f"--{role}={path}" for role, path in files.items()]
            times = []
            for amount in AMOUNTS:
                labels = given_labels(truth, amount, 0)
                rows = np.column_stack([np.arange(len(labels)), labels])[labels >= 0]
                np.savetxt(files["labels"], rows, "%d", ",", header="node,label", comments="")
                start, command = time.perf_counter(), [sys.executable, "-m", "fastppr", "train"]
                subprocess.run([*command, *flags], check=True, capture_output=True)
                times.append(f"{time.perf_counter() - start:.1f}")
                found = np.loadtxt(files["predictions"], int, delimiter=",", skiprows=1, usecols=1)
                times.append(f"{100 * np.mean((found == truth)[labels < 0]):.2f}")
        table.add(name, len(truth), *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=TUNED + UNSEEN, default=TUNED + UNSEEN)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--keep", metavar="FOLDER", help="keep the results here, to resume later")
    parser.add_argument("--time", action="store_true", help="time the command instead")
    parser.add_argument("--official", action="store_true", help="use the published splits instead")
    args = parser.parse_args()
    if args.official:
        return official(args.graphs, args.splits)
    if args.time:
        return seconds(args.graphs)
    with tempfile.TemporaryDirectory() as folder:
        accuracy(args.graphs, args.splits, Store(args.keep or folder))


if __name__ == "__main__":
    main()
