"""Wrapped features give the dense tensor's answer under every operation."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

import fastppr
from fastppr import SparseFeatures

N, D = 12, 20
seeded = torch.Generator().manual_seed(0)
W, B = torch.randn(D, 5, generator=seeded), torch.randn(5, generator=seeded)
OTHER = torch.randn(N, D, generator=seeded)
IDS, MASK = torch.tensor([3, 3, 0, -1, 7]), torch.arange(N) % 3 == 0
EDGES = torch.randint(N, (2, 40), generator=seeded)
INFINITE = W.index_fill(0, torch.tensor(2), torch.inf)
NAMES = globals() | {"np": np, "F": F, "copy": copy, "pickle": pickle, "fastppr": fastppr}

# One expression to a field. Each is evaluated with x dense and with x wrapped.
READS = """
x @ W; x.mm(W); torch.matmul(x, W); F.linear(x, W.t()); F.linear(x, W.t(), B); F.linear(x, W[:, 0])
F.linear(input=x, weight=W.t(), bias=B); F.linear(OTHER, x); x @ W[:, 0]; OTHER[:, 0] @ x
OTHER.t() @ x; x.t() @ OTHER; x.T @ x; x @ x.mT; OTHER @ x.t(); x @ W.expand(3, D, 5); x @ W[:, :0]
torch.addmm(B, x, W); torch.addmm(B, x, W, beta=0.5, alpha=2); torch.addmm(x, OTHER, W @ W.t())
torch.addmm(x, x, W @ W.t()); torch.addmm(B * torch.nan, x, W, beta=0); torch.mv(x, W[:, 1])
torch.mm(x, W, out=torch.empty(N, 5)); torch.einsum("nd,df->nf", x, W); torch.tensordot(x, W, 1)
x @ INFINITE; x @ (INFINITE * 0); torch.sparse.mm(OTHER.t().to_sparse(), x); x @ W.to_sparse()
(OTHER.t() @ x).view(-1); x.long() @ W.long(); x.double() @ W.double(); x.half() @ W.half()
x + 1; 1 - x; x * OTHER; OTHER / x; x / x.sum(1, keepdim=True); x ** 2; -x; x > 0; x == x; x.exp()
x.abs().log1p(); x.relu(); x.sigmoid(); x.clamp(min=0.5); torch.where(x > 0, x, OTHER); x.isnan()
x.sum(); x.sum(0); x.mean(1); x.std(); x.max(); x.max(1); x.argmax(1); x.norm(); x.cumsum(1)
x.any(); x.count_nonzero(); x.nonzero(); x.unique(); x.sort(stable=True); x.topk(2).values
x.median(); x.softmax(1)
F.normalize(x); F.layer_norm(x, (D,)); F.batch_norm(x, None, None, training=True)
F.pad(x, (1, 2)); F.mse_loss(x, OTHER)
torch.cdist(x, x); torch.linalg.svdvals(x); torch.fft.rfft(x)
F.embedding(IDS.abs(), x); F.embedding(x.bool().long(), W); F.cosine_similarity(x, OTHER)
x[3]; x[-1, 2]; x[2:7]; x[1::3]; x[5:2]; x[-4:]; x[:]; x[:99]; x[...]; x[None]; x[:, 3]; x[:, 2:9]
x[IDS]; x[IDS.int()]; x[IDS, :]; x[IDS, 2:]
x[IDS, IDS]; x[:, IDS]; x[IDS[:0]]; x[MASK]; x[~MASK][1:]
x[EDGES[0]]; x[EDGES[0]] @ W; x[EDGES[0]][3:9]; x[EDGES[0]].double(); reloaded(x[EDGES[0]])
x[[1, 2]]; x[IDS.numpy()]; x[IDS.view(-1, 1)]; x[x > 0]; x[torch.tensor(2)]; x[True]; x[IDS] @ W
x[2:7] @ W; x[1::3].t() @ OTHER[1::3]; x[2:7].reshape(-1); x[2:7][1]; x[1::3].flatten(); x.t()[IDS]
x.index_select(0, IDS.abs()); x.index_select(-2, torch.tensor(1)); x.index_select(1, IDS.abs())
x.narrow(0, 2, 3); x.t()[2:5]; x.gather(1, EDGES[:1, :5]); x.take(IDS); x.masked_select(OTHER > 0)
x.t(); x.t().t(); x.t().contiguous()
x.t().clone(); x.t().double(); x.t().reshape(-1); x.permute(1, 0)
x[2:].as_strided((2, 2), (1, D), 1); torch.as_strided_copy(x[2:4, 5:], (3,), (7,), 1)
x[1::3].stride(); x[2:, 3].storage_offset(); x.t()[1:].is_contiguous()
torch.empty_like(x.t()).stride()
x.transpose(0, 0); x.permute(0, 1); x.view(-1); x.view(N, 4, 5); x.view(torch.int32); x.flatten()
x.unsqueeze(0).expand(2, N, D); x.diagonal(); x.unfold(1, 4, 2); x.as_strided((3, 3), (2, 1), 5)
x.split(5); x.chunk(3, 1); x.unsafe_chunk(2); x.unbind()
list(x); x.flip(0); x.roll(1); x.repeat(2, 1)
torch.cat([x, OTHER], 1); torch.cat([x, x]); torch.stack([x, x]); x.tril(); x.masked_fill(x == 0, 7)
x.clone(); x.detach(); x.data; x.contiguous(); x.cpu(); x.float(); x.double(); x.bfloat16(); x.int()
x.bool(); x.to(torch.complex64); x.to("cpu", torch.float64, copy=True); x.type_as(IDS); x.to(IDS)
x.type(torch.DoubleTensor); x.to("meta")[1:].shape; x.to_dense(); x.to_dense(torch.float64)
x.to_sparse().to_dense(); x.to_sparse_csr().values()
torch.as_tensor(x); torch.asarray(x, copy=True)
torch.zeros_like(x); torch.ones_like(x).add_(x)
x.new_ones(3); OTHER.clone().copy_(x); x.share_memory_()
OTHER.clone().index_add_(0, IDS.abs(), x[IDS]); torch.add(x, 1, out=torch.empty(N, D))
torch._foreach_add([x, OTHER], 1); torch.equal(x, x.clone()); torch.allclose(x, OTHER); 0 in x
x.tolist(); x[0].tolist(); x[0, 0].item(); float(x[1, 1]); f"{x[1, 1]:.2f}"; str(x[0]); len(x)
x.numpy(); np.asarray(x); np.array(x, np.float64)
np.array(x).flags.writeable; np.exp(x); x[1].numpy()
np.from_dlpack(x); torch.from_dlpack(x); x.shape; x.size(-1)
x.dim(); x.numel(); x.stride(); x.t().stride()
x.dtype; x.device; x.layout
x.is_sparse; x.is_contiguous(); x.is_floating_point(); torch.is_tensor(x)
copy.copy(x); copy.deepcopy(x); copy.deepcopy(x[0]); pickle.loads(pickle.dumps(x)); reloaded(x)
reloaded(x.t()); reloaded(x[0])
reloaded(x[IDS].half()); reloaded(x.bool()); torch.nn.Parameter(x) @ W
F.dropout(x, 0.5, training=False); F.dropout(x, 0.0)
F.dropout(x, 1.0); torch.dropout(x, 0.5, False)
fastppr.nn.APPNP(2, 0.1)(x, EDGES)
fastppr.appnp(x, fastppr.Graph(EDGES, N)); fastppr.dropout(x, 0, relu=True)
fastppr.ppnp(x, fastppr.Graph(EDGES, N)); fastppr.smooth(x, fastppr.Graph(EDGES, N), 3, 0.5)
"""
FAULTS = """
x @ W.t(); x @ W.double(); x.half() @ W; F.linear(x, W.t(), B[:2]); torch.addmm(B.double(), x, W)
torch.mm(x, W[:, 0]); torch.mv(x, W); x[N]; x[IDS + N]; x[MASK[1:]]; x[IDS.float()]; x[::-1]
x.index_select(0, IDS); x.transpose(0, 2)
x[::2].view(-1); x.t().view(-1); F.dropout(x, 1.5); F.dropout(x.long(), 0.5)
bool(x); x.narrow(0, 5, N); x.as_strided((2,), (1,), N * D) + 0
"""
WRITES = """
x.add_(1); x += 1; x[0] = 1; x[MASK] = 0; x[:, :3] = 0; x[x > 0] = 2; x[IDS, IDS] = 3; x[5:2] = 1
x[:, 0] *= 2; x.zero_(); x.copy_(OTHER); x.masked_fill_(OTHER > 0, 0); x.div_(x.sum()); x.add_(x)
x[0].zero_(); x[0][1] = 5; x[2:4].mul_(2); x[0] = x[1]; x.index_add_(0, IDS.abs(), x[IDS])
x.t().mul_(2); x.view(-1)[3] = 1; x.data.mul_(2); x.view(torch.int32)[0] = 0; copy.copy(x).zero_()
x.detach().zero_(); x.unbind()[1].zero_(); x.unsafe_chunk(2)[0].zero_(); x.diagonal().fill_(1)
F.relu(x, inplace=True); torch.add(OTHER, 1, out=x); torch.mm(x[:, :5], W[:5], out=x[:, 9:14] + 0)
torch._foreach_zero_([x[0], x[3]]); torch.nn.init.ones_(x); F.dropout(x, 1.0, inplace=True)
x[1::3].contiguous().zero_(); x[1::3].reshape(-1).zero_(); x[IDS].zero_(); x.double().zero_()
x.clone().zero_(); copy.deepcopy(x).zero_(); x[2:].clone()[0].zero_(); x.to(copy=True).zero_()
"""


def fields(table):
    return [field for line in table.strip().splitlines() for field in line.split("; ")]


def reloaded(x):
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def run(code, x, how=eval):
    return how(code, globals() | NAMES | {"x": x})


def assert_same(got, wanted, code):
    if isinstance(wanted, torch.Tensor | np.ndarray):
        got = got.to_dense() if isinstance(got, torch.Tensor) else got
        tolerance = {torch.float16: 1e-2, torch.float32: 1e-4}.get(wanted.dtype)
        torch.testing.assert_close(
            got,
            wanted,
            equal_nan=True,
            msg=lambda text: f"{code}: {text}",
            rtol=tolerance,
            atol=tolerance,
        )
    elif isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, code)
    else:
        assert got == wanted, code


@pytest.fixture(params=["sparse", "dropped", "too dense"])
def pair(request):
    """The wrapped features, and the dense tensor that they stand for."""
    dense = torch.randn(N, D)
    if request.param != "too dense":
        dense = dense.where(torch.rand(N, D) < 0.2, 0).index_fill(0, torch.tensor(5), 0)
    x = SparseFeatures(dense)
    if request.param == "dropped":
        x = F.dropout(x, 0.5)
        dense = 2 * dense * (x @ torch.eye(D) != 0)
    return x, dense


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_every_operation_gives_the_dense_result(pair, mode):
    x, dense = pair
    for code in fields(READS):
        with mode():
            assert_same(run(code, x), run(code, dense), code)


@pytest.mark.filterwarnings("ignore")
def test_gradients_to_the_features_are_the_dense_ones(pair):
    checked = 0
    for code in fields(READS):
        x, dense = (tensor.detach().requires_grad_() for tensor in pair)
        try:
            wanted = torch.autograd.grad(run(code, dense).sin().sum(), dense)
        except (AttributeError, RuntimeError, TypeError, BufferError, ValueError):
            continue  # The result is no tensor, or has no gradient.
        assert_same(torch.autograd.grad(run(code, x).sin().sum(), x), wanted, code)
        checked += 1
    assert checked > 120


@pytest.mark.parametrize("code", fields(FAULTS))
def test_what_the_dense_tensor_refuses_is_refused(pair, code):
    x, dense = pair
    with pytest.raises((RuntimeError, IndexError, ValueError)) as refusal:
        run(code, dense)
    with pytest.raises(refusal.type):
        run(code, x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_reaches_every_view_and_no_copy(pair, mode):
    for code in fields(WRITES):
        seen = []
        for source in pair:
            x = source.clone()
            others = [x.t(), x[2:5], x[:, 0], x.detach(), x.clone(), x[IDS], x.double(), source]
            x.t() @ OTHER, x[2:5] @ W
            with mode():
                run(code, x, exec)
            seen.append([x, x @ W, others[0] @ OTHER, others[1] @ W, *others])
        assert_same(*seen, code)


def test_a_masked_clone_passes_on_the_gradient_of_what_was_written(pair):
    def gradient(x):
        token, x = torch.ones(D, requires_grad=True), x.clone()
        x[MASK] = 0
        x[MASK] += token
        x[1, 2:5] = token[:3].exp()
        return torch.autograd.grad((x @ W).sin().sum(), token)

    assert_same(*map(gradient, pair), "the gradient")


def test_a_write_cannot_change_a_gradient_that_is_still_to_come(pair):
    x, w = pair[0].clone().mul_(1), W.clone().requires_grad_()
    z = x @ w
    x[0].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        z.sum().backward()


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2 * D + 2)), max_size=3), st.data())
def test_any_strided_view_has_the_dense_values(axes, data):
    shape, strides = [size for size, _ in axes], [stride for _, stride in axes]
    room = N * D - sum((size - 1) * stride for size, stride in axes)
    view = (shape, strides, data.draw(st.integers(0, room - 1))) if room > 0 else ([], [], 0)
    dense = torch.arange(N * D * 1.0).view(N, D)
    x = SparseFeatures(dense.to_sparse()).as_strided(*view)
    assert torch.equal(x, dense.as_strided(*view))
    if x.dim() == 2:
        assert torch.equal(x @ torch.eye(shape[1]), dense.as_strided(*view))


@pytest.mark.filterwarnings("ignore")
def test_copies_do_not_reach_the_features(pair):
    x, dense = pair
    for _ in range(7):  # A loop makes them keep their dense matrix.
        for result in (x.to_dense(), x + 0, x.t().contiguous(), x[0].clone(), torch.from_dlpack(x)):
            result.fill_(9)
        x.clone().fill_(9)
        torch.sparse_coo_tensor(
            [range(D)], x[0], is_coalesced=True, check_invariants=True
        ).values().fill_(9)
    assert torch.equal(x, dense)
