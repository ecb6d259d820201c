"""When SparseFeatures form their dense matrix, how much of it, and whether they say so."""

import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg

from fastppr import SparseFeatures
from fastppr._features import feature_matrix

N, D = 40, 30
EDGES = torch.stack([torch.arange(9 * N) % N, torch.arange(9 * N) // 9])


@pytest.fixture
def x():
    return SparseFeatures(torch.eye(N, D))


@pytest.fixture
def formed(monkeypatch):
    """The number of elements in each dense matrix that is formed."""
    sizes, write_out = [], feature_matrix.Entries.written_out

    def counted(*args):
        dense = write_out(*args)
        sizes.append(dense.numel())
        return dense

    monkeypatch.setattr(feature_matrix.Entries, "written_out", counted)
    return sizes


def warnings_of(step, epochs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(epochs):
            step()
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "code",
    [
        "x[3]",
        "x[-1, 2]",
        "x[:, 3]",
        "x[3:5, 2:9]",
        "x[::13]",
        "x.t()[:, 3]",
        "x[torch.tensor(3)]",
        "x[[3]]",
        "x[None, 3]",
        "x.view(-1)[35:40]",
        "x.unbind()[3]",
        "next(iter(x))",
        "x.split(2)[1]",
    ],
)
def test_a_slice_costs_its_own_size(x, formed, code):
    wanted = eval(code, {"x": torch.eye(N, D), "torch": torch})
    assert torch.equal(eval(code), wanted) and formed == [wanted.numel()]


def masked(x):
    x = x.clone()
    x[:, torch.arange(D) < 3] = 0


@pytest.mark.parametrize(
    ("operation", "step"),
    [
        ("aten.sum", lambda x: x.sum(1)),
        ("aten.add", lambda x: F.dropout(x, 0.5) + 1),
        ("aten.index_put_", masked),
        ("aten.scatter_add_", lambda x: pyg.SAGEConv(D, 2)(x, EDGES)),
        ("aten.relu", lambda x: [part.relu() for part in x.split(8)]),
    ],
)
def test_a_loop_that_makes_them_dense_is_told_once(x, operation, step):
    assert warnings_of(lambda: step(x), 3) == []
    (message,) = warnings_of(lambda: step(x), 12)
    assert f"because of {operation}," in message


def test_training_on_features_that_were_written_to_is_told(x):
    x[0] = 0
    (message,) = warnings_of(lambda: x @ torch.ones(D, 1), 12)
    assert "because of aten.fill_," in message


def test_sparse_steps_rows_and_requests_for_a_copy_are_not_warned_about(x):
    def epoch():
        return F.dropout(x.clone(), 0.5) @ torch.ones(D, 1), x[3].sum(), x.to_dense()

    assert warnings_of(epoch, 20) == []


@pytest.mark.parametrize(("limit", "times"), [(4 * N * D, 5), (4 * N * D - 1, 12)])
def test_only_a_loop_keeps_the_matrix_and_only_a_small_one(x, formed, monkeypatch, limit, times):
    monkeypatch.setattr(feature_matrix, "MOST_DENSE_BYTES", limit)
    warnings_of(x.sum, 12)
    assert len(formed) == times
