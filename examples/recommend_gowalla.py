"""Recommends places to Gowalla's users by PageRank, without training, and scores recall@20.

    python examples/recommend_gowalla.py FOLDER

FOLDER holds train.txt and test.txt, in which each line is a user's number followed by the numbers
of their places. The check-ins are from Cho et al. (2011), and the split from Wang et al. (2019).
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fastppr

SHOWN = 20
ALPHAS, DEGREE_POWERS, USERS_FOR_TUNING = (0.15, 0.4, 0.6, 0.8), (0, 0.2, 0.4), 5000


def read_visits(path):
    lines = [[int(word) for word in line.split()] for line in path.read_text().splitlines()]
    pairs = [(line[0], place) for line in lines for place in line[1:]]
    return pd.DataFrame(pairs, columns=["user", "place"])


def recall(graph, wanted, **settings):
    """The mean share of the places that each user `wanted` which are recommended to them."""
    _, shown = fastppr.top_pagerank(graph, wanted.index, SHOWN, eps="auto", **settings)
    rows = zip(shown, wanted, strict=True)
    return np.mean([len(places.intersection(found)) / len(places) for found, places in rows])


def problem(known, held_out):
    """The graph of the known visits, and the held-out places of each user who is in it."""
    wanted = held_out[held_out.user.isin(known.user)].groupby("user").place.agg(set)
    return fastppr.Graph(known, bipartite=True), wanted


def tune(visits):
    """The settings that best recover a tenth of the training visits from the others."""
    held_out = visits.sample(frac=0.1, random_state=0)
    graph, wanted = problem(visits.drop(held_out.index), held_out)
    wanted = wanted.sample(min(len(wanted), USERS_FOR_TUNING), random_state=0)
    grid = [{"alpha": a, "degree_power": p} for a, p in itertools.product(ALPHAS, DEGREE_POWERS)]
    return max(grid, key=lambda settings: recall(graph, wanted, progress=False, **settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    visits, held_out = (read_visits(folder / name) for name in ("train.txt", "test.txt"))
    settings = tune(visits)
    print("chosen on the training visits:", settings)
    start = time.perf_counter()
    found = recall(*problem(visits, held_out), report=print, **settings)
    print(f"recall@{SHOWN} of PageRank: {found:.4f} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
