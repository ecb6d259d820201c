"""A generated stand-in for a citation graph, so that training can be tried offline."""

import numpy as np
import scipy.sparse as sp

from fastppr.data.dataset import Dataset

NODES, CLASSES, WORDS = 2500, 5, 500
LINKS_PER_NODE, WORDS_PER_NODE = 3, 20
HOMOPHILY = 0.75  # the chance that a link is aimed at the node's own class
TOPICALITY = 0.2  # the chance that a word is drawn from the class's own vocabulary


def demo() -> Dataset:
    """Planted classes with bag-of-words features too noisy to classify well without the graph."""
    random = np.random.RandomState(0)  # the legacy stream is the same in every NumPy release
    labels = np.arange(NODES) % CLASSES

    def draw(per_node: int, columns: int, bias: float) -> sp.csr_array:
        rows = np.repeat(np.arange(NODES), per_node)
        anywhere = random.randint(columns, size=len(rows))
        own = anywhere - anywhere % CLASSES + labels[rows]
        chosen = np.where(random.random_sample(len(rows)) < bias, own, anywhere)
        ones = np.ones(len(rows), np.float32)
        return sp.csr_array((ones, (rows, chosen)), shape=(NODES, columns))

    adjacency = draw(LINKS_PER_NODE, NODES, HOMOPHILY)
    return Dataset("demo", adjacency, draw(WORDS_PER_NODE, WORDS, TOPICALITY), labels)
