"""fastppr.pyg's relatives of APPNP, against the installed PyG."""

import functools
import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import to_torch_csr_tensor

import fastppr.pyg
from fastppr import Graph, SparseFeatures
from fastppr._core import device

N = 30
NAMES = ["SGConv", "SSGConv", "LightGCN", "LabelPropagation", "CorrectAndSmooth"]
CONVS = [("SGConv", {"K": 3}), ("SSGConv", {"K": 3, "alpha": 0.2})]


@pytest.fixture
def edges():
    """Directed, with repeated edges and an isolated node."""
    edges = torch.randint(N - 1, (2, 150))
    return edges[:, edges[0] != edges[1]]


@pytest.fixture(params=["edge_index", "weighted", "csr"])
def graph(request, edges):
    weight = torch.rand(edges.shape[1]) * 0.3
    if request.param == "csr":
        return to_torch_csr_tensor(edges, weight, N), None
    return edges, weight if request.param == "weighted" else None


def twins(name, *args, **kwargs):
    ours, theirs = (getattr(module, name)(*args, **kwargs) for module in (fastppr.pyg, pyg))
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())
    assert repr(ours) == repr(theirs)
    return ours, theirs


def assert_alike(pair, call, *inputs):
    """Compares results, and their gradients to the parameters and `inputs`."""
    found = []
    for module in pair:
        z = call(module)
        found.append((z, *torch.autograd.grad(z.sin().sum(), [*module.parameters(), *inputs])))
    assert_close(*found, rtol=1e-4, atol=1e-5)


@pytest.fixture
def no_messages(monkeypatch):
    """Fails a test in which one of our layers passes messages."""
    for name in ("SGConv", "SSGConv", "LabelPropagation"):
        kind = getattr(fastppr.pyg, name)
        for method in ("message", "message_and_aggregate"):

            @functools.wraps(getattr(kind, method))
            def refuse(*args, **kwargs):
                pytest.fail("messages were passed")

            monkeypatch.setattr(kind, method, refuse, raising=False)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_pygs(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    ours, theirs = getattr(fastppr.pyg, name), getattr(pyg, name)
    for method in ("__init__", "forward", "get_embedding", "correct", "smooth"):
        if hasattr(theirs, method):
            assert parameters(getattr(ours, method)) == parameters(getattr(theirs, method))


@pytest.mark.parametrize(("name", "options"), CONVS)
@pytest.mark.parametrize("outputs", [3, 12])
@pytest.mark.parametrize("more", [{}, {"add_self_loops": False, "bias": False}, {"K": 0}])
def test_convolutions(name, options, outputs, more, graph, no_messages):
    x = torch.randn(N, 8, requires_grad=True)
    assert_alike(twins(name, 8, outputs, **options | more), lambda conv: conv(x, *graph), x)


@pytest.mark.parametrize(("name", "options"), CONVS)
@pytest.mark.parametrize("more", [{"flow": "target_to_source"}, {"aggr": "max"}, {"cached": True}])
def test_convolutions_on_batches_with_learned_weights(name, options, more, edges):
    x, weight = torch.randn(2, N, 8), torch.rand(edges.shape[1], requires_grad=True)
    assert_alike(twins(name, 8, 3, **options | more), lambda conv: conv(x, edges, weight), weight)


@pytest.mark.parametrize("shape", [(), (1,), (8,), (N, 1)])
def test_ssgconv_with_a_learned_alpha(shape, edges, no_messages):
    x, alpha = torch.randn(N, 8), torch.rand(shape, requires_grad=True)
    assert_alike(twins("SSGConv", 8, 3, alpha, K=3), lambda conv: conv(x, edges), alpha)


@pytest.mark.parametrize(("name", "options"), CONVS)
@pytest.mark.parametrize("outputs", [3, 12])
@pytest.mark.parametrize("cached", [False, True])
def test_convolutions_under_autocast(name, options, outputs, cached, edges):
    inputs = torch.randn(N, 8), edges, torch.rand(edges.shape[1])
    with torch.autocast("cpu"):
        results = [conv(*inputs) for conv in twins(name, 8, outputs, cached=cached, **options)]
    assert_close(*results, rtol=0.02, atol=0.02)


def halve(function):
    return lambda *args, **kwargs: function(*args, **kwargs) / 2


CHANGES = {
    "update": lambda layer: setattr(layer, "update", lambda inputs: inputs / 2),
    "propagate": lambda layer: setattr(layer, "propagate", halve(layer.propagate)),
    "aggregation": lambda layer: setattr(layer, "aggr_module", pyg.MeanAggregation()),
    "hook": lambda layer: layer.aggr_module.register_forward_hook(lambda _, __, z: z / 2),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("APPNP", (2, 0.1)),
        ("SGConv", (4, 2)),
        ("SSGConv", (4, 2, 0.1)),
        ("LabelPropagation", (2, 0.9)),
    ],
)
def test_what_is_replaced_on_one_layer_is_honoured(name, args, change, edges):
    pair, x = twins(name, *args), torch.rand(N, 4)
    unchanged = pair[0](x, edges)
    for layer in pair:
        CHANGES[change](layer)
    assert_close(*(layer(x, edges) for layer in pair))
    assert not torch.allclose(pair[0](x, edges), unchanged)
    with pytest.raises(TypeError, match=r"needs an edge_index .* got a Graph"):
        pair[0](x, Graph(edges, N, self_loops="none"))


@pytest.mark.parametrize("options", [{"decomposed_layers": 2}, {}])
def test_pygs_own_ways_of_replacing_propagate_stay_fused(options, edges, no_messages):
    pair, x = twins("SGConv", 4, 2, **options), torch.rand(N, 4)
    pair[0].explain = not options
    pair[0].explain = False
    assert_close(*(layer(x, edges) for layer in pair))


def test_a_linear_layer_with_its_own_forward_is_called(edges):
    pair, x = twins("SGConv", 4, 2), torch.rand(N, 4)
    for layer in pair:
        layer.lin.forward = halve(layer.lin.forward)
    assert_close(*(layer(x, edges) for layer in pair))


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_appnp_passes_messages_on_each_form_of_pyg(graph, dropout):
    def step(layer):  # With one step, PyG's masks do not compound.
        torch.manual_seed(1)
        return layer(x, *graph)

    x = torch.randn(N, 4)
    assert_close(*map(step, twins("APPNP", 1, 0.1, dropout, aggr="mean")))


@pytest.mark.parametrize(("name", "options"), CONVS)
@pytest.mark.parametrize("cached", [False, True])
def test_lazy_convolutions_on_sparse_features(name, options, cached, edges, no_messages):
    x = torch.eye(N)
    ours = getattr(fastppr.pyg, name)(-1, 3, cached=cached, **options)
    first = ours(SparseFeatures(x), edges)
    theirs = getattr(pyg, name)(N, 3, **options)
    theirs.load_state_dict(ours.state_dict())
    assert_close([first, ours(SparseFeatures(x), Graph(edges, N))], [theirs(x, edges)] * 2)


@pytest.mark.parametrize(("name", "options"), CONVS)
def test_cached_features_are_reused_and_never_stale(name, options, edges):
    ours, theirs = twins(name, 8, 3, **options)
    ours.cached, x, seen = True, torch.randn(N, 8), []
    ours.lin.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    with torch.inference_mode():
        ours(x, edges)
    assert_alike((ours, theirs), lambda conv: conv(x, edges))
    assert seen[0] is seen[1]
    for change in (lambda: x.add_(1), lambda: edges[0].fill_(2)):
        change()
        assert_close(ours(x, edges), theirs(x, edges))
    ours.K = theirs.K = 1
    assert_close(ours(x, edges), theirs(x, edges))
    assert_close(ours(2 * x, edges), theirs(2 * x, edges))


@pytest.mark.parametrize(("name", "options"), CONVS)
def test_explainers_find_pygs_masks(name, options, edges):
    x = torch.randn(N, 8)

    def explain(conv):
        torch.manual_seed(1)
        task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(conv, GNNExplainer(3), "model", task, edge_mask_type="object")
        return explainer(x, edges, index=3).edge_mask

    assert_close(*map(explain, twins(name, 8, 3, **options)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        torch.jit.script,
        lambda module: torch.compile(module, fullgraph=True, backend="eager"),
        lambda module: pickle.loads(pickle.dumps(module)),
    ],
    ids=["script", "compile", "pickle"],
)
def test_convolutions_can_be_converted(convert, edges):
    x = torch.randn(N, 8)
    for name, options in CONVS:
        ours, theirs = twins(name, 8, 3, cached=True, **options)
        assert_close(convert(ours)(x, edges), theirs(x, edges))


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0.3}, {"alpha": torch.tensor([3, 0, 1, 2])}, {"normalize": False}],
)
def test_lightgcn(options, graph, edges, monkeypatch):
    pair = twins("LightGCN", N, 8, 3, **options)
    called, forward = set(), pyg.LGConv.forward
    monkeypatch.setattr(pyg.LGConv, "forward", lambda *a: called.add(a[0]) or forward(*a))

    def loss(model):
        scores = model(graph[0], edges[:, :20], graph[1])
        return model.recommendation_loss(*scores.chunk(2), node_id=edges[:, :20].unique())

    assert_alike(pair, loss)
    assert_alike(pair, lambda model: model.get_embedding(*graph))
    assert_close(*(model.recommend(*graph, src_index=edges[1, :5], k=2) for model in pair))
    assert called == set(pair[1].convs)  # The fused embedding calls no layer.


@pytest.mark.parametrize("options", [{"flow": "target_to_source"}, {"aggr": "mean"}])
@pytest.mark.parametrize("layers", [0, 2])
def test_lightgcn_with_other_options(options, layers, edges):
    assert_alike(twins("LightGCN", N, 8, layers, **options), lambda model: model(edges))


@pytest.mark.parametrize(
    "convert",
    [
        lambda edges: Graph(edges, N, self_loops="none"),
        lambda edges: sp.coo_array((np.ones(edges.shape[1]), edges.numpy()), (N, N)),
        torch.Tensor.numpy,
        EdgeIndex,
    ],
)
def test_lightgcn_scores_the_edges_of_any_form_of_graph(convert, edges):
    (ours, theirs), edges = twins("LightGCN", N, 8, 2), edges.unique(dim=1).contiguous()
    assert_close(ours(convert(edges)), theirs(edges))
    assert_close(
        ours.predict_link(convert(edges), prob=True), theirs.predict_link(edges, prob=True)
    )


@pytest.mark.parametrize("alpha", [None, torch.tensor([3, 0, 1, 2])])
def test_lightgcn_is_one_kernel_call_each_way(alpha, edges, monkeypatch):
    model, kernels, launch = fastppr.pyg.LightGCN(N, 8, 3, alpha), [], device.launch
    model.get_embedding(edges)  # This prepares the graph.

    def counted(kernel, *args, **kwargs):
        kernels.append(kernel.__name__)
        launch(kernel, *args, **kwargs)

    monkeypatch.setattr(device, "launch", counted)
    model.get_embedding(edges).sum().backward()
    assert kernels.count("chain") == 2


def test_lightgcn_with_learned_coefficients(edges):
    alpha = torch.rand(3, requires_grad=True)
    assert_alike(twins("LightGCN", N, 8, 2, alpha), lambda model: model(edges), alpha)


def test_lightgcn_calls_layers_that_are_watched_or_differ(edges):
    pair, calls = twins("LightGCN", N, 8, 2), []
    handle = pair[0].convs[1].register_forward_hook(lambda *_: calls.append(1))
    pair[0](edges)
    handle.remove()
    assert calls == [1]
    for model in pair:
        model.convs[1].normalize = False
    assert_alike(pair, lambda model: model(edges))


@pytest.mark.parametrize("mask", [None, torch.arange(N) % 3 == 0, torch.tensor([4, 1, 9])])
@pytest.mark.parametrize("post_step", [None, lambda y: 3 * y.tanh()])
def test_label_propagation(mask, post_step, graph, no_messages):
    pair = twins("LabelPropagation", 7, 0.8)
    for y in (torch.arange(N) % 4, torch.randint(4, (N, 1)), 3 * torch.randn(N, 4)):
        assert_close(*(model(y, graph[0], mask, graph[1], post_step) for model in pair))


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
def test_label_propagation_takes_any_index_as_its_mask(edges, no_messages):
    ours, theirs = twins("LabelPropagation", 3, torch.tensor(0.8))
    chosen, graph = torch.rand(N, 4) < 0.5, Graph(edges, N, self_loops="none")
    masks = [chosen, chosen[:, 0].nonzero(), chosen.nonzero(as_tuple=True), slice(5)]
    masks += [chosen[:, 0].byte(), torch.tensor([3, -1])]
    for y in (torch.arange(N) % 4, torch.rand(N, 4)):
        for mask in masks:
            assert_close(ours(y, graph, mask), theirs(y, edges, mask))


@pytest.mark.parametrize("alpha", [torch.tensor([0.7]), torch.linspace(0, 1, N)[:, None], 1.2])
@pytest.mark.parametrize("scale", [1.5, torch.linspace(1, 2, 4)])
def test_label_models_take_any_alpha_and_scale(alpha, scale, edges):
    soft, mask = torch.rand(N, 4), torch.arange(10)
    assert_close(*(model(soft, edges) for model in twins("LabelPropagation", 3, alpha)))
    pair = twins("CorrectAndSmooth", 3, alpha, 2, alpha, False, scale)
    assert_close(*(model(soft, mask % 4, mask, edges) for model in pair))


@pytest.mark.parametrize("options", [{}, {"autoscale": False, "scale": 1.5}])
@pytest.mark.parametrize(
    "mask", [torch.arange(N) % 3 == 0, torch.arange(10) * 2, -torch.arange(10)]
)
@pytest.mark.parametrize("activation", [lambda y: y.softmax(1), torch.sigmoid])
def test_correct_and_smooth(options, mask, activation, graph, edges, no_messages):
    pair = twins("CorrectAndSmooth", 9, 0.9, 6, 0.7, **options)
    soft, other = activation(torch.randn(N, 4)), (edges.flip(0), torch.rand(edges.shape[1]) * 0.2)
    for truth in (torch.randint(4, (10,)), torch.rand(10, 4)):
        assert_close(*(model(soft, truth, mask, *graph) for model in pair))
        corrected = [model.correct(soft, truth, mask, *graph) for model in pair]
        assert_close(*corrected)
        assert_close(*(model.smooth(corrected[1], truth, mask, *other) for model in pair))


def test_correcting_keeps_pygs_gradient(edges):
    soft, mask = torch.rand(N, 4, requires_grad=True), torch.arange(10)
    pair = twins("CorrectAndSmooth", 9, 0.9, 6, 0.7, autoscale=False)
    assert_alike(pair, lambda model: model.correct(soft, mask % 4, mask, edges), soft)
    graphs = Graph(edges, N, self_loops="none"), edges
    assert_close(*(m.correct(soft, mask % 4, mask, g) for m, g in zip(pair, graphs, strict=True)))


def test_label_propagation_on_a_prepared_graph(edges):
    ours, theirs = twins("LabelPropagation", 5, 0.8)
    y = torch.arange(N) % 4
    assert_close(ours(y, Graph(edges, N, self_loops="none")), theirs(y, edges))
    with pytest.raises(ValueError, match="put edge_weight into it"):
        ours(y, Graph(edges, N, normalize="none"), edge_weight=torch.ones(edges.shape[1]))


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
def test_several_labels_a_node_need_not_be_floats(dtype, edges):
    y, mask, soft = torch.rand(N, 4).round(), torch.arange(N) % 3 == 0, torch.rand(N, 4)
    ours, theirs = twins("LabelPropagation", 5, 0.8)
    assert_close(ours(y.to(dtype), edges, mask), theirs(y.long(), edges, mask))
    ours, theirs = twins("CorrectAndSmooth", 9, 0.9, 6, 0.7, autoscale=False)
    assert_close(ours(soft, y[mask].to(dtype), mask, edges), theirs(soft, y[mask], mask, edges))


def test_common_mistakes_are_named(edges):
    y, mask, soft = torch.arange(N) % 4, torch.arange(N) % 3 == 0, torch.rand(N, 4)
    spread, post = fastppr.pyg.LabelPropagation(5, 0.8), fastppr.pyg.CorrectAndSmooth(5, 1, 5, 1)
    with pytest.raises(ValueError, match=r"got 10 and 30; pass all of y"):
        spread(y[mask], edges, mask)
    with pytest.raises(TypeError, match="y must be a tensor of class ids or scores"):
        spread(y.numpy(), edges, mask)
    for half in (post.correct, post.smooth):
        with pytest.raises(ValueError, match=r"as in y\[mask\]; got \[30, 4\] and \[30\]"):
            half(soft, y, mask, edges)
        with pytest.raises(TypeError, match=r"y_soft must be .* got a list"):
            half(soft.tolist(), y[mask], mask, edges)
    for name, options in CONVS:
        with pytest.raises(TypeError, match="x must be a tensor, got a ndarray"):
            getattr(fastppr.pyg, name)(4, 2, **options)(soft.numpy(), edges)


def test_a_capture_fills_no_cache_of_propagated_features(gpu, edges):
    ours, theirs = twins("SGConv", 8, 3, K=2, cached=True)
    x = torch.randn(N, 8)
    wanted = theirs(x, edges)
    ours.lin, x, edges = torch.nn.Identity(), x.to("cuda"), edges.to("cuda")
    ours(x.clone(), edges)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        ours(x, edges)
    assert_close(theirs.lin(ours(x, edges).cpu()), wanted)
