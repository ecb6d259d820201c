"""Recommends places to Gowalla's users by PageRank, without training, and scores recall@20.

    python examples/recommend_gowalla.py FOLDER

FOLDER holds train.txt and test.txt, in which each line is a user's number followed by the numbers
of their places. The check-ins are from Cho et al. (2011), and the split from Wang et al. (2019).
"""

import argparse
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import fastppr

SHOWN = 20
LIGHTGCN_RECALL = 0.1824  # published for this split by He et al. (2020); not measured here


def read_visits(path):
    """A matrix with a row for each user and a column for each place."""
    lines = [[int(word) for word in line.split()] for line in path.read_text().splitlines()]
    users, places = np.array([(line[0], place) for line in lines for place in line[1:]]).T
    return sp.csr_array((np.ones(len(users)), (users, places)))


def recommend(visits, eps):
    """Each user's best new places [users, SHOWN], and -1 where too few can be reached."""
    users, places = visits.shape
    graph = fastppr.Graph.from_interactions(visits)  # place p is node users + p
    only_places = range(users, users + places)
    _, nodes = fastppr.top_pagerank(
        graph, range(users), SHOWN, eps=eps, among=only_places, exclude="neighbours"
    )
    return (nodes - users).clamp(min=-1)


def recall(shown, held_out):
    """The mean share of a user's held-out places that were shown to them."""
    rows = zip(shown.tolist(), held_out.tolil().rows, strict=False)
    return np.mean(
        [len(set(found) & set(wanted)) / len(wanted) for found, wanted in rows if wanted]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--eps", type=float, default=1e-5)
    args = parser.parse_args()
    visits, held_out = (read_visits(args.folder / name) for name in ("train.txt", "test.txt"))
    start = time.perf_counter()
    shown = recommend(visits, args.eps)
    print(f"{visits.shape[0]:,} users took {time.perf_counter() - start:.1f} s")
    print(f"recall@{SHOWN} of PageRank: {recall(shown, held_out):.4f}")
    print(f"recall@{SHOWN} of LightGCN on Gowalla, as published: {LIGHTGCN_RECALL}")


if __name__ == "__main__":
    main()
