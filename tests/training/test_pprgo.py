"""PPRGo against its formulas, on each kind of features, and on several ranks."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

import fastppr
from fastppr import data, models, training
from fastppr.models import pprgo
from fastppr.settings import Settings, settings_for

NODES, FEATURES, CLASSES = 60, 20, 3
INDEX = torch.tensor([7, 2, 29, 7, 11, 40, 3])  # unsorted, with a repeat


@pytest.fixture
def edges():
    """Directed: a ring, so that every node has a source, and random chords."""
    ring = torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
    return torch.cat([ring, torch.randint(NODES, (2, 120))], dim=1)


@pytest.fixture
def x():
    return torch.randn(NODES, FEATURES) * (torch.rand(NODES, FEATURES) < 0.2)


def build(**options):
    return models.PPRGo(models.MLP(FEATURES, CLASSES), **options).eval()


def batched_logits(model, x, graph, index):
    ids, functions = zip(*model.mini_batches(x, graph, index), strict=True)
    return torch.cat(ids), torch.cat([logits() for logits in functions])


@pytest.mark.parametrize("batch_size", [3, 100])
def test_training_logits_sum_the_top_sources_by_their_pagerank(x, edges, batch_size):
    weights = torch.rand(edges.shape[1]) + 0.5
    into = torch.zeros(NODES, NODES).index_put_((edges[1], edges[0]), weights, accumulate=True)
    scores = 0.2 * torch.linalg.inv(torch.eye(NODES) - 0.8 * into / into.sum(1, keepdim=True))
    scores *= scores >= scores.topk(5).values[:, -1:]
    model = build(alpha=0.2, top_k=5, eps=1e-8, batch_size=batch_size)
    ids, logits = batched_logits(model, x, fastppr.Graph(edges, NODES, weights), INDEX)
    assert sorted(ids.tolist()) == sorted(INDEX.tolist())
    expected = scores[ids] @ model.predictor(x)
    assert_close(logits, expected, rtol=1e-4, atol=1e-5)
    gradients = [
        torch.autograd.grad(z.square().sum(), model.parameters()) for z in (logits, expected)
    ]
    assert_close(*gradients, rtol=1e-3, atol=1e-5)


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def mapped_csr(x, folder):
    csr = sp.csr_array(x.numpy())
    parts = [mapped(getattr(csr, n), folder / f"{n}.npy") for n in ("data", "indices", "indptr")]
    return sp.csr_array(tuple(parts), shape=csr.shape)


STORES = {
    "tensor": lambda x, folder: x,
    "SparseFeatures": lambda x, folder: fastppr.SparseFeatures(x.to_sparse()),
    "mapped dense": lambda x, folder: mapped(x.numpy(), folder / "x.npy"),
    "mapped float64 by columns": lambda x, folder: mapped(
        np.asfortranarray(x.double()), folder / "x.npy"
    ),
    "mapped sparse": mapped_csr,
    "SciPy matrix": lambda x, folder: sp.csr_matrix(x.double().numpy()),
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("network", ["ours", "torch's"])
def test_every_kind_of_features_gives_appnp_in_chunks(
    x, edges, store, network, tmp_path, monkeypatch
):
    monkeypatch.setattr(pprgo, "CHUNK_ROWS", 25)
    graph, stored = fastppr.Graph(edges, NODES), STORES[store](x, tmp_path)
    model = build(K=3, alpha=0.3)
    if network == "torch's":
        model.predictor = torch.nn.Linear(FEATURES, CLASSES)
    expected = fastppr.appnp(model.predictor(x), graph, 3, 0.3)
    assert_close(training.predict(model, (stored, graph)), expected)
    assert_close(*(batched_logits(model, rows, graph, INDEX) for rows in (stored, x)))


def test_node_names_do_not_change_which_nodes_are_meant(x, edges):
    model, graph = build(), fastppr.Graph(edges, NODES)
    named = fastppr.Graph(edges, NODES, names=list(reversed(range(NODES))))
    assert_close(*(batched_logits(model, x, given, INDEX) for given in (named, graph)))


class Watched(np.ndarray):
    """An array that notes which of its rows are read."""

    def __getitem__(self, rows):
        self.reads.append(np.arange(len(self))[rows])
        return np.asarray(self)[rows]


def test_training_reads_only_the_top_neighbours_of_labelled_nodes(x, edges):
    graph, watched = fastppr.Graph(edges, NODES), x.numpy().view(Watched)
    watched.reads = []
    labels = np.arange(NODES) % CLASSES
    training.fit(build(top_k=4), (watched, graph), labels, [5, 6], [30], Settings(max_epochs=3))
    top = fastppr.pagerank_matrix(graph, [5, 6, 30], 0.1, 1e-4, 4, reverse=True)
    assert set(np.concatenate(watched.reads)) == set(top.col_indices().tolist())
    assert len(watched.reads) == 2  # The rows are kept between epochs.


def test_mini_batches_learn_the_same_whether_their_rows_are_kept_or_read_again(monkeypatch):
    demo = data.load("demo")
    problem, split = training.Problem(demo), data.paper_split(demo, per_class=100)
    settings = settings_for("pprgo", batch_size=64, max_epochs=5, weight_decay=5e-4)
    kept = training.train_and_test(problem, settings, split)
    monkeypatch.setattr(pprgo, "KEPT_BYTES", 0)
    read_again = training.train_and_test(problem, settings, split)
    assert kept.accuracy > 0.75
    assert_close(kept.model.state_dict(), read_again.model.state_dict(), rtol=0, atol=0)


def test_each_epoch_updates_once_for_each_batch_in_a_new_order(x, edges):
    model, sizes = build(batch_size=2, top_k=1), []
    model.predictor.register_forward_pre_hook(lambda _, rows: sizes.append(float(rows[0].sum())))
    settings = Settings(stopping="none", max_epochs=2)
    inputs = x + 1, fastppr.Graph(edges, NODES)
    training.fit(model, inputs, np.arange(NODES) % CLASSES, np.arange(20), settings=settings)
    first, second = sizes[:10], sizes[10:]
    assert first != second and sorted(first) == sorted(second)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda x: sp.csc_array(x.numpy()), "SciPy CSR matrix, got csc_array"),
        (lambda x: x.to_sparse(), "got torch.sparse_coo"),
        (lambda x: x[1:], r"shape \[60, D\]"),
        (lambda x: x.numpy() * 1j, "real numbers"),
        (lambda x: sp.csr_array(x.numpy() * np.nan), "finite"),
        (lambda x: x.numpy() * np.nan, "finite"),
    ],
)
def test_unusable_features_are_refused(x, edges, spoil, message):
    with pytest.raises((TypeError, ValueError), match=message):
        training.predict(build(), (spoil(x), fastppr.Graph(edges, NODES)))


def test_the_ranks_of_the_ddp_example_share_the_nodes_and_agree():
    example = Path(__file__).parents[2] / "examples" / "pprgo_ddp.py"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*launcher, "--local-addr=127.0.0.1", "--nproc-per-node=2", example, "--epochs=30"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    first, second = re.findall(
        r"trained on 50 nodes: best epoch (\d+), .* ([\d.]+)%", result.stdout
    )
    assert first == second and float(first[1]) > 60
