"""Each model against PyG's layers with copied weights, or against its formula on dense matrices."""

import pickle
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import fastppr
from fastppr import models, training
from fastppr.settings import MODELS, settings_for
from fastppr.training.optimizer import decayed_matrices

NODES, FEATURES, CLASSES = 30, 12, 4
INDEX = torch.tensor([7, 2, 29, 7, 11])  # unsorted, with a repeat and an isolated node


@pytest.fixture
def edges(seeded):
    """Directed, with a self-loop and a repeated edge; the last node is isolated."""
    pairs = torch.randint(NODES - 1, (2, 90))
    pairs = pairs[:, pairs[0] != pairs[1]]
    return torch.cat([pairs, torch.tensor([[2, 5, 5], [2, 7, 7]])], dim=1)


@pytest.fixture
def graph(edges):
    return fastppr.Graph(edges, NODES)


@pytest.fixture
def x(seeded):
    return torch.randn(NODES, FEATURES, dtype=torch.float64) * (torch.rand(NODES, FEATURES) < 0.4)


@pytest.fixture
def a_hat(edges):
    adjacency = torch.zeros(NODES, NODES, dtype=torch.float64)
    adjacency.index_put_((edges[1], edges[0]), adjacency.new_ones(()), accumulate=True)
    scale = adjacency.fill_diagonal_(1).sum(1).rsqrt()
    return scale[:, None] * adjacency * scale


def build(name, **overrides):
    return models.build(settings_for(name, **overrides), FEATURES, CLASSES).double().eval()


def assert_same_function(ours, theirs, parameters):
    """Equal values, and equal gradients to the weights that both were computed from."""
    assert_close(ours, theirs, rtol=1e-6, atol=1e-6)
    direction, parameters = torch.randn_like(ours), list(parameters)
    gradients = [torch.autograd.grad(y, parameters, direction) for y in (ours, theirs)]
    assert_close(*gradients, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_gcn_equals_pyg(x, edges, graph, layers):
    pyg = pytest.importorskip("torch_geometric.nn")
    model, h = build("gcn", layers=layers), x
    for depth, layer in enumerate(model.layers):
        conv = pyg.GCNConv(*layer.weight.shape, bias=False)
        arguments = (h.relu() if depth else h, edges)
        h = torch.func.functional_call(conv, {"lin.weight": layer.weight.T}, arguments)
    assert_same_function(model(x, graph), h, model.parameters())


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("scale", [1, 1000], ids=["plain", "scores that overflow exp"])
def test_gat_equals_pyg(x, edges, graph, layers, scale):
    pyg = pytest.importorskip("torch_geometric.nn")
    model, h = build("gat", layers=layers), x * scale
    for depth, layer in enumerate(model.layers):
        torch.nn.init.normal_(layer.bias)
        weights = {
            "lin.weight": layer.linear.weight.T,
            "att_src": layer.source[None],
            "att_dst": layer.target[None],
            "bias": layer.bias,
        }
        conv = pyg.GATConv(h.shape[1], layer.source.shape[1], heads=layer.heads)
        h = torch.func.functional_call(conv, weights, (F.elu(h) if depth else h, edges))
    assert_same_function(model(x * scale, graph), h, model.parameters())


def test_gat_counts_a_weight_as_so_many_edges(x, edges):
    model, counts = build("gat"), torch.arange(edges.shape[1]) % 4
    repeated = fastppr.Graph(edges.repeat_interleave(counts, dim=1), NODES)
    weighted = fastppr.Graph(edges, NODES, counts.double())
    assert_same_function(model(x, weighted), model(x, repeated), model.parameters())
    with pytest.raises(ValueError, match="not negative"):
        model(x, fastppr.Graph(edges, NODES, -counts.double(), normalize="none"))


def test_appnp_propagates_any_predictor(x, graph, a_hat):
    predictor = torch.nn.Sequential(torch.nn.Linear(FEATURES, CLASSES), torch.nn.Tanh()).double()
    z = h = predictor(x)
    for _ in range(3):
        z = 0.8 * a_hat @ z + 0.2 * h
    model = models.APPNP(predictor, K=3, alpha=0.2).eval()
    assert_same_function(model(x, graph), z, model.parameters())


def test_ppnp_equals_the_dense_inverse(x, graph, a_hat):
    model = build("ppnp", alpha=0.2)
    first, second = model.parameters()
    expected = 0.2 * torch.linalg.solve(torch.eye(NODES) - 0.8 * a_hat, (x @ first).relu() @ second)
    assert_same_function(model(x, graph), expected, model.parameters())


def test_jk_classifies_all_layers_outputs(x, graph, a_hat):
    model, outputs = build("jk", layers=3), [x]
    for layer in model.layers:
        outputs.append((a_hat @ outputs[-1] @ layer.weight).relu())
    expected = torch.cat(outputs[1:], dim=1) @ torch.cat([c.weight for c in model.classifiers])
    assert len(model.layers) == 3
    assert_same_function(model(x, graph), expected, model.parameters())


def test_ngcn_is_a_weighted_mean_of_separate_gcns(x, graph, a_hat):
    model = build("ngcn", K=3, heads=3, hidden=5)
    torch.nn.init.normal_(model.attention)
    shares, expected = model.attention.softmax(0).view(3, 3), 0
    for k in range(3):
        power = a_hat.matrix_power(k + 1)
        for head, first in enumerate(model.first[k].weight.split(5, dim=1)):
            expected += shares[k, head] * power @ (power @ x @ first).relu() @ model.second[k, head]
    assert_same_function(model(x, graph), expected, model.parameters())


@pytest.mark.parametrize("name", MODELS)
def test_sparse_features_give_the_dense_result(x, graph, name):
    model, x = build(name).float(), x.float()
    sparse = fastppr.SparseFeatures(x.to_sparse())
    assert_close(model(sparse, graph), model(x, graph), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["ppnp", "gat"])
def test_restricting_to_some_rows_changes_nothing(x, graph, name):
    model = build(name)
    restricted = model.restrict(x, graph, INDEX)()
    assert_same_function(restricted, model(x, graph)[INDEX], model.parameters())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["dropout", "edge_dropout"])
def test_each_dropout_acts_in_training_only(x, graph, name, kind):
    rates = {"dropout": 0.0, "edge_dropout": 0.0, kind: 0.5}
    model = models.build(replace(settings_for(name), **rates), FEATURES, CLASSES).double().eval()
    assert torch.equal(model(x, graph), model(x, graph))
    model.train()
    unused = (name, kind) == ("mlp", "edge_dropout")
    assert torch.equal(model(x, graph), model(x, graph)) == unused


@pytest.mark.parametrize("budget", [0, 1000], ids=["column masks", "entry masks"])
def test_ppnp_dropout_has_the_papers_mean_and_variance(x, graph, a_hat, budget, monkeypatch):
    monkeypatch.setattr(models.appnp, "MAX_PPR_ENTRIES", budget)
    model = build("ppnp", alpha=0.5, dropout=0.0).train()
    rows = 0.5 * torch.linalg.inv(torch.eye(NODES) - 0.5 * a_hat)[INDEX]
    logits = model.restrict(x, graph, INDEX)
    with torch.no_grad():
        h, samples = model.predictor(x), torch.stack([logits() for _ in range(600)])
    assert (samples.mean(0) - rows @ h).norm() < 0.1 * (rows @ h).norm()
    assert (samples.var(0) - rows**2 @ h**2).norm() < 0.1 * (rows**2 @ h**2).norm()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("decay", ["first", "all"])
def test_first_decays_the_matrices_that_multiply_the_features(graph, name, decay):
    """With features of 0, only the decay can move a matrix."""
    settings = settings_for(name, decay=decay, stopping="none", max_epochs=1)
    model = models.build(settings, FEATURES, CLASSES)
    matrices = {key: w.detach().clone() for key, w in model.named_parameters() if w.ndim > 1}
    inputs, labels = (torch.zeros(NODES, FEATURES), graph), torch.arange(NODES) % CLASSES
    training.fit(model, inputs, labels, INDEX, settings=settings)
    moved = {key for key, w in matrices.items() if not torch.equal(w, model.get_parameter(key))}
    first = {key for key, w in matrices.items() if len(w) == FEATURES}
    assert moved == (first if decay == "first" else set(matrices))


def test_first_layer_is_found_inside_a_wrapper_and_may_be_a_plain_attribute():
    gat, mine = models.GAT(FEATURES, CLASSES), torch.nn.Module()
    mine.first_layer, mine.then = torch.nn.Linear(3, FEATURES), gat
    for model, expected in (
        (torch.nn.Sequential(gat), gat.layers[0].linear.weight),
        (mine, mine.first_layer.weight),
        (torch.nn.Sequential(mine.first_layer, gat), mine.first_layer.weight),
    ):
        (found,) = decayed_matrices(model, "first")
        assert found is expected


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"model": "sage"}, "model must be one of appnp"),
        ({"model": "gcn", "K": 3}, "K is for appnp"),
        ({"K": -1}, "K must be an integer ≥ 0, got -1"),
        ({"hidden": 2.5}, "hidden must be an integer"),
        ({"alpha": float("nan")}, "alpha must be in"),
        ({"dropout": 1}, r"dropout must be in \[0, 1\)"),
        ({"learning_rate": 0}, "learning_rate must be positive"),
    ],
)
def test_bad_settings_are_refused(overrides, message):
    with pytest.raises(ValueError, match=message):
        settings_for(**overrides)


def test_overrides_win_over_the_datasets_alpha():
    assert settings_for("appnp", "ms_academic").alpha == 0.2
    assert settings_for("appnp", "ms_academic", alpha=0.3).alpha == 0.3


@pytest.mark.parametrize("module", ["pagerank", "appnp"])
@pytest.mark.parametrize("name", ["APPNP", "PPNP"])
def test_pickles_find_appnp_and_ppnp_under_every_name_that_their_module_has_had(module, name):
    assert pickle.loads(f"cfastppr.models.{module}\n{name}\n.".encode()) is getattr(models, name)
