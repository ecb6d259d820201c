import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import assert_matches, assert_same_bits, awkward_edges, error, with_gradients

import fastppr


def kept(seed, step, count, rate):
    """csrc/mask.h in NumPy. It pins the masks that a seed gives on every device."""

    def mix(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key = mix((mix(seed) + 0x9E3779B97F4A7C15 * (step + 1)) % 2**64)
    x = np.arange(count, dtype=np.uint32) ^ np.uint32(key % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D) + np.uint32(key >> 32)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return torch.from_numpy(x >> 2 >= int(rate * 2**30))


@pytest.mark.parametrize("weights", ["none", "fixed", "learned"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_each_step_has_its_own_mask_and_backward_replays_it(kernels, weights, symmetric):
    edges, n = awkward_edges()
    weight = torch.ones(edges.shape[1]) if weights == "none" else torch.rand(edges.shape[1]) + 0.1
    if symmetric:
        edges, weight = torch.cat([edges, edges.flip(0)], 1), weight.repeat(2)
    graph = fastppr.Graph(edges, n, weight if weights == "fixed" else None, self_loops="add")
    graph = graph.to(kernels)
    source, target = torch.cat([edges, torch.arange(n).expand(2, n)], 1)

    def oracle(h, w=weight):
        w = torch.cat([w.double(), torch.ones(n)])
        scale = torch.zeros(n).double().index_add(0, target, w).rsqrt()
        z = h
        for step in range(3):
            values = scale[source] * w * scale[target] * kept(7, step, len(w), 0.3) / 0.7
            z = (0.1 * h).index_add(0, target, 0.9 * values[:, None] * z[source])
        return z

    inputs = [torch.randn(n, 11), *[weight] * (weights == "learned")]
    assert_matches(
        lambda h, w=None: fastppr.appnp(h, graph, 3, 0.1, 0.3, edge_weight=w, seed=7),
        oracle,
        *(x.to(kernels) for x in inputs),
    )


def masks(device, rate, seeds, steps=1, n=200_000):
    """On a graph of loops alone, the output shows which entries survived all the steps."""
    graph = fastppr.Graph(torch.empty(2, 0, dtype=torch.long, device=device), n)
    ones = torch.ones(n, 1, device=device)
    found = [fastppr.appnp(ones, graph, steps, 0, rate, seed=seed)[:, 0] > 0 for seed in seeds]
    return torch.stack(found).double().cpu()


@pytest.mark.parametrize("rate", [0.01, 0.5, 0.9])
def test_masks_are_unbiased_and_uncorrelated(device, rate):
    m = (masks(device, rate, range(8)) - (1 - rate)) / (rate * (1 - rate)) ** 0.5
    bound = 5 / m.shape[1] ** 0.5  # five standard errors
    assert m.mean(1).abs().max() < bound
    assert (torch.corrcoef(m) - torch.eye(8)).abs().max() < bound
    for lag in (1, 2, 3, 4, 8, 16, 255, 256, 4096, 65536):
        assert (m * m.roll(lag, 1)).mean(1).abs().max() < bound


def test_steps_draw_independently(device):
    assert masks(device, 0.5, [3], steps=4).mean() == pytest.approx(0.5**4, abs=0.003)


def test_the_mean_on_a_ring_stays_near_one(device):
    ring = torch.stack([torch.arange(200_000), torch.arange(200_000).roll(1)]).to(device)
    layer = fastppr.nn.APPNP(10, 0.1, dropout=0.5)
    z = layer(torch.ones(200_000, 1, device=device), torch.cat([ring, ring.flip(0)], 1))
    assert float(z.mean()) == pytest.approx(1, abs=0.03)
    assert z.std() > 0.5 and z.max() < 1000


def test_dropping_everything_leaves_the_teleport(kernels):
    edges, n = awkward_edges(kernels)
    graph = fastppr.Graph(edges, n)
    h = torch.randn(n, 3, device=kernels)
    assert_matches(lambda h: fastppr.appnp(h, graph, 3, 0.25, 1.0), lambda h: h / 4, h)


def test_masks_follow_torchs_generator(device):
    graph, h = fastppr.Graph(*awkward_edges(device)), torch.randn(150, 4, device=device)

    def run():
        return with_gradients(lambda h: fastppr.appnp(h, graph, dropout=0.5), h)

    torch.manual_seed(5)
    first, second = run(), run()
    torch.manual_seed(5)
    assert_same_bits(run(), first)
    assert not torch.equal(first[0], second[0])


def test_sparse_features_replay_their_mask(kernels):
    matrix = sp.random(60, 900, 0.7, "csr", random_state=0)
    thinned = matrix.copy()
    thinned.data *= kept(4, 0, matrix.nnz, 0.25).numpy() / 0.75
    features = fastppr.SparseFeatures(matrix).to(kernels)
    assert_matches(
        lambda w: fastppr.sparse_linear(features, w, 0.25, seed=4),
        lambda w: torch.tensor(thinned.toarray()) @ w,
        torch.randn(900, 33, device=kernels),
    )


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_elementwise_dropout(kernels, relu, dtype):
    x = torch.randn(101, 499, dtype=dtype, device=kernels).t().requires_grad_()
    y = fastppr.dropout(x, 0.2, relu=relu)
    passed = (y != 0).to(dtype)
    assert float(passed.mean()) == pytest.approx(0.4 if relu else 0.8, abs=0.01)
    assert error(y, (x.relu() if relu else x) * passed / 0.8) < 1e-6
    assert error(torch.autograd.grad(y.sum(), x)[0], passed / 0.8) < 1e-6
