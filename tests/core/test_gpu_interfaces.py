"""Each public call on "cuda" against the CPU, and whether it waits as docs/gpu.md says."""

from types import SimpleNamespace

import pytest
import scipy.sparse
import torch
from support import error, random_edges

import fastppr
from fastppr import dgl, nn, pyg

N, E = 40, 100
# These do not wait once they have been called, so they can be captured.
NEVER_WAIT = {
    "appnp": lambda g: fastppr.appnp(g.h, g.graph, 2),
    "propagate": lambda g: fastppr.propagate(g.h, g.graph, g.weight[:3]),
    "smooth": lambda g: fastppr.smooth(g.h, g.graph, 3, 0.5),
    "sparse_linear": lambda g: fastppr.sparse_linear(g.features, g.h, 0.5, seed=1),
    "a product with SparseFeatures": lambda g: g.features @ g.h,
    "a layer with a Graph": lambda g: nn.APPNP(2, 0.1)(g.h, g.graph),
    "a cached layer": lambda g: nn.APPNP(2, 0.1, cached=True)(g.h, g.edges, g.weight),
    "a cached PyG layer": lambda g: pyg.APPNP(2, 0.1, cached=True)(g.h, g.edges),
}
WAIT_ONCE = {
    "edge_weight=": lambda g: fastppr.appnp(g.h, g.graph, 2, edge_weight=g.weight),
    "an uncached layer": lambda g: nn.APPNP(2, 0.1)(g.h, g.edges),
    "an uncached layer with weights": lambda g: nn.APPNP(2, 0.1)(g.h, g.edges, g.weight),
    "DGL's layer": lambda g: dgl.APPNPConv(2, 0.1)(g.edges, g.h),
}
WAIT = {
    "a mapped layer": lambda g: torch.vmap(lambda h: nn.APPNP(2, 0.1)(h, g.edges))(g.h[None]),
    "a layer with a matrix": lambda g: nn.APPNP(2, 0.1, cached=True)(g.h, g.matrix),
    "a layer with CSC": lambda g: nn.APPNP(2, 0.1)(g.h, g.csc),
    "a layer with SciPy": lambda g: nn.APPNP(2, 0.1)(g.h, g.scipy),
    "ppnp": lambda g: fastppr.ppnp(g.h, g.graph, 0.5),
    "appnp_chunked": lambda g: fastppr.appnp_chunked(g.h.cpu(), g.graph, 2, memory_budget=10**4),
    "label_propagation": lambda g: fastppr.label_propagation(g.y, g.graph, g.y > 0, 2),
    "correct_and_smooth": lambda g: fastppr.correct_and_smooth(
        g.h.softmax(1), g.y[:9], range(9), g.graph, correct_steps=2, smooth_steps=2, scale=1.0
    ),
    "personalized_pagerank": lambda g: fastppr.personalized_pagerank(g.graph, [0, 1], 0.5),
    "top_pagerank": lambda g: fastppr.top_pagerank(g.graph, [0, 1], 3, 0.5, exclude="neighbours")[
        0
    ],
    "top_pagerank by push": lambda g: fastppr.top_pagerank(g.graph, [0, 1], 3, eps=1e-3)[0],
    "pagerank_matrix": lambda g: fastppr.pagerank_matrix(g.graph, [0, 1]).values(),
    "get_ppr": lambda g: pyg.get_ppr(g.edges, eps=1e-3)[1],
    "PyG's label propagation": lambda g: pyg.LabelPropagation(2, 0.9)(g.y, g.edges, g.y > 0),
}
CALLS = NEVER_WAIT | WAIT_ONCE | WAIT


def inputs(device):
    torch.manual_seed(0)
    edges, matrix = random_edges(N, E, symmetric=True), torch.rand(N, N).sub(0.9).relu()
    tensors = {
        "edges": edges,
        "weight": torch.rand(2 * E),
        "h": torch.randn(N, 3),
        "y": torch.randint(3, (N,)),
        "matrix": matrix.to_sparse_csr(),
        "csc": matrix.to_sparse_csc(),
        "features": fastppr.SparseFeatures(matrix),
        "graph": fastppr.Graph(edges, N),
    }
    moved = {name: x.to(device) for name, x in tensors.items()}
    return SimpleNamespace(**moved, scipy=scipy.sparse.csr_array(matrix.numpy()))


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_that_of_the_cpu(gpu, name):
    assert error(CALLS[name](inputs("cuda")), CALLS[name](inputs("cpu"))) < 1e-4


@pytest.mark.parametrize("name", NEVER_WAIT | WAIT_ONCE)
def test_the_waits_of_a_repeated_call(machine, name):
    given = inputs("cuda")
    given.h.requires_grad_()
    CALLS[name](given)
    machine.reset_counts()
    CALLS[name](given)
    assert len(machine.waits) == (name in WAIT_ONCE)
