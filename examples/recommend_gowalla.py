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

SHOWN, USERS_FOR_TUNING = 20, 5000
CHOICES = {"weight_power": (0, 0.2), "alpha": (0.4, 0.8), "degree_power": (0, 0.15, 0.3, 0.45)}


def read_visits(path):
    lines = [[int(word) for word in line.split()] for line in path.read_text().splitlines()]
    pairs = [(line[0], place) for line in lines for place in line[1:]]
    return pd.DataFrame(pairs, columns=["user", "place"])


def recall(known, wanted, weight_power, **settings):
    """The mean share of the places that each user `wanted` which are recommended to them.

    A `known` visit weighs a power of its user's number of visits times its place's.
    """
    by_user, by_place = (known.groupby(end)[end].transform("size") for end in ("user", "place"))
    graph = fastppr.Graph(known.assign(weight=(by_user * by_place) ** weight_power), bipartite=True)
    _, shown = fastppr.top_pagerank(graph, wanted.index, SHOWN, eps="auto", **settings)
    rows = zip(shown, wanted, strict=True)
    return np.mean([len(places.intersection(found)) / len(places) for found, places in rows])


def places_by_user(held_out, known):
    """The held-out places of each user who has a known visit."""
    return held_out[held_out.user.isin(known.user)].groupby("user").place.agg(set)


def tune(visits):
    """The settings that best recover a tenth of the training visits from the others."""
    held_out = visits.sample(frac=0.1, random_state=0)
    known = visits.drop(held_out.index)
    wanted = places_by_user(held_out, known)
    wanted = wanted.sample(min(len(wanted), USERS_FOR_TUNING), random_state=0)
    grid = [dict(zip(CHOICES, row, strict=True)) for row in itertools.product(*CHOICES.values())]
    return max(grid, key=lambda settings: recall(known, wanted, progress=False, **settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    visits, held_out = (read_visits(folder / name) for name in ("train.txt", "test.txt"))
    settings = tune(visits)
    print("chosen on the training visits:", settings)
    start = time.perf_counter()
    found = recall(visits, places_by_user(held_out, visits), report=print, **settings)
    print(f"recall@{SHOWN} of PageRank: {found:.4f} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
