"""Bad input raises an error that names the cause."""

import pytest
import scipy.sparse as sp
import torch

import fastppr
from fastppr import Graph, appnp, ppnp, propagate
from fastppr._core import build, memory
from fastppr.nn import APPNP

EDGES = torch.tensor([[0, 1, 2], [1, 2, 0]])
GRAPH, H = Graph(EDGES), torch.ones(3, 2)
NAN, INF = float("nan"), float("inf")
FEATURES = fastppr.SparseFeatures(sp.eye(3, 2))


def weights(*values, grad=False):
    return torch.tensor(values, requires_grad=grad)


def csr(pointers, columns):
    return torch.sparse_csr_tensor(pointers, columns, [1.0, 1.0], (3, 3), check_invariants=False)


CASES = [
    ("id 2, which is out of range for 2 nodes", lambda: Graph(EDGES, 2)),
    ("negative node id -1", lambda: Graph(EDGES - 1)),
    ("id 4294967298, which is out of range", lambda: Graph(EDGES + 2**32, 3)),
    ("at most 2,147,483,646 nodes", lambda: Graph(EDGES + 2**31)),
    ("num_nodes must be between", lambda: Graph(EDGES, 2**31)),
    ("num_nodes must be between", lambda: Graph(EDGES, -1)),
    ("at most 4,294,967,295 edges", lambda: Graph(EDGES[:, :1].expand(2, 2**32))),
    ("at most 4,294,967,295 edges", lambda: APPNP(1, 0.1)(H, EDGES[:, :1].expand(2, 2**32))),
    (r"shape \[2, edges\], got \[3, 2\]", lambda: Graph(EDGES.t())),
    ("must hold integers.*float32", lambda: Graph(EDGES.float())),
    ("a graph must be .* got a str", lambda: Graph("edges.csv")),
    ("real numbers", lambda: Graph([[1j], [2j]])),
    ("must all be pairs", lambda: Graph([["a"], ["b"]])),
    ("CPU and CUDA", lambda: Graph(EDGES.to("meta"), 3)),
    ("must be square", lambda: Graph(sp.eye(2, 3))),
    ("pointers do not match", lambda: Graph(csr([0, 2, 1, 2], [0, 1]))),
    ("id 7, which is out of range", lambda: Graph(csr([0, 1, 2, 2], [0, 7]))),
    (r"edge_weight must have shape \[3\]", lambda: Graph(EDGES, 3, weights(1.0))),
    ("finite.*position 1 is nan", lambda: Graph(EDGES, 3, weights(1, NAN, 1))),
    ("finite.*is -inf", lambda: Graph(EDGES, 3, weights(1, 1, -INF), normalize="none")),
    ("node 2 has weighted degree -4", lambda: Graph(EDGES, 3, weights(1, -5.0, 1))),
    ("these require grad", lambda: Graph(EDGES, 3, weights(1.0, 1, 1, grad=True))),
    ("beside a sparse matrix", lambda: Graph(sp.eye(3), 3, weights(1.0, 1, 1))),
    ("normalize must be one of", lambda: Graph(EDGES, normalize=True)),
    ("self_loops must be one of", lambda: Graph(EDGES, self_loops="yes")),
    ("must be a fastppr.Graph", lambda: appnp(H, EDGES)),
    ("each of the graph's 3 nodes", lambda: appnp(H[:2], GRAPH)),
    ("h must have shape", lambda: appnp(H[:, 0], GRAPH)),
    ("h must be a dense .* torch.int64", lambda: appnp(H.long(), GRAPH)),
    ("h must be a dense .*sparse_coo", lambda: appnp(H.to_sparse(), GRAPH)),
    ("h must be a dense .* ndarray", lambda: appnp(H.numpy(), GRAPH)),
    ("h is on device meta", lambda: appnp(H.to("meta"), GRAPH)),
    ("K must be between 0", lambda: appnp(H, GRAPH, -1)),
    ("K must be between 0 and 1,000,000", lambda: appnp(H, GRAPH, 10**12)),
    ("K must be an integer", lambda: appnp(H, GRAPH, 2.5)),
    ("alpha must be between 0 and 1", lambda: appnp(H, GRAPH, alpha=1.1)),
    ("alpha must be between 0 and 1", lambda: appnp(H, GRAPH, alpha=NAN)),
    ("alpha must be between 0 and 1", lambda: appnp(H, GRAPH, alpha=weights(0.1, -0.1))),
    ("alpha must be a number", lambda: appnp(H, GRAPH, alpha="0.1")),
    (r"use \[N, 1\] for each node", lambda: appnp(H, GRAPH, alpha=weights(0.1, 0.1, 0.1))),
    ("dropout must be between 0 and 1", lambda: appnp(H, GRAPH, dropout=-0.1)),
    ("seed must be an integer", lambda: appnp(H, GRAPH, dropout=0.5, seed=0.5)),
    ("finite.*is inf", lambda: appnp(H, GRAPH, edge_weight=weights(1, INF, 1, grad=True))),
    ("node 1 has weighted degree", lambda: appnp(H, GRAPH, edge_weight=weights(-2.0, 1, 1))),
    ("number of coefficients", lambda: propagate(H, GRAPH, [])),
    ("coefficients must be finite", lambda: propagate(H, GRAPH, [1, NAN])),
    ("coefficients must be finite", lambda: propagate(H, GRAPH, weights(1, NAN))),
    ("numbers or one tensor", lambda: propagate(H, GRAPH, [1, weights(1.0)])),
    ("alpha must be above 0", lambda: ppnp(H, GRAPH, 0)),
    ("too small", lambda: ppnp(H, GRAPH, 1e-15)),
    ("tol must be above 0", lambda: ppnp(H, GRAPH, tol=0)),
    ("gamma must be between", lambda: fastppr.smooth(H, GRAPH, 1, 2)),
    ("mask has node id 3", lambda: fastppr.label_propagation(H, GRAPH, [3])),
    ("classes must be between", lambda: fastppr.label_propagation(torch.tensor([0, -1, 1]), GRAPH)),
    ("must sum to 1", lambda: fastppr.correct_and_smooth(H, torch.tensor([0]), [0], GRAPH)),
    ("seeds has node id 5", lambda: fastppr.personalized_pagerank(GRAPH, [5])),
    ("k must be between 0 and", lambda: fastppr.top_pagerank(GRAPH, [0], -1)),
    ("SciPy matrix, got a list", lambda: fastppr.SparseFeatures([[1.0]])),
    ("finite", lambda: fastppr.SparseFeatures(sp.eye(2) * INF)),
    (r"weight must have shape \[2, F\]", lambda: fastppr.sparse_linear(FEATURES, H)),
    ("K must be between", lambda: APPNP(-1, 0.1)),
    ("aggr must be one of", lambda: APPNP(1, 0.1, aggr="max")),
    ("out of range for 2 nodes", lambda: APPNP(1, 0.1)(H[:2], EDGES)),
    ("has 2 nodes, but 3", lambda: APPNP(1, 0.1)(H, torch.eye(2).to_sparse())),
    ("beside a sparse matrix", lambda: APPNP(1, 0.1)(H, torch.eye(3).to_sparse(), H[:, 0])),
    ("fixes its direction", lambda: APPNP(1, 0.1, flow="target_to_source")(H, GRAPH)),
    ("must be positive", lambda: fastppr.dgl.APPNPConv(1, 0.1)(EDGES, H, weights(1.0, 0, 1))),
    (
        "need a Graph.*self_loops='none', normalize='directed'",
        lambda: fastppr.dgl.APPNPConv(1, 0.1)(GRAPH, H),
    ),
    ("FASTPPR_ISA must be one of", lambda: build.use_instruction_set("mmx")),
]


@pytest.mark.parametrize(("message", "call"), CASES, ids=[message for message, _ in CASES])
def test_error_names_the_cause(message, call):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_sparse_ids_are_refused_before_they_fill_memory(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 2**34)
    with pytest.raises(MemoryError, match="without large gaps"):
        Graph(torch.tensor([[0], [2_000_000_000]]))
