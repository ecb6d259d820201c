"""The labelled nodes that are nearest to each node by personalized PageRank."""

import numpy as np

import fastppr
from fastppr.reading import OwnGraph

MOST_EXACT_WORK = 1e10  # nodes times edges, which takes seconds
EPS = 1e-5  # of the push on larger graphs
NOTE = (
    "the evidence is the graph's alone: it lists the labelled nodes with the most PageRank from "
    "each node, and does not explain the whole model, which may also use features"
)


def nearest_labelled(graph: OwnGraph, known: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each node, k other nodes [N, k] among `known` [N], and their PageRank [N, k].

    A short row ends in negative ids. Labels flow along the edges, so the walk runs against them.
    """
    exact = graph.num_nodes * graph.adjacency.nnz <= MOST_EXACT_WORK
    scores, nodes = fastppr.top_pagerank(
        fastppr.Graph(graph.adjacency),
        k=k,
        eps=None if exact else EPS,
        among=known,
        exclude_seeds=True,
        reverse=True,
        progress=False,
    )
    return nodes.numpy(), scores.numpy()
