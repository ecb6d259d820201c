"""Every public function under each of torch's tools, and under each pair of them.

A tool maps a function of one tensor to another. A cell of the table compares the tool on our
function with the same tool on a dense twin in plain torch. It is right, raises a clear error, or is
listed in `LEFT_OUT`.
"""

import itertools

import pytest
import scipy.sparse as sp
import torch
from support import dense, error, random_edges
from torch import func
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import fastppr
from fastppr import reference

N, E = 6, 14
torch.manual_seed(0)
EDGES, WEIGHT = random_edges(N, E), torch.rand(E).double()
EDGES[1] = (EDGES[0] + 1 + EDGES[1] % (N - 1)) % N  # no loops, so that all formats agree
GRAPH, MATRIX = fastppr.Graph(EDGES, N), dense(EDGES, N)
WEIGHTED = fastppr.Graph(EDGES, N, WEIGHT)
SCIPY = sp.csr_array((WEIGHT.numpy(), EDGES.numpy()), (N, N))
EXAMPLE, X = torch.rand(2, N, 3, dtype=torch.float64) + 0.1
SQUARE, IDENTITY = torch.rand(N, N).double(), torch.eye(N).double()
FEATURES = fastppr.SparseFeatures(SQUARE.to_sparse())
LAYER, CONV = fastppr.nn.APPNP(2, 0.1), fastppr.dgl.APPNPConv(2, 0.1)
DROPPED = fastppr.appnp(IDENTITY, GRAPH, 2, 0.1, 0.5, seed=1)
INCIDENCE = torch.einsum("et,es->tse", IDENTITY[EDGES[1]], IDENTITY[EDGES[0]])


def two_steps(x, matrix, alpha=0.1):
    return reference.appnp(x, matrix, 2, alpha)


def weights_of(x):
    return x.flatten()[:E].square()


def dense_learned(x):
    matrix = INCIDENCE @ weights_of(x) + IDENTITY
    scale = matrix.sum(1).rsqrt()
    return two_steps(x, scale[:, None] * matrix * scale)


def linear(matrix):
    return lambda x: matrix @ x


# Ours, and its twin.
FUNCTIONS = {
    "appnp": (
        lambda x: fastppr.appnp(x, WEIGHTED, 2),
        linear(two_steps(IDENTITY, dense(EDGES, N, WEIGHT))),
    ),
    "edge dropout": (lambda x: fastppr.appnp(x, GRAPH, 2, 0.1, 0.5, seed=1), linear(DROPPED)),
    "alpha": (
        lambda x: fastppr.appnp(x, GRAPH, 2, x[:, :1].sigmoid()),
        lambda x: two_steps(x, MATRIX, x[:, :1].sigmoid()),
    ),
    "coefficients": (
        lambda x: fastppr.propagate(x, GRAPH, x[0, :2]),
        lambda x: x[0, 0] * x + x[0, 1] * (MATRIX @ x),
    ),
    "smooth": (
        lambda x: fastppr.smooth(x, GRAPH, 2, 0.5),
        linear(((IDENTITY + MATRIX) / 2).matrix_power(2)),
    ),
    "ppnp": (lambda x: fastppr.ppnp(x, GRAPH, 0.5), linear(reference.ppnp(IDENTITY, MATRIX, 0.5))),
    "sparse_linear": (lambda x: fastppr.sparse_linear(FEATURES, x), linear(SQUARE)),
    "dropout": (
        lambda x: fastppr.dropout(x - 0.5, 1e-12, relu=True),
        lambda x: torch.dropout((x - 0.5).relu(), 1e-12, True),
    ),
    "layer": (lambda x: LAYER(x, EDGES), linear(two_steps(IDENTITY, MATRIX))),
    "layer on SciPy": (
        lambda x: LAYER(x, SCIPY),
        linear(two_steps(IDENTITY, dense(EDGES, N, WEIGHT))),
    ),
    "layer weights": (lambda x: LAYER(x, EDGES, weights_of(x)), dense_learned),
    "dgl": (
        lambda x: CONV(EDGES, x),
        linear(two_steps(IDENTITY, dense(EDGES, N, self_loops="none", normalize="directed"))),
    ),
}
# These read values and take no gradient, so most tools must be refused. Each is its own twin.
EAGER_ONLY = {
    "Graph": lambda x: fastppr.appnp(X, fastppr.Graph(EDGES, N, weights_of(x))),
    "SparseFeatures": lambda x: fastppr.sparse_linear(fastppr.SparseFeatures(x), X[:3]),
    "label_propagation": lambda x: fastppr.label_propagation(x, GRAPH, K=2, clamp=True),
    "correct_and_smooth": lambda x: fastppr.correct_and_smooth(
        x.softmax(1), torch.tensor([1]), [0], GRAPH
    ),
    "appnp_chunked": lambda x: fastppr.appnp_chunked(x, GRAPH, memory_budget=2**20),
    "personalized_pagerank": lambda x: fastppr.personalized_pagerank(
        GRAPH, reset=x.T.abs()
    ).T.double(),
}


def dual(f):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent

    return tangent


def backward(f, batched=False):
    def gradient(x):
        with torch.enable_grad():
            x = x if x.requires_grad else x.clone().requires_grad_()
            z = f(x).sin()
            seeds = torch.stack([EXAMPLE, X]) if batched else X
            (found,) = torch.autograd.grad(z, x, seeds, create_graph=True, is_grads_batched=batched)
        return found.sum(0) if batched else found

    return gradient


class Watching(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **kwargs or {})


def watched(f):
    def call(x):
        with Watching():
            return f(x)

    return call


def export(f):
    module = type("Program", (torch.nn.Module,), {"forward": lambda self, x: f(x)})()
    return torch.export.export(module, (EXAMPLE,)).module()


class Subclass(torch.Tensor):
    pass


TRANSFORMS = {
    "backward": backward,
    "batched gradients": lambda f: backward(f, batched=True),
    "dual": dual,
    "grad": lambda f: func.grad(lambda x: f(x).sin().sum()),
    "jvp": lambda f: lambda x: func.jvp(f, (x,), (x.cos(),))[1],
    "vmap": lambda f: lambda x: func.vmap(f, randomness="same")(torch.stack([x / 2, x]))[1],
    "functionalize": func.functionalize,
    "checkpoint": lambda f: lambda x: checkpoint(f, x, use_reentrant=False),
    "dispatch mode": watched,
    "subclass": lambda f: lambda x: f(x.as_subclass(Subclass)),
}
# Each records the function on one input, and is then run on another.
TRACERS = {
    "make_fx": lambda f: make_fx(f)(EXAMPLE),
    "pre-dispatch": lambda f: make_fx(f, pre_dispatch=True)(EXAMPLE),
    "linearize": lambda f: func.linearize(f, EXAMPLE)[1],
    "jit.trace": lambda f: torch.jit.trace(f, EXAMPLE, check_trace=False),
    "export": export,
    "compile": lambda f: torch.compiler.reset() or torch.compile(f, backend="aot_eager"),
}
TOOLS = TRANSFORMS | TRACERS
# torch cannot put the outer tool around these inner ones, or then gets the dense twin wrong.
LEFT_OUT = {
    "checkpoint": ["grad"],
    "dual": ["dual", "jvp"],
    "functionalize": ["backward", "batched gradients", "dual", "functionalize", "compile"],
    "grad": ["batched gradients", "checkpoint"],
    "jvp": ["backward", "batched gradients", "dual"],
    "vmap": ["backward", "batched gradients", "dual"],
    "pre-dispatch": ["backward", "dual", "grad", "jvp", "vmap", "functionalize"],
    "linearize": ["dual", "jvp"],
    "jit.trace": ["backward", "dual", "grad"],
    "export": ["backward", "dual", "grad", "jvp", "functionalize"],
    "compile": ["functionalize"],
}
if torch.__version__ < "2.13":  # These fail inside torch 2.8.
    for outer in ("dual", "functionalize", "jvp", "vmap"):
        LEFT_OUT[outer].append("checkpoint")
    for outer in ("grad", "jvp"):
        LEFT_OUT[outer].append("linearize")
    LEFT_OUT["export"].append("vmap")
    LEFT_OUT["vmap"].append("export")
REFUSALS = "cannot be (traced|differentiated)|needs tensors with values|are fixed"


def apply(tools, function):
    for name in reversed(tools):
        function = TOOLS[name](function)
    return function(X.clone())


def is_right(tools, ours, twin):
    untraced = [tool for tool in tools if tool in TRANSFORMS or tool == "linearize"]
    return error(apply(tools, ours), apply(untraced, twin)) < 1e-8


def pairs(outers, inners):
    return [(a, b) for a in outers for b in inners if b not in LEFT_OUT.get(a, ())]


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the list is that of 2.13")
@pytest.mark.parametrize("outer", LEFT_OUT)
def test_only_what_torch_cannot_do_is_left_out(outer):
    twin = FUNCTIONS["dropout"][1]
    for inner in LEFT_OUT[outer]:
        with pytest.raises((RuntimeError, AssertionError, AttributeError)):
            assert is_right((outer, inner), twin, twin)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_tool(name):
    for tool in TOOLS:
        got, wanted = (apply([tool], function) for function in FUNCTIONS[name])
        assert error(got, wanted) < 1e-8, tool


@pytest.mark.parametrize("name", FUNCTIONS)
def test_pairs_of_transforms(name):
    refused = [("functionalize", "grad"), ("functionalize", "jvp")]  # as for any autograd.Function
    refused += [("functionalize", "vmap")] if name in ("layer", "dgl") else []
    for tools in refused:
        with pytest.raises(RuntimeError, match="Functionalize rule"):
            apply(tools, FUNCTIONS[name][0])
    if name == "dropout":  # Batched gradients cannot draw a mask again, not even torch's own.
        refused += itertools.permutations(["batched gradients", "checkpoint"])
    compared = [tools for tools in pairs(TRANSFORMS, TRANSFORMS) if tools not in refused]
    assert [tools for tools in compared if not is_right(tools, *FUNCTIONS[name])] == []


def together(functions):
    return lambda x: sum(function(x) for function in functions)


TRACED = ["backward", "dual", "grad", "jvp", "vmap", "functionalize"]


@pytest.mark.parametrize(("outer", "inner"), pairs(TRACERS, TRACED) + pairs(TRACED, TRACERS))
def test_a_tracer_with_a_transform(outer, inner):
    """Tracing is slow, so one program holds a function for each route to the kernels."""
    routes = [FUNCTIONS[name] for name in ("edge dropout", "ppnp", "dropout", "layer")]
    ours, twin = map(together, zip(*routes, strict=True))
    if outer == "jit.trace" and inner in ("jvp", "vmap"):  # it cannot read a wrapper's shape
        with pytest.raises(RuntimeError, match="Unsupported value kind"):
            apply((outer, inner), ours)
    else:
        assert is_right((outer, inner), ours, twin)


@pytest.mark.parametrize("transform", ["backward", "jvp"])
def test_a_program_traced_with_fixed_weights_refuses_their_gradient(transform):
    ours, twin = FUNCTIONS["layer weights"]
    assert is_right(("make_fx", transform), ours, twin)
    with pytest.raises(RuntimeError, match="traced with fixed edge weights"):
        apply((transform, "make_fx"), ours)


@pytest.mark.parametrize("name", EAGER_ONLY)
def test_functions_that_read_values_are_right_or_refuse(name):
    function = EAGER_ONLY[name]
    for tool in ("checkpoint", "dispatch mode", "compile"):
        assert error(apply([tool], function), function(X)) < 1e-8, tool
    for tool in ("dual", "grad", "jvp", "vmap", "functionalize", *TRACERS.keys() - {"compile"}):
        with pytest.raises((RuntimeError, ValueError), match=REFUSALS):
            apply([tool], function)
    on_constants = func.grad(lambda x: (x * function(X)).sum())(EXAMPLE)
    assert error(on_constants, function(X)) < 1e-8


@pytest.mark.parametrize("name", [*FUNCTIONS, *EAGER_ONLY])
def test_fake_tensors_give_a_shape_or_are_refused(name):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        x = mode.from_tensor(X).requires_grad_(name in FUNCTIONS)
        if name in FUNCTIONS:
            assert torch.autograd.grad(FUNCTIONS[name][0](x).sum(), x)[0].shape == X.shape
        else:
            with pytest.raises(RuntimeError, match=REFUSALS):
                EAGER_ONLY[name](x)


def test_a_tensor_whose_storage_was_freed_is_refused():
    x = X.clone()
    x.untyped_storage().resize_(0)  # as FSDP does between uses
    with pytest.raises(TypeError, match="real memory"):
        fastppr.appnp(x, GRAPH)


def test_a_scripted_layer_under_transforms():
    scripted = torch.jit.script(LAYER)
    for tool in ("grad", "jvp", "vmap", "dual"):
        wanted = apply([tool], FUNCTIONS["layer"][1])
        assert error(apply([tool], lambda x: scripted(x, EDGES)), wanted) < 1e-8
