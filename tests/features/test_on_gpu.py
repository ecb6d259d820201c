"""On a GPU, small features cost the host no more than the plain tensor, and others stay sparse."""

import sys

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch.testing import assert_close

import fastppr
from fastppr import SparseFeatures, data, models, training
from fastppr._features import feature_matrix
from fastppr.settings import settings_for

N, D = 40, 30
USES = {
    "dropout": lambda x, layer: F.linear(F.dropout(x, 0.5), layer.weight, layer.bias),
    "torch.dropout": lambda x, layer: torch.dropout(x, 0.5, True) @ layer.weight.t(),
    "evaluation": lambda x, layer: F.linear(F.dropout(x, 0.5, False), layer.weight),
    "PyG's Linear": lambda x, layer: layer(x),
    "@": lambda x, layer: x @ layer.weight.t(),
    "mm": lambda x, layer: x.mm(layer.weight.t()),
}


@pytest.fixture(params=[0.15, 1.0], ids=["sparse", "too dense"])
def dense(request):
    return (torch.rand(N, D) + 1).where(torch.rand(N, D) < request.param, 0)


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.setattr(
        feature_matrix.Entries, "written_out", lambda *_: pytest.fail("it was formed")
    )


def python_calls(function):
    """The functions that run, but not what they do inside the machine or `_core/device.py`."""
    calls, hidden = [], []

    def watch(frame, event, _):
        if event == "call":
            file = frame.f_code.co_filename
            of_the_machine = "pretend_gpu" in file
            if not hidden and not of_the_machine:
                calls.append(frame.f_code.co_name)
            if hidden or of_the_machine or file.endswith("device.py"):
                hidden.append(frame)
        elif event == "return" and hidden:
            hidden.pop()

    sys.setprofile(watch)
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls


def step(use, x, layer):
    z = use(x, layer)
    return z, *torch.autograd.grad(z.sum(), layer.weight)


@pytest.mark.parametrize("name", USES)
def test_small_features_launch_what_the_plain_tensor_does(machine, dense, name):
    layer, seen = pyg.Linear(D, 4).to("cuda"), []
    for x in (dense.cuda(), SparseFeatures(dense).cuda(), SparseFeatures(dense).cuda()[range(N)]):
        step(USES[name], x, layer)
        torch.manual_seed(0)
        machine.reset_counts()
        results = step(USES[name], x, layer)
        seen.append((machine.launches.copy(), machine.waits.copy(), [z.tolist() for z in results]))
    assert seen[0] == seen[1] == seen[2]


@pytest.mark.parametrize("name", USES)
def test_small_features_add_few_python_calls(machine, dense, name):
    layer, x, plain = pyg.Linear(D, 4).to("cuda"), SparseFeatures(dense).cuda(), dense.cuda()
    step(USES[name], x, layer)
    ours, torchs = (python_calls(lambda x=x: step(USES[name], x, layer)) for x in (x, plain))
    assert len(ours) - len(torchs) <= (30 if name == "evaluation" else 25)
    assert "__torch_dispatch__" not in ours


def test_dropout_does_not_hand_out_the_kept_matrix(machine, dense):
    x = SparseFeatures(dense).cuda()
    assert F.dropout(x, 0.5, training=False) is x and F.dropout(x, 0.0) is x


def test_selecting_rows_of_small_features_does_not_wait(machine, dense):
    x, ids, w = SparseFeatures(dense).cuda(), torch.tensor([3, 3, 1]).cuda(), torch.eye(D).cuda()
    machine.reset_counts()
    z = x[ids] @ w
    assert not machine.waits
    for got in (z, fastppr.sparse_linear(x[ids], w)):
        assert_close(got.cpu(), dense[[3, 3, 1]])


def test_sparse_linear_takes_dropped_features(gpu, dense):
    dropped = F.dropout(SparseFeatures(dense).cuda(), 0.5)
    assert torch.equal(fastppr.sparse_linear(dropped, torch.eye(D).cuda()), dropped)


def test_larger_features_stay_sparse(machine, monkeypatch, never_dense):
    monkeypatch.setattr(feature_matrix, "MOST_DENSE_BYTES", 4 * N * D - 1)
    x, w = SparseFeatures(torch.eye(N, D)).cuda(), torch.ones(D, 1).cuda()
    assert (F.dropout(x, 0.5) @ w).cpu().unique().tolist() == [0, 2]
    assert (x[range(N)] @ w).sum() == D


@pytest.mark.parametrize("name", ["appnp", "gcn", "gat", "pprgo"])
def test_the_training_loop_forms_no_dense_matrix(machine, never_dense, name):
    small = data.load("demo").subgraph(torch.arange(0, 2500, 32).numpy())
    settings = settings_for(name, max_epochs=4, hidden=4)
    model = models.build(settings, small.num_features, small.num_classes).to("cuda")
    inputs = training.model_inputs(small, "cuda")
    assert isinstance(inputs[0], SparseFeatures)
    training.fit(model, inputs, small.labels, range(20), range(20, 40), settings)


def test_a_capture_skips_the_zeros_after_an_eager_warm_up(machine):
    x, w = SparseFeatures(torch.eye(N, D)).cuda(), torch.ones(D, 1, device="cuda")
    rows, capture = x[torch.arange(3, device="cuda")], torch.cuda.CUDAGraph()
    rows @ w + (x @ w)[:3]
    machine.reset_counts()
    with torch.cuda.graph(capture):
        dropped, first = F.dropout(x, 0.5) @ w, rows @ w
    assert "chain" in machine.launches
    w.mul_(3)
    capture.replay()
    assert dropped.cpu().unique().tolist() == [0, 6] and first.tolist() == [[3]] * 3


def test_a_matrix_formed_in_a_capture_is_not_kept(machine):
    x = SparseFeatures(torch.eye(N, D)).cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum()
    assert x.sum() == D


@pytest.mark.parametrize("select", [lambda x: x, lambda x: x[range(N)]], ids=["all", "rows"])
def test_the_matrix_is_formed_read_and_freed_on_different_streams(machine, select):
    x, results = select(SparseFeatures(torch.eye(N, D)).cuda()), []
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            results.append(x @ torch.ones(D, 1, device="cuda"))
    del x
    torch.cuda.synchronize()
    assert [z.sum().item() for z in results] == [D, D] and not machine.timeline.faults


def test_views_and_writes_agree_with_the_cpu(gpu, dense):
    x = SparseFeatures(dense).cuda()
    assert_close([x[3].to_dense().cpu(), x[:, 2:9].to_dense().cpu()], [dense[3], dense[:, 2:9]])
    masked, w = x.clone(), torch.ones(D, 1, device="cuda")
    x @ w  # The matrix that this keeps must not take the write.
    masked[:, :4] = 0
    assert_close((masked @ w).cpu(), dense[:, 4:].sum(1, keepdim=True))
    assert_close((x @ w).cpu(), dense.sum(1, keepdim=True))


def test_a_capture_takes_slices_and_masks_a_clone(machine):
    x, capture = SparseFeatures(torch.eye(N, D)).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(capture):
        masked = x.clone()
        masked[:, :4].zero_()
        totals = torch.stack([masked.sum(), x[2:7, 3:].sum()])
    capture.replay()
    assert totals.tolist() == [D - 4, 4]


@pytest.mark.parametrize("product", [torch.mm, fastppr.sparse_linear])
def test_a_write_that_replays_would_miss_is_refused(machine, product):
    x, w = SparseFeatures(torch.eye(N, D)).cuda(), torch.ones(D, 1, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        product(x, w)
    with pytest.raises(RuntimeError, match="has captured"):
        x[0].zero_()
    assert x.clone().zero_().sum() == 0 and x.sum() == D
