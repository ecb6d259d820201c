import copy
import io
import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import dense, error, random_edges

import fastppr
from fastppr import Graph


def matrix_of(graph):
    identity = torch.eye(graph.num_nodes, dtype=torch.float64, device=graph.device)
    return fastppr.propagate(identity, graph, [0, 1])


@pytest.mark.parametrize(
    "convert",
    [
        lambda e: e.int(),
        lambda e: e.to(torch.uint8),
        lambda e: e.t().contiguous().t(),
        lambda e: e.numpy(),
        lambda e: e.numpy().astype(">u4"),
        lambda e: e.flip(0).numpy()[::-1],
        lambda e: e.tolist(),
    ],
)
def test_forms_of_edge_list(convert):
    edges = random_edges(9, 30)
    assert error(matrix_of(Graph(convert(edges), 9)), dense(edges, 9)) < 1e-12


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_in_scipy_the_row_is_the_source(form):
    matrix = sp.random(9, 9, 0.4, "coo", random_state=0)
    edges, weight = torch.tensor(np.stack([matrix.row, matrix.col])), torch.tensor(matrix.data)
    assert error(matrix_of(Graph(matrix.asformat(form))), dense(edges, 9, weight)) < 1e-12


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_in_torch_the_row_is_the_target(device, layout):
    full = torch.rand(9, 9).double() * (torch.rand(9, 9) < 0.4)
    wanted = dense(full.nonzero().t().flip(0), 9, full[full != 0], self_loops="add")
    assert error(matrix_of(Graph(full.to(device).to_sparse(layout=layout))), wanted) < 1e-12


def test_networkx_nodes_keep_their_order():
    directed = nx.DiGraph([("b", "a", {"weight": 3.0}), ("a", "c")])
    edges, weight = torch.tensor([[0, 1], [1, 2]]), torch.tensor([3.0, 1.0])
    assert error(matrix_of(Graph(directed)), dense(edges, 3, weight)) < 1e-12
    both = dense(torch.cat([edges, edges.flip(0)], 1), 3, weight.repeat(2))
    assert error(matrix_of(Graph(directed.to_undirected())), both) < 1e-12
    assert Graph(nx.Graph()).num_nodes == Graph([[], []]).num_nodes == 0


def test_symmetric_edges_with_unequal_weights_get_their_own_transpose():
    edges, weight = random_edges(9, 20, symmetric=True), torch.rand(40)
    h = torch.eye(9, requires_grad=True)
    fastppr.propagate(h, Graph(edges, 9, weight), [0, 1]).backward(torch.eye(9))
    assert error(h.grad, dense(edges, 9, weight).t()) < 1e-6


def test_weights_beyond_float32s_range():
    edges, weight = random_edges(9, 30), torch.rand(30).double() * 1e60
    z = fastppr.propagate(torch.eye(9), Graph(edges, 9, weight, self_loops="none"), [0, 1])
    assert error(z, dense(edges, 9, weight, self_loops="none")) < 1e-6


def test_it_shares_nothing_with_its_caller(device):
    edges, weight = random_edges(9, 30, device).int(), torch.rand(30, device=device)
    wanted, graph = dense(edges, 9, weight), Graph(edges, 9, weight)
    for tensor in (edges, weight, graph.edges, graph.edge_weight):
        tensor.zero_()
    assert error(matrix_of(graph), wanted) < 1e-12
    with pytest.raises(AttributeError):
        graph.num_nodes = 3


def test_memory_mapped_edges_are_used_in_place(tmp_path):
    edges = random_edges(9, 30).int()
    np.save(tmp_path / "edges.npy", edges.numpy())
    mapped = np.load(tmp_path / "edges.npy", mmap_mode="r")
    graph = Graph(mapped, 9, copy=False)
    assert graph._operator.topology.edges.data_ptr() == mapped.ctypes.data
    assert error(matrix_of(graph), dense(edges, 9)) < 1e-12
    np.load(tmp_path / "edges.npy", mmap_mode="r+")[1] = 0
    # against the contract, but no reason to crash
    with pytest.raises(ValueError, match="changed while in use"):
        fastppr.appnp(torch.ones(9, 1), graph, dropout=0.5)


def test_copies(device):
    graph = Graph(random_edges(9, 30), 9, torch.rand(30), self_loops="add", normalize="target")
    file = io.BytesIO()
    torch.save(graph, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    for other in (
        pickle.loads(pickle.dumps(graph)),
        copy.deepcopy(graph),
        loaded,
        graph.to(device),
    ):
        assert error(matrix_of(other), matrix_of(graph)) < 1e-14


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="newer fastppr"):
        Graph.__new__(Graph).__setstate__({"format": 99})
