"""Inputs that mean the same give the same result, and an ambiguous one is refused."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import dense, error, random_edges

import fastppr
from fastppr import Graph, reference
from fastppr.nn import APPNP

N = 12


def untidy_entries():
    """A matrix, and its entries shuffled, with some split in two and with zeros on the diagonal."""
    full = torch.randint(1, 9, (N, N)).double() * (torch.rand(N, N) < 0.3)
    full[0, 0], full[1, 1] = 4, 0
    pairs, values = full.nonzero().T, full[full != 0]
    pairs = torch.cat([pairs, pairs, torch.arange(N).expand(2, N)], 1)
    values = torch.cat([values - 1, torch.ones_like(values), torch.zeros(N)])
    order = torch.randperm(len(values))
    return full, pairs[:, order], values[order]


def scipy_forms():
    full, pairs, values = untidy_entries()
    coo, tidy = sp.coo_array((values.numpy(), pairs.numpy()), (N, N)), sp.csr_array(full.numpy())
    order = pairs[0].argsort()
    pointers = np.searchsorted(pairs[0, order], np.arange(N + 1))
    return [
        tidy,
        coo,
        sp.csr_array((values[order], pairs[1, order], pointers), (N, N)),
        coo.tocsc(),
    ]


def torch_forms():
    full, pairs, values = untidy_entries()
    coo = torch.sparse_coo_tensor(pairs, values, (N, N))
    return [full.to_sparse_csr(), coo, coo.coalesce().to_sparse_csr(), full.to_sparse_csc()]


@pytest.mark.parametrize("forms", [scipy_forms, torch_forms])
@pytest.mark.parametrize(
    "use",
    [
        lambda h, m: fastppr.appnp(h, Graph(m, self_loops="keep"), dropout=0.5),
        lambda h, m: APPNP(3, 0.1, dropout=0.5)(h, m),
        lambda h, m: APPNP(3, 0.1, dropout=0.5, flow="target_to_source")(h, m),
        lambda h, m: fastppr.sparse_linear(fastppr.SparseFeatures(m), h, 0.5),
    ],
    ids=["Graph", "layer", "reversed layer", "features"],
)
def test_equal_matrices_give_the_same_bits(forms, use):
    matrices, h, results = forms(), torch.randn(N, 3), []
    for matrix in matrices:
        torch.manual_seed(1)
        results.append(use(h, matrix))
    assert all(torch.equal(z, results[0]) for z in results[1:])


def test_a_callers_matrix_is_not_tidied():
    matrix = scipy_forms()[2]
    before = matrix.indices.copy(), matrix.data.copy()
    Graph(matrix)
    assert np.array_equal(matrix.indices, before[0]) and np.array_equal(matrix.data, before[1])


def test_a_zero_on_the_diagonal_is_no_loop():
    matrix = sp.csr_array(np.array([[1.0, 1.0], [1.0, 1.0]]))
    matrix.setdiag(0)
    assert (
        fastppr.propagate(torch.eye(2), Graph(matrix), [0, 1]).tolist()
        == [pytest.approx([0.5] * 2)] * 2
    )


@pytest.mark.parametrize(
    "view", [np.flipud, np.fliplr, np.asfortranarray, lambda h: h[:, :1][::-1]]
)
def test_arrays_of_any_strides(view):
    graph, h = Graph(random_edges(N, 40), N), view(torch.randn(N, 8).numpy())
    z = fastppr.appnp_chunked(h, graph, memory_budget=2**20)
    assert np.array_equal(z, fastppr.appnp(torch.tensor(h.copy()), graph))


@pytest.mark.parametrize("first", [torch.bfloat16, torch.float16])
def test_the_cache_tells_weights_from_their_rounded_copies(first):
    edges, counts = torch.tensor([[0, 1], [1, 0]]), torch.tensor([257, 2055])
    layer = APPNP(1, 0.0, normalize=False)
    layer(torch.eye(2), edges, counts.to(first))
    assert layer(torch.eye(2), edges, counts).tolist() == [[0, 2055], [257, 0]]


@pytest.mark.parametrize("tracking", [False, True])
def test_a_learned_csr_matrix_is_read_after_an_update(tracking):
    weight, edges = torch.nn.Parameter(torch.ones(3)), torch.tensor([[1, 2, 0], [0, 1, 2]])
    matrix = torch.sparse_csr_tensor(torch.arange(4), edges[0], weight, (3, 3))
    layer, x = APPNP(2, 0.1), torch.randn(3, 2)
    layer(x, matrix).square().sum().backward()
    torch.optim.SGD([weight], 0.1).step()
    with torch.set_grad_enabled(tracking):
        z = layer(x, matrix)
    assert error(z, reference.appnp(x.double(), dense(edges, 3, weight), 2)) < 1e-6


SELECTING = [
    lambda graph, nodes: fastppr.label_propagation(torch.arange(N) % 2, graph, nodes),
    lambda graph, nodes: fastppr.correct_and_smooth(
        torch.full((N, 2), 0.5), torch.tensor([0, 1]), nodes, graph
    ),
]


@pytest.mark.parametrize("use", SELECTING)
def test_booleans_are_a_mask_and_integers_are_ids(use):
    graph, ids = Graph(random_edges(N, 40), N), torch.tensor([4, 7])
    mask, wanted = torch.isin(torch.arange(N), ids), use(graph, ids)
    for nodes in (mask, mask.numpy(), mask.tolist(), [4, 7], np.array([7, 4], np.uint32)[::-1]):
        assert torch.equal(use(graph, nodes), wanted)
    for nodes in (mask.byte(), mask.long(), mask.int().tolist(), ids.byte()):
        with pytest.raises(ValueError, match="could be a mask or node ids"):
            use(graph, nodes)


@pytest.mark.parametrize(
    ("option", "rules"),
    [("add_self_loops", {"self_loops": "none"}), ("normalize", {"normalize": "none"})],
)
def test_a_layers_options_beside_a_graph_are_honoured_or_refused(option, rules):
    layer, edges, x = APPNP(3, 0.1, **{option: False}), random_edges(N, 40), torch.randn(N, 2)
    assert torch.equal(layer(x, Graph(edges, N, **rules)), layer(x, edges))
    with pytest.raises(ValueError, match="options need a Graph"):
        layer(x, Graph(edges, N))


def test_an_option_that_is_changed_later_is_checked():
    layer = APPNP(3, 0.1)
    layer.flow = "backwards"
    with pytest.raises(ValueError, match="flow must be"):
        layer(torch.ones(2, 1), torch.tensor([[0], [1]]))
