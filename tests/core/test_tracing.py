"""torch.compile, export, TorchScript and the registered operators."""

import io

import pytest
import scipy.sparse as sp
import torch
from support import assert_matches, error, random_edges, with_gradients
from torch._dynamo.testing import CompileCounterWithBackend

import fastppr
from fastppr._core import schema
from fastppr._core.operator import Operator
from fastppr._core.plan import Plan, System, appnp_plan
from fastppr.graph import operator_of


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("kind", ["nn", "pyg"])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_compilation_serves_every_graph_size(device, kind, weighted):
    layer, counter = getattr(fastppr, kind).APPNP(3, 0.1), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=counter)
    counts = []
    for n in (10, 23, 57, 99):
        edges = random_edges(n, 4 * n + 1, device)
        inputs = [torch.randn(n, 5), *[torch.rand(4 * n + 1)] * weighted]
        assert_matches(
            lambda x, w=None, edges=edges: compiled(x, edges, w),
            lambda x, w=None, edges=edges: layer(x, edges.cpu(), w),
            *(x.to(device) for x in inputs),
        )
        counts.append(counter.frame_count)
    assert counts[-1] == counts[0] > 0


def test_inductor_on_the_whole_interface(device):
    edges, weight = random_edges(20, 70, device), torch.rand(70, device=device)
    graph, weighted = fastppr.Graph(edges, 20), fastppr.Graph(edges, 20, weight)
    features = fastppr.SparseFeatures(sp.random(20, 6, 0.5, random_state=0)).to(device)
    layer, conv = fastppr.nn.APPNP(2, 0.1), fastppr.dgl.APPNPConv(2, 0.1)

    def model(w, gamma):
        h = fastppr.sparse_linear(features, w).relu()
        h = fastppr.appnp(h, graph, 3, dropout=0.5, seed=2) + fastppr.ppnp(h, weighted)
        return conv(edges, layer(fastppr.propagate(h, weighted, gamma), edges, weight))

    inputs = torch.randn(6, 4, device=device), torch.rand(3, device=device)
    compiled = with_gradients(torch.compile(model, fullgraph=True), *inputs)
    for got, wanted in zip(compiled, with_gradients(model, *inputs), strict=True):
        assert error(got, wanted) < 1e-5


def test_compiled_dropout_is_fresh_and_replayed(device):
    layer = torch.compile(fastppr.nn.APPNP(3, 0.1, 0.5), fullgraph=True, backend="aot_eager")
    edges, x = random_edges(30, 100, device), torch.rand(30, 2, device=device, requires_grad=True)
    z = layer(x, edges)
    assert not torch.equal(z, layer(x, edges))
    # Under one mask the layer is linear, so ⟨x, ∇⟩ is the output's sum.
    assert error((x * torch.autograd.grad(z.sum(), x)[0]).sum(), z.sum()) < 1e-5


def test_compiled_layers_still_check_their_input():
    layer = torch.compile(fastppr.nn.APPNP(2, 0.1), fullgraph=True, backend="aot_eager")
    edges, x = torch.tensor([[0, 1], [1, 2]]), torch.ones(3, 2)
    with pytest.raises(ValueError, match="out of range"):
        layer(x, edges + 1)
    with pytest.raises(ValueError, match="node 2 has weighted degree"):
        layer(x, edges, torch.tensor([1.0, -3.0]))


def test_compile_with_a_csr_matrix():
    layer, matrix, x = fastppr.nn.APPNP(3, 0.1), torch.rand(9, 9).to_sparse_csr(), torch.randn(9, 2)
    compiled = torch.compile(lambda x, matrix: layer(2 * x, matrix).relu(), backend="aot_eager")
    assert error(compiled(x, matrix), layer(2 * x, matrix).relu()) < 1e-6


def test_compiled_forward_mode_gives_real_tangents():
    graph, x = fastppr.Graph(random_edges(9, 30), 9), torch.randn(9, 2)

    @torch.compile(backend="aot_eager")
    def tangent(x):
        return torch.func.jvp(lambda h: fastppr.appnp(h, graph), (x,), (x,))[1]

    assert error(tangent(x), fastppr.appnp(x, graph)) < 1e-6


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_takes_other_graphs(strict):
    layer, nodes, edges = fastppr.nn.APPNP(3, 0.1), torch.export.Dim.AUTO, torch.export.Dim.AUTO
    example = (torch.randn(10, 4), random_edges(10, 30), torch.rand(30))
    sizes = ({0: nodes}, {1: edges}, {0: edges})
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(layer, example, dynamic_shapes=sizes, strict=strict), file
    )
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    other = (torch.randn(25, 4), random_edges(25, 77), torch.rand(77))
    assert error(loaded(*other), layer(*other)) < 1e-6


def test_an_exported_program_carries_its_graph():
    graph, x = fastppr.Graph(random_edges(10, 30), 10, torch.rand(30)), torch.randn(10, 4)

    class Model(torch.nn.Module):
        def forward(self, x):
            return fastppr.appnp(x, graph)

    file = io.BytesIO()
    torch.export.save(torch.export.export(Model(), (x,)), file)
    assert error(torch.export.load(io.BytesIO(file.getvalue())).module()(x), Model()(x)) < 1e-6


@pytest.mark.parametrize("kind", ["nn", "pyg"])
@pytest.mark.parametrize("alpha", [0.1, torch.tensor(0.1)])
def test_torchscript(kind, alpha):
    layer, file = getattr(fastppr, kind).APPNP(3, alpha), io.BytesIO()
    torch.jit.save(torch.jit.script(layer), file)
    scripted, edges = torch.jit.load(io.BytesIO(file.getvalue())), random_edges(10, 30)
    inputs = torch.randn(10, 4), torch.rand(30)
    assert_matches(lambda x, w: scripted(x, edges, w), lambda x, w: layer(x, edges, w), *inputs)


def test_jit_trace_takes_other_graphs():
    layer = fastppr.nn.APPNP(3, 0.1)
    traced = torch.jit.trace(layer, (torch.randn(10, 4), random_edges(10, 30)))
    other = torch.randn(20, 4), random_edges(20, 70)
    assert error(traced(*other), layer(*other)) < 1e-6


def test_opcheck(device):
    topology = operator_of(fastppr.Graph(random_edges(8, 20, device), 8)).topology
    x, y, values = (torch.rand(s, device=device, requires_grad=True) for s in ((8, 3), (8, 3), 28))
    seed, scale = torch.tensor([3], device=device), torch.rand(8, device=device)
    ops, bare = torch.ops.fastppr, Operator(topology)
    scaled = Operator(topology, None, scale / 10, scale)
    for op, arguments in (
        (ops.chain, (x, None, seed, *schema.write(scaled, appnp_plan(3, 0.1, 0.5)))),
        (ops.chain, (x, None, None, *schema.write(scaled, System(0.5, None, False)))),
        (ops.chain, (x, values, None, *schema.write(bare, Plan()))),
        (ops.sample, (x, y, None, *schema.write(bare, Plan()))),
        (ops.drop, (x, y.detach() - 0.5, seed, 0.5)),
        (ops.checked, (values, False)),
    ):
        assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_graphs_made_in_compiled_code_are_not_confused(device):
    layer = fastppr.nn.APPNP(3, 0.1, cached=True, flow="target_to_source")
    inputs = torch.randn(12, 3, device=device), *(random_edges(12, 40, device) for _ in range(2))

    def model(x, first, second):  # inductor reuses one buffer for both sums
        return layer(layer(x, first + 1), second + 1)

    assert error(torch.compile(model, fullgraph=True)(*inputs), model(*inputs)) < 1e-6


def test_torchscript_refuses_other_aggregations():
    with pytest.raises(TypeError, match="no messages"):
        torch.jit.script(fastppr.pyg.APPNP(3, 0.1, aggr="mean"))
