"""python -m benchmarks.own_tasks: `auto` on numbers, tags and a rare class.

Each method is given the same labels, and is scored on all the other nodes. The tables are read
from the folder `tables` in FASTPPR_DATA.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.preprocessing import normalize

from fastppr import own
from fastppr.own.scores import of_tags, of_values

from .measure import Table

POSITIVES = 35


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["FASTPPR_DATA"], "tables", f"{name}.csv.gz"))


def neighbour_means(graph: own.OwnGraph) -> np.ndarray:
    """The rival's table: the degree and the features, and their means over one hop and two."""
    mean, columns = normalize(graph.adjacency, "l1"), np.log1p(graph.adjacency.sum(1))[:, None]
    if graph.features is not None:
        columns = np.column_stack([columns, graph.features])
    return np.column_stack([columns, mean @ columns, mean @ (mean @ columns)])


def numbers(name: str, rng: np.random.Generator) -> list[float]:
    """The logarithm of a count, with three quarters known."""
    if name == "twitch":
        features = read("twitch_nodes").sort_values("node")
        truth = np.log1p(features.pop("views").to_numpy())
    else:
        features, truth = None, np.log(read("chameleon_traffic").sort_values("id").target.values)
    known = rng.random(len(truth)) < 0.75
    graph = own.load(read(f"{name}_edges"), pd.Series(truth)[known], features, task="regression")
    found, table = own.fit(graph).predictions, neighbour_means(graph)
    ours = of_values(np.column_stack([found.value, found.low, found.high])[~known], truth[~known])
    rival = HistGradientBoostingRegressor(random_state=0).fit(table[known], truth[known])
    return [ours.r2, r2_score(truth[~known], rival.predict(table[~known])), ours.coverage]


def rare(column: str, rng: np.random.Generator) -> list[float]:
    """Half of the negatives are known, and a few positives."""
    features = read("twitch_nodes").sort_values("node").drop(columns="views")
    truth = features.pop(column).to_numpy()
    known = ~truth & (rng.random(len(truth)) < 0.5)
    known[rng.choice(np.flatnonzero(truth), POSITIVES, replace=False)] = True
    graph = own.load(read("twitch_edges"), pd.Series(truth.astype(int))[known], features)
    table = neighbour_means(graph)
    rival = HistGradientBoostingClassifier(random_state=0).fit(table[known], truth[known])
    both = own.fit(graph).predictions.probabilities, rival.predict_proba(table)
    return [roc_auc_score(truth[~known], found[~known, 1]) for found in both]


def tags(name: str, rng: np.random.Generator) -> list[float]:
    """Half of the nodes are labelled, and each of the others takes as many labels as it has."""
    rows = read(f"{name}_labels")
    known = rng.random(rows.node.max() + 1) < 0.5
    found = own.train(read(f"{name}_edges"), rows[known[rows.node]], task="multilabel").predictions
    truth = pd.crosstab(rows.node, rows.label)[found.classes].to_numpy(bool)
    return [of_tags(found.probabilities[~known], truth[~known], found.classes).ranked_micro_f1]


CASES = {
    "chameleon": (numbers, "R²"),
    "twitch": (numbers, "R²"),
    "partner": (rare, "AUC"),
    "blogcatalog": (tags, "micro F1"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    table = Table("case", "score", "auto", "boosted trees", "coverage")
    for name in args.cases:
        run, score = CASES[name]
        means = np.mean([run(name, np.random.default_rng(n)) for n in range(args.splits)], 0)
        table.add(name, score, *(f"{mean:.3f}" for mean in means), *[""] * (3 - len(means)))


if __name__ == "__main__":
    main()
