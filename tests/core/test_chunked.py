import numpy as np
import pytest
import torch
from support import random_edges

from fastppr import Graph, SparseFeatures, appnp, appnp_chunked
from fastppr._features.feature_matrix import Entries
from fastppr.functional import chunked

N = 200
COLUMN = chunked.COPIES * 4 * N


@pytest.mark.parametrize("columns", [4, 9, 40, 1000])
def test_host_features_give_the_same_bits(device, columns, monkeypatch):
    graph, h = Graph(random_edges(N, 900, device), N), torch.randn(N, 70)
    torch.manual_seed(1)
    wanted, widths = appnp(h.to(device), graph, dropout=0.5).cpu(), []
    monkeypatch.setattr(
        chunked, "appnp", lambda x, *a, **k: widths.append(x.shape[1]) or appnp(x, *a, **k)
    )
    torch.manual_seed(1)
    assert torch.equal(appnp_chunked(h, graph, dropout=0.5, memory_budget=columns * COLUMN), wanted)
    assert max(widths) <= columns


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_from_file_to_file(tmp_path, dtype):
    graph, h = Graph(random_edges(N, 900), N), torch.randn(N, 21).numpy().astype(dtype)
    np.save(tmp_path / "h.npy", h)
    out = np.lib.format.open_memmap(tmp_path / "z.npy", "w+", dtype, h.shape)
    appnp_chunked(
        np.load(tmp_path / "h.npy", "r"), graph, memory_budget=8 * COLUMN, out=out
    ).flush()
    assert np.array_equal(np.load(tmp_path / "z.npy"), appnp(torch.tensor(h), graph).numpy())


@pytest.mark.filterwarnings("error::UserWarning:fastppr")
def test_sparse_features_are_made_dense_a_chunk_at_a_time(device, monkeypatch):
    graph, h = Graph(random_edges(N, 900, device), N), torch.randn(N, 70).sub(1.5).relu()
    features, widths, write_out = SparseFeatures(h).to(device), [], Entries.written_out
    monkeypatch.setattr(
        Entries, "written_out", lambda self, *a: widths.append(self.shape[1]) or write_out(self, *a)
    )
    for _ in range(6):
        z = appnp_chunked(features, graph, memory_budget=16 * COLUMN)
    assert torch.equal(z, appnp(h.to(device), graph)) and max(widths) == 16


def test_refusals(tmp_path):
    graph, h = Graph(random_edges(N, 900), N), torch.randn(N, 8)
    np.save(tmp_path / "h.npy", h.numpy())
    same_file = [np.load(tmp_path / "h.npy", mode) for mode in ("r", "r+")]
    for message, given, out, budget in (
        ("at least 25,600 bytes", h, None, 1000),
        ("shares memory", h, h.numpy(), 10**6),
        ("shares memory", *same_file, 10**6),
        (r"shape \[200, 8\]", h, h[:, :4].clone(), 10**6),
        ("plain tensor", h, SparseFeatures(h), 10**6),
        ("h's type", h, h.double(), 10**6),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            appnp_chunked(given, graph, memory_budget=budget, out=out)
