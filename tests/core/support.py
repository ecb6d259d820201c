"""Graphs and comparisons that the core's tests share."""

import torch

from fastppr import reference


def error(got, wanted):
    """‖got - wanted‖ / ‖wanted‖ in the Frobenius norm."""
    assert got.shape == wanted.shape
    got, wanted = got.detach().double().cpu(), wanted.detach().double().cpu()
    return float((got - wanted).norm() / wanted.norm().clamp(min=1e-300))


def random_edges(nodes, count, device="cpu", symmetric=False):
    """With duplicates and loops; the last node is isolated."""
    edges = torch.randint(nodes - 1, (2, count))
    return (torch.cat([edges, edges.flip(0)], 1) if symmetric else edges).to(device)


def awkward_edges(device="cpu"):
    """150 nodes with every degree up to 70, and rows on both sides of each split into parts."""
    degrees = torch.tensor([*range(71), 510, 511, 512, 513, 1025, 1600, *[3] * 60])
    targets = torch.repeat_interleave(degrees)
    edges = torch.stack([torch.randint(149, targets.shape), targets])
    edges[0, ::7] = 5  # a hub in the transpose too
    return edges[:, torch.randperm(len(targets))].to(device), 150


def dense(edges, nodes, weight=None, **rules):
    return reference.adjacency(
        edges.cpu(), nodes, None if weight is None else weight.cpu(), **rules
    )


def with_gradients(function, *inputs):
    """The value, and the gradients of a fixed random projection of it."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    z = function(*inputs)
    grad = torch.randn(z.shape, generator=torch.Generator().manual_seed(1)).to(z)
    return z.detach(), *torch.autograd.grad(z, inputs, grad)


def assert_matches(function, oracle, *inputs, tolerance=1e-5):
    """`oracle` gets the inputs in float64 on the CPU."""
    wanted = with_gradients(oracle, *(x.double().cpu() for x in inputs))
    for got, expected in zip(with_gradients(function, *inputs), wanted, strict=True):
        assert error(got, expected) <= tolerance


def assert_same_bits(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        assert torch.equal(a, b)
