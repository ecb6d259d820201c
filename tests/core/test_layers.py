"""The drop-in layers against PyG itself, and against DGL's documented operator."""

import copy
import pickle
import sys
import types

import pytest
import scipy.sparse as sp
import torch
import torch_geometric.nn as pyg
from support import assert_matches, dense, error, random_edges, with_gradients
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer

import fastppr
from fastppr import reference

N, E = 12, 50


@pytest.fixture(params=[fastppr.nn.APPNP, fastppr.pyg.APPNP], ids=["nn", "pyg"])
def APPNP(request):
    return request.param


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_self_loops": False},
        {"normalize": False},
        {"flow": "target_to_source"},
        {"cached": True},
    ],
    ids=str,
)
def test_options(APPNP, device, options, weighted):
    edges = random_edges(N, E)
    edges[:, :3] = 4  # several loops on one node
    weight = torch.rand(E) if weighted else None
    theirs, ours = pyg.APPNP(4, 0.2, **options), APPNP(4, 0.2, **options)
    x = torch.randn(N, 3, device=device)
    on_device = edges.to(device), None if weight is None else weight.to(device)
    assert_matches(lambda x: ours(x, *on_device), lambda x: theirs(x, edges, weight), x)


def test_gradients_to_weights_and_alpha(APPNP, device):
    edges = random_edges(N, E)
    edges = edges[:, edges[0] != edges[1]]
    edges[:, 0] = 3
    inputs = torch.randn(N, 3), torch.rand(edges.shape[1]), torch.rand(N, 1)
    assert_matches(
        lambda x, w, a: APPNP(4, a)(x, edges.to(device), w),
        lambda x, w, a: pyg.APPNP(4, a)(x, edges, w),
        *(x.to(device) for x in inputs),
    )


def test_a_loop_keeps_a_weight_of_zero(APPNP):
    edges, weight, x = torch.tensor([[0, 0], [0, 1]]), torch.tensor([0.0, 2.0]), torch.randn(2, 3)
    assert error(APPNP(2, 0.1)(x, edges, weight), pyg.APPNP(2, 0.1)(x, edges, weight)) < 1e-6


@pytest.mark.parametrize("shape", [(2, N, 3), (2, 3, N, 1), (N, 0), (0, N, 3), (0, 3)])
def test_shapes(APPNP, shape):
    edges, x = random_edges(N, E if shape[-2] else 0), torch.randn(shape)
    assert_matches(lambda x: APPNP(3, 0.1)(x, edges), lambda x: pyg.APPNP(3, 0.1)(x, edges), x)


def test_node_dim(APPNP):
    edges, x = random_edges(N, E), torch.randn(N, 2, 3)
    for alpha in (torch.full((1, 1, 1), 0.1), torch.rand(N, 1, 1), torch.rand(1, 1, 3)):
        wanted = pyg.APPNP(3, alpha.transpose(0, 1))(x.transpose(0, 1), edges).transpose(0, 1)
        assert error(APPNP(3, alpha, node_dim=0)(x, edges), wanted) < 1e-6


def test_forms_of_edge_index_and_weights(APPNP):
    edges = random_edges(N, E).unique(dim=1).contiguous()  # a matrix would add up repeated loops
    x, weight = torch.randn(N, 3), torch.rand(edges.shape[1])
    wanted = pyg.APPNP(3, 0.1)(x, edges, weight)
    matrix = sp.coo_array((weight.double().numpy(), edges.numpy()), (N, N))
    for graph in (
        (edges.int(), weight[:, None]),
        (EdgeIndex(edges, sparse_size=(N, N)), weight),
        (edges.numpy(), weight),
        (fastppr.Graph(edges, N, weight),),
        (fastppr.Graph(edges, N), weight),
        (matrix,),
    ):
        z = APPNP(3, 0.1)(x, *graph)
        assert z.dtype == torch.float32 and error(z, wanted) < 1e-6


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float64), (torch.float16, torch.float32)])
def test_weights_promote(APPNP, dtypes, learned):
    x, weight = (
        torch.randn(N, 3).to(dtypes[0]),
        torch.rand(E, dtype=dtypes[1], requires_grad=learned),
    )
    assert APPNP(2, 0.1)(x, random_edges(N, E), weight).dtype == dtypes[1]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_torch_sparse_matrices(APPNP, layout):
    matrix = (torch.rand(N, N) * (torch.rand(N, N) < 0.4)).to_sparse(layout=layout)
    x = torch.randn(2, N, 3)
    wanted = torch.stack([pyg.APPNP(3, 0.1)(part, matrix) for part in x])
    assert error(APPNP(3, 0.1)(x, matrix), wanted) < 1e-6
    for half in (torch.float16, torch.bfloat16):
        assert error(APPNP(3, 0.1)(x.to(half), matrix.to(half)), wanted) < 0.02


def test_an_uncoalesced_matrix_is_left_alone(APPNP):
    edges, weight, x = random_edges(N, E), torch.rand(E), torch.randn(N, 3)
    matrix = torch.sparse_coo_tensor(edges.flip(0), weight, (N, N))
    wanted = reference.appnp(x.double(), dense(edges, N, weight, self_loops="add"), 3)
    assert error(APPNP(3, 0.1)(x, matrix), wanted) < 1e-6
    assert not matrix.is_coalesced() and torch.equal(matrix._values(), weight)


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_learned_matrix_values_need_no_dense_matrix(APPNP, layout):
    n = 300_000  # dense, it would take 360 GB
    rows, columns = torch.arange(n), torch.arange(n).roll(1)

    def matrix(w):
        if layout == "coo":
            return torch.sparse_coo_tensor(torch.stack([rows, columns]), w, (n, n))
        return torch.sparse_csr_tensor(torch.arange(n + 1), columns, w, (n, n))

    inputs, layer = (torch.randn(n, 1), torch.rand(n) + 1), APPNP(2, 0.1)
    edges = torch.stack([columns, rows])
    assert_matches(lambda x, w: layer(x, matrix(w)), lambda x, w: layer(x, edges, w), *inputs)


def test_sparse_tensor_has_its_diagonal_set_to_one(APPNP, monkeypatch):
    full = torch.rand(N, N) * (torch.rand(N, N) < 0.5)
    try:
        import torch_sparse

        matrix = torch_sparse.SparseTensor.from_dense(full)
    except ImportError:  # it takes minutes to compile; these two methods are all that is used
        csr = full.to_sparse_csr()
        methods = {
            "csr": lambda _: (csr.crow_indices(), csr.col_indices(), csr.values()),
            "sparse_sizes": lambda _: (N, N),
        }
        matrix = type("SparseTensor", (), methods)()
        monkeypatch.setitem(
            sys.modules, "torch_sparse", types.SimpleNamespace(SparseTensor=type(matrix))
        )
    x, full = torch.randn(N, 3), full.clone().fill_diagonal_(1)
    wanted = pyg.APPNP(3, 0.1)(x, full.nonzero().t().flip(0), full[full != 0])
    assert error(APPNP(3, 0.1)(x, matrix), wanted) < 1e-6


def test_module_conventions(APPNP):
    layer, edges, x = APPNP(2, 0.1, dropout=0.5).eval(), random_edges(N, E), torch.randn(N, 3)
    assert repr(layer) == "APPNP(K=2, alpha=0.1)" and not layer.state_dict()
    layer(x, edges)
    layer.K, layer.alpha, layer.add_self_loops = 5, 0.3, False
    layer.reset_parameters()
    wanted = pyg.APPNP(5, 0.3, add_self_loops=False)(x, edges)
    sequence = pyg.Sequential("x, edge_index", [(layer, "x, edge_index -> x")])
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), sequence):
        assert error(twin(x, edges), wanted) < 1e-6
    assert error(layer.train()(x, edges), wanted) > 0.1
    assert list(APPNP(2, torch.nn.Parameter(torch.tensor(0.1))).state_dict()) == ["alpha"]


class Net(torch.nn.Module):
    def __init__(self, APPNP):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.propagation = torch.nn.Linear(3, 2), APPNP(3, 0.1)

    def forward(self, x, edge_index):
        return self.propagation(self.linear(x), edge_index)


def test_gnn_explainer_finds_pygs_masks():
    edges, x = random_edges(N, E), torch.randn(N, 3)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}

    def explain(APPNP):
        explainer = Explainer(Net(APPNP), GNNExplainer(10), "model", config, "attributes", "object")
        return explainer(x, edges, index=1).edge_mask

    wanted = explain(pyg.APPNP)
    assert wanted.std() > 0 and error(explain(fastppr.pyg.APPNP), wanted) < 1e-4


def test_to_hetero():
    relations = [("paper", name, "paper") for name in ("cites", "extends")]
    inputs = {"paper": torch.randn(N, 3)}, {relation: random_edges(N, E) for relation in relations}
    ours, theirs = (
        pyg.to_hetero(Net(APPNP), (["paper"], relations))(*inputs)["paper"]
        for APPNP in (fastppr.pyg.APPNP, pyg.APPNP)
    )
    assert error(ours, theirs) < 1e-6


def test_hooks_and_other_aggregations_see_the_messages():
    edges, x = random_edges(N, E), torch.randn(N, 3)
    ours, theirs = (APPNP(3, 0.1, aggr="max") for APPNP in (fastppr.pyg.APPNP, pyg.APPNP))
    assert error(ours(x, edges), theirs(x, edges)) < 1e-6
    hooked = fastppr.pyg.APPNP(3, 0.1)
    hooked.register_message_forward_hook(lambda module, inputs, messages: 0 * messages)
    assert error(hooked(x, edges), 0.1 * x) < 1e-6

    class Silent(fastppr.pyg.APPNP):
        def propagate(self, edge_index, x, edge_weight):
            return 0 * x

    class Plain(fastppr.pyg.APPNP):
        pass

    assert error(Silent(3, 0.1)(x, edges), 0.1 * x) < 1e-6
    assert not Plain(3, 0.1)._needs_messages()


def test_dgls_documented_case(device, monkeypatch):
    edges = torch.tensor([[0, 1, 2, 3, 2, 5], [1, 2, 3, 4, 0, 3]], device=device)
    stand_in = type("DGLGraph", (), {"edges": lambda _: tuple(edges), "num_nodes": lambda _: 6})
    monkeypatch.setitem(sys.modules, "dgl", types.SimpleNamespace(DGLGraph=stand_in))
    prepared = fastppr.Graph(edges, self_loops="none", normalize="directed")
    for graph in (stand_in(), edges, prepared):
        z = fastppr.dgl.APPNPConv(k=3, alpha=0.5)(graph, torch.ones(6, device=device))
        printed = [0.8536, 0.9268, 0.9634, 0.9268, 0.9634, 0.5]  # in DGL 2.1's docstring
        assert z.tolist() == pytest.approx(printed, abs=1e-4)


def test_dgl_weights_and_shapes(device):
    edges, layer = random_edges(N, E, device), fastppr.dgl.APPNPConv(3, 0.2, edge_drop=0.5).eval()

    def oracle(x, w):
        matrix = dense(edges, N, w, self_loops="none", normalize="directed")
        return reference.appnp(x.flatten(1), matrix, 3, 0.2).view(x.shape)

    inputs = torch.randn(N, 2, 3, device=device), torch.rand(E, device=device) + 0.1
    assert_matches(lambda x, w: layer(edges, x, w), oracle, *inputs)
    wanted = with_gradients(oracle, *(x.double().cpu() for x in inputs))[0]
    assert error(layer.train()(edges, *inputs), wanted) > 0.1
