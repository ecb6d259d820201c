"""Small clean files, and a graph as plain Python values."""

import sys

import pytest
import scipy.sparse as sp

needs_workbooks = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="calamine needs Python 3.11"
)

EDGES = "source,target\nann,bob\nbob,007\n007,7\n7,NA\nNA,ann\nzoë,yan\n"
LABELS = "node,label\nann,red\nbob,red\n007,blue\nNA,blue\nlone,red\n"
FEATURES = (
    "node,age,size\nann,1,0.5\nbob,2,1.5\n007,3,2.5\n7,4,3.5\nNA,5,4.5\nzoë,6,5.5\nyan,7,6.5\n"
    "lone,8,7.5\n"
)
CLEAN = {"edges": EDGES, "labels": LABELS, "features": FEATURES}
WORDS = [first + second for first in ("ka", "lo", "mi", "nu", "pe") for second in "bdfgst"]


def ring(ids):
    return "".join(f"{a},{b}\n" for a, b in zip(ids, [*ids[1:], ids[0]], strict=True))


def edges_of(graph):
    entries, names = graph.adjacency.tocoo(), graph.node_names
    triples = zip(names[entries.row], names[entries.col], entries.data, strict=True)
    return {(source, target): weight for source, target, weight in triples}


def labels_of(graph):
    pairs = zip(graph.node_names, graph.labels, strict=True)
    return {node: graph.class_names[label] for node, label in pairs if label >= 0}


def content(graph):
    features = sp.csr_array(graph.features).toarray().tolist()
    return list(graph.node_names), edges_of(graph), labels_of(graph), features
