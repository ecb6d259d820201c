"""Sizes past 2³¹. They need about 20 GB of memory and minutes, so `make test-huge` runs them."""

import os

import numpy as np
import pytest
import torch

import fastppr

pytestmark = pytest.mark.skipif(not os.environ.get("FASTPPR_HUGE"), reason="run by make test-huge")


def test_more_than_two_billion_entries(device, tmp_path):
    count = 2**31 + 1000
    # A sparse file of zeros: every edge is the loop (0, 0) but the last few.
    edges = np.memmap(tmp_path / "edges", np.int32, "w+", shape=(2, count))
    edges[:, -3:] = [[0, 1, 2], [1, 2, 2]]
    graph = fastppr.Graph(edges, 3, self_loops="none", normalize="none", copy=False).to(device)
    h = torch.tensor([[1.0], [10.0], [100.0]], dtype=torch.float64, device=device)
    assert fastppr.propagate(h, graph, [0, 1]).flatten().tolist() == [count - 3, 1, 110]
    z = fastppr.propagate(h, graph, [0, 1], dropout=0.5)
    assert float(z[0]) == pytest.approx(count, rel=2e-4) and float(z[0]) != count - 3


def test_more_than_two_billion_features(device):
    n, width = 2**17, 2**14 + 3
    ring = torch.stack([torch.arange(n), torch.arange(n).roll(1)])
    graph = fastppr.Graph(ring.to(device), self_loops="none")
    rows, columns = torch.arange(n, device=device).float(), torch.arange(width, device=device) % 7
    z = fastppr.propagate(rows[:, None] + columns, graph, [0, 0, 1])
    for row in (0, n // 2, n - 3, n - 1):
        assert torch.equal(z[row], (row + 2) % n + columns.float())
