"""What SparseFeatures run without the dense matrix, alone and under torch's and PyG's tools."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Batch, Data

import fastppr
from fastppr import SparseFeatures
from fastppr._features.feature_matrix import Entries

N, D = 40, 30


def mostly_zeros(rows=N):
    return (torch.rand(rows, D) + 1).where(torch.rand(rows, D) < 0.15, 0)


@pytest.fixture
def dense():
    return mostly_zeros()


@pytest.fixture
def x(dense):
    return SparseFeatures(dense)


@pytest.fixture
def never_dense(monkeypatch):
    monkeypatch.setattr(
        Entries, "written_out", lambda *_: pytest.fail("the dense matrix was formed")
    )


def written_out(x):
    return x @ torch.eye(D, dtype=x.dtype)


def with_gradient(function, w):
    w = w.detach().requires_grad_()
    z = function(w)
    return z, *torch.autograd.grad(z.float().sin().sum(), w)


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.clone,
        torch.Tensor.numpy,
        lambda x: x.t().contiguous().t(),
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        torch.Tensor.to_sparse_csc,
        lambda x: sp.csc_array(x.numpy()),
        lambda x: sp.coo_matrix(x.numpy()),
        SparseFeatures,
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.bool])
def test_every_kind_of_matrix_keeps_its_values_and_type(dense, convert, dtype):
    wanted = dense.to(dtype)
    x = SparseFeatures(convert(wanted))
    assert_close(x.to_dense(), wanted)
    assert x.nnz == wanted.count_nonzero()


@pytest.mark.parametrize("source", [torch.eye(9), torch.ones(9, 9)])
def test_the_source_is_copied(source):
    x, wanted = SparseFeatures(source), source.clone()
    source.add_(1)
    assert torch.equal(x, wanted)


@pytest.mark.parametrize(("filled", "stored"), [(40, 40), (41, 100)])
def test_up_to_two_fifths_of_a_dense_matrix_are_held_as_entries(filled, stored):
    assert SparseFeatures((torch.arange(100) < filled).view(10, 10)).nnz == stored


def test_repeated_entries_add_up_and_are_dropped_together():
    x = SparseFeatures(sp.coo_array((np.ones(400), (np.arange(400) % 200, [0] * 400))))
    assert F.dropout(x, 0.5).unique().tolist() == [0, 4]


@pytest.mark.parametrize(
    ("message", "matrix"),
    [
        ("a tensor, an array or a SciPy matrix", [[1.0]]),
        ("a tensor, an array or a SciPy matrix", ()),
        (r"shape \[N, D\]", torch.ones(3)),
        ("must be real", torch.eye(2) * 1j),
        ("require grad; leave learned features unwrapped", torch.eye(2, requires_grad=True)),
        (r"element \[1, 0\] is nan", torch.tensor([[1, 1], [torch.nan, 1]])),
        (r"element \[0, 7\] is inf", F.pad(torch.tensor([[torch.inf]]), (7, 0))),
    ],
)
def test_bad_matrices_are_named(message, matrix):
    with pytest.raises((TypeError, ValueError), match=message):
        SparseFeatures(matrix)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (5, 5)])
def test_matrices_without_entries(shape):
    x, w = SparseFeatures(torch.zeros(shape)), torch.randn(shape[1], 3)
    got = with_gradient(lambda w: F.dropout(x, 0.5)[1:] @ w, w)
    assert_close(got, with_gradient(lambda w: torch.zeros(shape)[1:] @ w, w))


PRODUCTS = {
    "@": lambda x, w: x @ w,
    "mm": torch.mm,
    "linear": lambda x, w: F.linear(x, w.t().contiguous()),
    "linear with bias": lambda x, w: F.linear(x, w.t().contiguous(), w[0]),
    "vector": lambda x, w: x @ w[:, 0],
    "rows": lambda x, w: x[3:][torch.arange(N - 3) % 2 == 0][[4, 4, -1], :] @ w,
    "repeated rows": lambda x, w: x[torch.arange(2 * N) % N] @ w,
    "columns": lambda x, w: x[1::2, 3:20] @ w[3:20] + x.t()[5:9].t()[::2] @ w[5:9],
    "factories": lambda x, w: x @ w + x.new_full((7,), 2) + torch.ones_like(x) @ w,
    "copies": lambda x, w: x.clone().detach().double().float().contiguous().to("cpu") @ w,
    "checkpoint": lambda x, w: checkpoint(torch.mm, x, w, use_reentrant=False),
}


@pytest.mark.parametrize("p", [0.0, 0.4])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_and_their_gradients_are_fused(x, name, p, never_dense):
    x, w, product = F.dropout(x, p), torch.randn(D, 7), PRODUCTS[name]
    wanted = with_gradient(lambda w: product(written_out(x), w), w)
    assert_close(with_gradient(lambda w: product(x, w), w), wanted, rtol=1e-4, atol=1e-4)
    with torch.inference_mode():
        assert_close(product(x, w), wanted[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Linear(D, 4),
        lambda: torch.nn.LazyLinear(4),
        lambda: pyg.Linear(D, 4),
        lambda: pyg.Linear(-1, 4),
        lambda: pyg.MLP([D, 8, 4]),
    ],
)
def test_linear_modules_are_fused(x, dense, make, never_dense):
    layer = make()
    assert_close(layer(x), layer(dense))
    torch.nn.Sequential(torch.nn.Dropout(0.5), layer)(x).square().sum().backward()
    assert all(weight.grad is not None for weight in layer.parameters())


@pytest.mark.parametrize("kind", [pyg.GCNConv, pyg.GATConv, pyg.GATv2Conv, pyg.TransformerConv])
def test_pygs_layers_are_fused(x, dense, kind, never_dense):
    layer, edges = kind(-1, 4), torch.randint(N, (2, 90))
    assert_close(layer(x, edges), layer(dense, edges))


@pytest.mark.parametrize("kind", [pyg.SAGEConv, pyg.GraphConv, pyg.TAGConv])
def test_layers_that_aggregate_first_get_the_dense_result(x, dense, kind):
    layer, edges = kind(D, 4), torch.randint(N, (2, 90))
    assert_close(layer(x, edges), layer(dense, edges))


@pytest.mark.parametrize("drop", [F.dropout, lambda x, p: torch.dropout(x, p, True)])
@pytest.mark.parametrize("density", [0.2, 1.0])
def test_dropout_has_one_mask_of_the_right_rate(drop, density):
    dense = (torch.rand(3000, D) + 1).where(torch.rand(3000, D) < density, 0)
    x = SparseFeatures(dense)
    dropped = drop(x, 0.25)
    seen = written_out(dropped)
    assert_close(seen, (dense / 0.75).where(seen != 0, 0))
    assert seen.count_nonzero() / dense.count_nonzero() == pytest.approx(0.75, abs=0.015)
    for again in (dropped.to_dense(), written_out(dropped), pickle.loads(pickle.dumps(dropped))):
        assert_close(again + 0, seen)
    assert not torch.equal(drop(x, 0.25), seen)
    twice = written_out(drop(dropped, 0.5))
    assert_close(twice, (2 * seen).where(twice != 0, 0))
    assert twice.count_nonzero() / seen.count_nonzero() == pytest.approx(0.5, abs=0.015)


def test_dropout_follows_torchs_generator(x, never_dense):
    def step(w):
        return F.dropout(x, 0.5) @ w

    w = torch.randn(D, 3)
    with torch.random.fork_rng():
        wanted = with_gradient(step, w)
    assert_close(with_gradient(lambda w: checkpoint(step, w, use_reentrant=False), w), wanted)


def test_selected_rows_do_not_follow_their_index(x, dense):
    ids = torch.arange(2 * N) % N
    rows, wanted = x[ids], dense[ids]
    ids.zero_()
    assert_close([rows.to_dense(), written_out(rows)], [wanted, wanted])


def test_a_gradient_through_dropout_reaches_the_zeros(x, dense):
    (grad,) = torch.autograd.grad(F.dropout(x.requires_grad_(), 0.5).sum(), x)
    assert grad[dense == 0].unique().tolist() == [0, 2]


@pytest.mark.parametrize("p", [0.0, 0.5])
def test_autocast(x, p, never_dense):
    x, w = F.dropout(x, p), torch.randn(7, D)
    dense = written_out(x)
    with torch.autocast("cpu"):
        got, wanted = (with_gradient(lambda w, x=x: F.linear(x, w), w) for x in (x, dense))
    assert got[0].dtype is torch.bfloat16
    assert_close(got, wanted, rtol=0.02, atol=0.05)


TRANSFORMS = {
    "grad": lambda f, w: torch.func.grad(f)(w),
    "hessian": lambda f, w: torch.func.hessian(f)(w),
    "jvp": lambda f, w: torch.func.jvp(f, (w,), (w.cos(),)),
    "vmap": lambda f, w: torch.vmap(torch.func.grad(f))(torch.stack([w, 2 * w])),
    "second order": lambda f, w: torch.autograd.functional.hvp(f, w, w.cos()),
    "functionalize": lambda f, w: torch.func.functionalize(f)(w),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(x, name):
    x, w = F.dropout(x.double(), 0.5), torch.randn(D, 2).double()
    got, wanted = (
        TRANSFORMS[name](lambda w, x=x: (x[2:] @ w).sin().sum() + (x @ w).cos().sum(), w)
        for x in (x, written_out(x))
    )
    assert_close(got, wanted)


def test_transforms_over_the_features(x, dense):
    for transform in (torch.vmap, torch.func.grad):
        function = transform(lambda x: x.sin().sum())
        assert_close(function(x), function(dense))
    masks = torch.vmap(lambda _: F.dropout(x, 0.5), randomness="different")(torch.zeros(2))
    assert not torch.equal(*masks)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(D, 5)

    def forward(self, x):
        return self.linear(F.dropout(x, 0.5, self.training)).sin() + x[:, :5] + x[1:3].sum()


TRACERS = {
    "trace": lambda net, x: torch.jit.trace(net, x, check_trace=False),
    "script": lambda net, x: torch.jit.script(net),
    "make_fx": lambda net, x: make_fx(net)(x),
    "pre-dispatch": lambda net, x: make_fx(net, pre_dispatch=True)(x),
    "export": lambda net, x: torch.export.export(net, (x,)).module(),
    "compile": lambda net, x: torch.compile(net, fullgraph=True, backend="aot_eager"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TRACERS)
def test_a_traced_program_reads_the_features_that_it_is_given(x, name):
    if name == "export" and torch.__version__ < "2.11":
        pytest.skip("torch 2.8 cannot export with a tensor subclass of this kind as input")
    net, other = Net().eval(), mostly_zeros()
    program = TRACERS[name](net, x)
    assert_close(program(x), net(x.to_dense()))
    for given in (other, torch.rand(N, D)):
        assert_close(program(SparseFeatures(given)), net(given))
    assert_close(program(other), net(other))
    assert not torch.equal(*(TRACERS[name](net.train(), x)(x) for _ in range(2)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["trace", "make_fx", "pre-dispatch", "compile"])
def test_traced_sparse_linear_reads_the_features_that_it_is_given(x, name):
    w, other = torch.randn(D, 3), SparseFeatures(mostly_zeros())

    def product(x):
        return fastppr.sparse_linear(x, w, 0.5, seed=3)

    program = TRACERS[name](product, x)
    assert_close([program(x), program(other)], [product(x), product(other)])


def saved_and_loaded(name, module, example):
    file = io.BytesIO()
    if name == "trace":
        torch.jit.save(torch.jit.trace(module, example), file)
        return torch.jit.load(io.BytesIO(file.getvalue()))
    torch.export.save(torch.export.export(module, (example,)), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["trace", "export"])
@pytest.mark.parametrize("product", [torch.mm, fastppr.sparse_linear])
def test_saved_programs_hold_features_as_constants(x, dense, name, product, request):
    class Holder(torch.nn.Module):
        def forward(self, w):
            return product(self.x, w)

    if product is fastppr.sparse_linear:
        request.getfixturevalue("never_dense")
    holder, w = Holder(), torch.randn(D, 3)
    holder.x = x
    assert_close(saved_and_loaded(name, holder, w)(2 * w), dense @ (2 * w))


class Holder(torch.nn.Module):
    def forward(self, w):
        return self.x @ w


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[0]], ids=["features", "view"])
def test_torchscript_refuses_to_save_a_module_that_holds_features(x, dense, view):
    buffered, plain, w = Holder().eval(), Holder(), torch.randn(D, 3)
    buffered.register_buffer("x", view(x))
    plain.x = view(x)
    scripted = [torch.jit.script(module) for module in (buffered, plain)]
    for program in (*scripted, torch.jit.trace(buffered, w), torch.jit.freeze(scripted[0])):
        assert_close(program(w), view(dense) @ w)
        with pytest.raises(RuntimeError, match='storage on different device "meta"'):
            torch.jit.save(program, io.BytesIO())


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled_training_is_fused(x, dense, backend, never_dense):
    @torch.compile(fullgraph=True, backend=backend)
    def step(x, w):
        dropped = F.dropout(x, 0.5)
        return F.linear(dropped, w), dropped

    w = torch.randn(5, D, requires_grad=True)
    (z, dropped), (other, _) = step(x, w), step(x, w)
    seen = written_out(dropped)
    assert_close(seen, (2 * dense).where(seen != 0, 0))
    assert not torch.equal(z, other)
    wanted = with_gradient(lambda w: F.linear(seen, w), w)
    assert_close((z, *torch.autograd.grad(z.sin().sum(), w)), wanted)


def test_compiled_code_takes_new_sizes():
    net = Net().eval()
    compiled = torch.compile(net, fullgraph=True, backend="aot_eager", dynamic=True)
    for dense in (mostly_zeros(17), mostly_zeros(23)):
        assert_close(compiled(SparseFeatures(dense)), net(dense))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("view", [lambda x: x[2:9], lambda x: x[3], lambda x: x.t().t()])
def test_compiled_code_takes_views(x, dense, view):
    w = torch.randn(D, 3)
    compiled = torch.compile(lambda x: (x @ w).sin(), fullgraph=True, backend="aot_eager")
    assert_close(compiled(view(x)), (view(dense) @ w).sin())
    torch.compiler.reset()


def test_compiled_code_masks_a_clone_and_writes_to_its_input(x, dense):
    def masked(x):
        x = x.clone()
        x[:, :3] = 0
        return x

    def doubled(x):
        x[1].mul_(2)
        return x + 1

    assert_close(torch.compile(masked, fullgraph=True, backend="aot_eager")(x), masked(dense))
    assert_close(torch.compile(doubled, backend="aot_eager")(x), doubled(dense))
    assert torch.equal(x, dense)


def test_compiled_code_sees_a_later_write_to_features_that_it_holds(x, dense):
    w = torch.randn(D, 3)
    compiled = torch.compile(lambda: x @ w, fullgraph=True, backend="aot_eager")
    assert_close(compiled(), dense @ w)
    x[0] = dense[0] = 3
    assert_close(compiled(), dense @ w)


def test_compiled_evaluation_is_fused(x, dense, never_dense):
    net = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(D, 3)).eval()
    assert_close(torch.compile(net, fullgraph=True, backend="aot_eager")(x), net(dense))


def test_features_can_be_wrapped_inside_compiled_code(dense):
    w = torch.randn(D, 3)
    compiled = torch.compile(lambda dense: SparseFeatures(2 * dense) @ w, backend="eager")
    assert_close(compiled(dense), 2 * dense @ w)


def test_distributed_data_parallel(x, dense, never_dense, monkeypatch):
    layer = torch.nn.Linear(D, 3)
    wanted = torch.autograd.grad(layer(dense).sin().sum(), layer.weight)[0]
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        torch.nn.parallel.DistributedDataParallel(layer)(x).sin().sum().backward()
        monkeypatch.undo()
        torch.distributed.all_reduce(x)
        assert torch.equal(x, dense)
    finally:
        torch.distributed.destroy_process_group()
    assert_close(layer.weight.grad, wanted)


def test_features_stay_sparse_in_pygs_data(x, dense, never_dense):
    data, ids = Data(x=x, edge_index=torch.randint(N, (2, 90))), torch.tensor([7, 2, 30])
    assert (data.num_nodes, data.num_features) == (N, D) and data.validate()
    assert f"x=[{N}, {D}]" in repr(data)
    copies = (data.to("cpu"), data.clone(), copy.deepcopy(data), pickle.loads(pickle.dumps(data)))
    for moved in (*copies, data.contiguous().detach().share_memory_()):
        assert isinstance(moved.x, SparseFeatures)
        assert_close(written_out(moved.x), dense)
    for subset in (ids, torch.arange(N) > 25):
        part = data.subgraph(subset).x
        assert isinstance(part, SparseFeatures)
        assert_close(written_out(part), dense[subset])


def test_pygs_batches_and_transforms(x, dense):
    from torch_geometric.transforms import FeaturePropagation, NormalizeFeatures

    assert_close(Batch.from_data_list([Data(x=x)] * 2).x, dense.repeat(2, 1))
    assert_close(*(NormalizeFeatures()(Data(x=features)).x for features in (x, dense)))
    fill, edges = FeaturePropagation(dense > 1.9), torch.randint(N, (2, 90))
    assert_close(*(fill(Data(x=features, edge_index=edges)).x + 0 for features in (x, dense)))


def test_sparse_linear_takes_features_that_are_held_densely():
    dense = torch.rand(N, D) + 1
    x = SparseFeatures(dense)
    assert x.nnz == N * D
    first, again = (fastppr.sparse_linear(x, torch.eye(D).double(), 0.5, seed=1) for _ in range(2))
    assert torch.equal(first, again) and 0.4 < (first == 0).float().mean() < 0.6
    assert_close(first, (2 * dense.double()).where(first != 0, 0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("convert", [lambda layer: layer, torch.jit.script])
def test_the_dropout_module(convert):
    layer, x = convert(fastppr.nn.Dropout(0.2)), torch.rand(100, 100).add(1).requires_grad_()
    y = layer(x)
    assert (y != 0).float().mean() == pytest.approx(0.8, abs=0.02)
    assert_close(y, (x / 0.8).where(y != 0, 0))
    assert_close(torch.autograd.grad(y.sum(), x)[0], (y != 0) / 0.8)
    assert torch.equal(layer.eval()(x), x)


def test_the_dropout_module_uses_the_kernels_unless_in_place(x, never_dense):
    ones = torch.ones(50)
    with torch.random.fork_rng():
        wanted = fastppr.dropout(ones, 0.5)
    assert torch.equal(fastppr.nn.Dropout()(ones), wanted)
    assert isinstance(fastppr.nn.Dropout()(x), SparseFeatures)
    assert fastppr.nn.Dropout(inplace=True)(ones) is ones and ones.min() == 0


@pytest.mark.filterwarnings("ignore")
def test_files_that_version_0_2_wrote():
    folder = Path(__file__).parent / "version_0_2"
    stored = torch.load(folder / "features.pt", weights_only=True)
    assert [type(x) for x in stored.values()] == [SparseFeatures] * 2
    assert_close(stored["full"].to_dense(), torch.arange(6.0).view(2, 3))
    assert_close(stored["counts"].to_dense(), 3 * torch.eye(2, 9, dtype=torch.int64))
    # This is sparse_linear(x, w, 0.5, seed=1), traced with x as an input.
    program, x, w = torch.jit.load(folder / "traced.pt"), SparseFeatures(torch.eye(9)), torch.eye(9)
    assert_close(program(x, w), fastppr.sparse_linear(x, w, 0.5, seed=1))
