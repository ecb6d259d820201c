"""Every way in which torch differentiates, batches or hands over a tensor."""

import pytest
import torch
from support import assert_matches, assert_same_bits, dense, error, random_edges, with_gradients
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

import fastppr
from fastppr import Graph, appnp, reference

N, E, F = 7, 16, 2
# Each is a function of (graph, h, parameter), and the parameter's shape.
USES = {
    "plain": (lambda g, h, _: appnp(h, g, 3), ()),
    "dropout": (lambda g, h, _: appnp(h, g, 3, dropout=0.4, seed=1), ()),
    "weights": (lambda g, h, w: appnp(h, g, 2, dropout=0.3, seed=1, edge_weight=w), (E,)),
    "layer weights": (lambda g, h, w: fastppr.nn.APPNP(2, 0.1)(h, g.edges, w), (E,)),
    "alpha": (lambda g, h, a: appnp(h, g, 3, a), ()),
    "node alpha": (lambda g, h, a: appnp(h, g, 3, a, 0.3, seed=1), (N, 1)),
    "feature alpha": (lambda g, h, a: appnp(h, g, 3, a), (F,)),
    "coefficients": (lambda g, h, c: fastppr.propagate(h, g, c, 0.3, seed=1), (4,)),
    "coefficients and weights": (
        lambda g, h, p: fastppr.propagate(h, g, p[:3], edge_weight=p),
        (E,),
    ),
    "ppnp": (lambda g, h, _: fastppr.ppnp(h, g, 0.5, 1e-13), ()),
}


@pytest.fixture(params=USES)
def use(request, device):
    function, shape = USES[request.param]
    graph = Graph(random_edges(N, E, device), N)
    inputs = [
        torch.rand(s, dtype=torch.float64, device=device) * 0.8 + 0.1 for s in ((N, F), shape)
    ]
    return (lambda h, p: function(graph, h, p)), [x.requires_grad_() for x in inputs]


def test_first_and_second_order(use):
    assert gradcheck(*use, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(*use, check_fwd_over_rev=True, fast_mode=True)


def test_function_transforms(use):
    function, inputs = use
    wanted = torch.autograd.functional.jacobian(function, tuple(inputs))
    for transform in (func.jacrev, func.jacfwd):
        for got, expected in zip(transform(function, (0, 1))(*inputs), wanted, strict=True):
            assert torch.allclose(got, expected, atol=1e-10)
    for axes in ((0, None), (0, 0)):
        pairs = zip(inputs, axes, strict=True)
        batch = [x if axis is None else torch.stack([x, x / 2]) for x, axis in pairs]
        second = function(inputs[0] / 2, inputs[1] / (1 if axes[1] is None else 2))
        assert error(func.vmap(function, axes)(*batch)[1], second) < 1e-10


def test_hessian_of_a_graph_made_inside_the_transform():
    edges, h = random_edges(N, E), torch.rand(N, 1).double()
    got = func.hessian(lambda h: appnp(h, Graph(edges, N)).pow(3).sum())(h)
    matrix = dense(edges, N)
    assert error(got, func.hessian(lambda h: reference.appnp(h, matrix).pow(3).sum())(h)) < 1e-12


def test_vmap_draws_different_masks(device):
    graph, h = Graph(random_edges(N, E, device), N), torch.ones(2, N, F, device=device)
    z = func.vmap(lambda h: appnp(h, graph, dropout=0.5), randomness="different")(h)
    assert not torch.equal(z[0], z[1])


@pytest.mark.parametrize("shape", [(), (N, 1), (F,), (N, F)])
def test_tensor_alpha_against_the_oracle(device, shape):
    edges = random_edges(N, E, device)
    graph, matrix = Graph(edges, N), dense(edges, N)
    inputs = torch.randn(3, N, F, device=device), torch.rand(shape, device=device)
    assert_matches(
        lambda h, a: appnp(h, graph, 5, a), lambda h, a: reference.appnp(h, matrix, 5, a), *inputs
    )


def test_zero_in_weight_has_a_finite_gradient(device):
    graph = Graph(torch.tensor([[0, 1], [1, 0]], device=device), self_loops="none")
    inputs = torch.ones(2, 1, device=device), torch.tensor([0.0, 1.0], device=device)
    assert all(
        x.isfinite().all()
        for x in with_gradients(lambda h, w: appnp(h, graph, edge_weight=w), *inputs)
    )


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.t().contiguous().t(),
        lambda x: x.repeat(2, 3)[:N, 2:4],
        lambda x: x[:1, :1].expand(N, F),
        lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(N, F),
        lambda x: torch._neg_view(x),
        lambda x: torch._efficientzerotensor(x.shape, device=x.device),
    ],
)
def test_strided_inputs_and_gradients(device, view):
    graph, x = Graph(random_edges(N, E, device), N), view(torch.randn(N, F, device=device))
    plain = torch.tensor(x.clone().tolist(), device=device)
    h = plain.clone().requires_grad_()
    z = appnp(h, graph)
    assert torch.equal(appnp(x, graph), z)
    assert_same_bits(*(torch.autograd.grad(z, h, g, retain_graph=True) for g in (x, plain)))
    assert torch.equal(x, plain)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_and_a_second_backward_replay_the_masks(device, reentrant):
    graph = Graph(random_edges(N, E, device), N)
    h = torch.randn(N, F, device=device, requires_grad=True)
    torch.manual_seed(1)
    loss = appnp(h, graph, dropout=0.5).square().sum()
    first = torch.autograd.grad(loss, h, retain_graph=True)
    assert_same_bits(torch.autograd.grad(loss, h), first)
    torch.manual_seed(1)
    z = checkpoint(lambda h: appnp(h, graph, dropout=0.5), h, use_reentrant=reentrant)
    z.square().sum().backward()
    assert_same_bits([h.grad], first)


@pytest.mark.parametrize("alpha", [0.1, torch.full((N, 1), 0.1)])
def test_no_iterate_is_saved_for_backward(alpha):
    graph, saved = Graph(random_edges(N, E), N), []
    h = torch.randn(N, 64, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()), lambda x: x):
        appnp(h, graph, 50, alpha, 0.5)
    assert max(saved) <= N


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-3), (torch.bfloat16, 8e-3)])
def test_half_precision_sums_in_float32(device, dtype, tolerance):
    spokes = torch.stack([torch.zeros(70_000).long(), torch.arange(1, 70_001)]).to(device)
    edges, h = torch.cat([spokes, spokes.flip(0)], 1), torch.ones(70_001, 2, device=device)
    layer, weight = fastppr.nn.APPNP(3, 0.1), torch.ones(140_000, dtype=dtype, device=device)
    for given in (None, weight, weight.clone().requires_grad_()):
        z = layer(h.to(dtype), edges, given)
        assert z.dtype == dtype and error(z, layer(h.double(), edges)) < tolerance


def test_autocast_with_backward_outside(device):
    edges, linear = random_edges(N, E, device), torch.nn.Linear(4, F).to(device)
    x, weight = torch.randn(N, 4, device=device), torch.rand(E, device=device, requires_grad=True)
    found = []
    for enabled in (True, False):
        with torch.autocast(device, torch.bfloat16, enabled):
            z = fastppr.nn.APPNP(3, 0.1)(linear(x), edges, weight) + appnp(
                linear(x), Graph(edges, N)
            )
        found.append(torch.autograd.grad(z.square().sum(), linear.weight)[0])
    assert error(*found) < 0.03


def test_the_gradient_to_coefficients_does_not_drift_with_size(device, set_threads):
    n = 200_000
    ring = torch.stack([torch.arange(n), torch.arange(n).roll(1)]).to(device)
    graph, h, found = Graph(ring), torch.full((n, 64), 0.3, device=device), []
    for threads in (1, 3):
        set_threads(threads)
        c = torch.tensor([0.5, 0.5], device=device, requires_grad=True)
        found += torch.autograd.grad(fastppr.propagate(h, graph, c), c, h)
    assert error(found[0], torch.full((2,), 0.09 * h.numel())) < 1e-6
    assert torch.equal(*found)


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [
        (torch.float32, 1e-30),
        (torch.float32, 1e30),
        (torch.float64, 1e-250),
        (torch.float64, 1e250),
    ],
)
@pytest.mark.parametrize("rule", ["symmetric", "target"])
def test_learned_weights_of_any_unit(device, dtype, unit, rule):
    edges, rules = random_edges(N, E, device), {"self_loops": "none", "normalize": rule}
    graph = Graph(edges, N, **rules)
    assert_matches(
        lambda h, w: appnp(h, graph, 3, edge_weight=w * unit),
        lambda h, w: reference.appnp(h, dense(edges, N, w, **rules), 3),
        torch.randn(N, F, dtype=dtype, device=device),
        torch.rand(E, dtype=dtype, device=device) + 0.1,
    )


def test_learned_weights_that_are_denormal():
    graph, h = Graph([[0, 1], [1, 0]], self_loops="none"), torch.tensor([[1.0], [2.0]])
    weight = torch.full((2,), 1e-39, requires_grad=True)
    assert error(appnp(h, graph, edge_weight=weight), appnp(h, graph)) < 1e-6
