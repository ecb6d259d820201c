"""SparseFeatures have no memory, so what reaches for it gets an error, or a copy that is right.

A failure here may be a crash of the interpreter.
"""

import io
import pickle

import pytest
import safetensors.torch
import torch
import torch.multiprocessing as mp
from torch.utils.data import DataLoader
from torch.utils.dlpack import to_dlpack
from torch.utils.flop_counter import FlopCounterMode

from fastppr import Graph, SparseFeatures

DENSE = torch.eye(4, 100)
REFUSED = """
to_dlpack(x); torch.Tensor.__dlpack__(x); safetensors.torch.save({"x": x}); torch.tensor([x[0, 0]])
plain.data = x; plain.data = x.data; torch.nn.Parameter(plain).data = x; x.data = plain
plain.set_(x); plain.set_(x.untyped_storage()); x.set_(plain); x.set_(plain.untyped_storage())
x.data_ptr(); x.storage(); x.untyped_storage().data_ptr(); x.untyped_storage().tolist()
x.untyped_storage().share_memory_(); x.apply_(abs); plain.map_(x, max); x.numpy()[0] = 1
x.resize_(999); x.t_(); x.unsqueeze_(0); torch.mul(plain[0], 2, out=x.clone())
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "mode", [torch.enable_grad, torch.inference_mode, torch._C.DisableTorchFunction]
)
@pytest.mark.parametrize("rows", [slice(None), slice(1, 3)])
def test_what_reaches_for_their_memory_is_refused_and_changes_nothing(mode, rows):
    x, plain = SparseFeatures(DENSE)[rows], torch.ones_like(DENSE[rows])
    for code in (field for line in REFUSED.strip().splitlines() for field in line.split("; ")):
        if mode is torch._C.DisableTorchFunction and code == "x.storage()":
            continue  # That storage is empty. The mode stands for callers in C++.
        with mode(), pytest.raises((RuntimeError, TypeError, ValueError)):
            exec(
                code,
                {
                    "x": x,
                    "plain": plain,
                    "torch": torch,
                    "to_dlpack": to_dlpack,
                    "safetensors": safetensors,
                },
            )
            pytest.fail(f"{code} was accepted")
        assert torch.equal(x, DENSE[rows]) and (plain == 1).all(), code


def test_data_can_still_be_assigned_under_a_dispatch_mode():
    plain = torch.zeros(2)
    with FlopCounterMode(display=False):
        plain.data = torch.ones(3)
    assert plain.tolist() == [1, 1, 1]


def test_a_module_can_hold_them_as_a_buffer_and_a_parameter():
    module, x = torch.nn.Module(), SparseFeatures(DENSE)
    module.register_buffer("fixed", x.clone())
    module.learned = torch.nn.Parameter(x.clone())
    module.load_state_dict({"fixed": 2 * DENSE, "learned": x})
    module.double()
    assert torch.equal(module.fixed + module.learned, 3 * DENSE.double()) and torch.equal(x, DENSE)


@pytest.mark.parametrize("source", [DENSE, DENSE + 1], ids=["sparse", "too dense"])
def test_loading_to_the_meta_device_gives_the_shape_and_type(source):
    file = io.BytesIO()
    torch.save(SparseFeatures(source.double()), file)
    x = torch.load(io.BytesIO(file.getvalue()), map_location="meta")
    assert x.is_meta and (x.shape, x.dtype) == (source.shape, torch.float64)
    assert (x[1:] @ torch.empty(100, 2, dtype=x.dtype, device="meta")).shape == (3, 2)


def test_values_that_the_constructor_would_refuse_survive_pickling():
    overflowed, missing = SparseFeatures(DENSE * 1e6).half(), SparseFeatures(DENSE)
    missing[0, 1] = torch.nan
    for x in (overflowed, missing):
        torch.testing.assert_close(pickle.loads(pickle.dumps(x)) + 0, x + 0, equal_nan=True)


def test_a_loaders_worker_batches_their_rows():
    x = SparseFeatures(DENSE)
    by_row = DataLoader(x, 3, num_workers=1)
    at_once = DataLoader(x, None, sampler=[[0, 1, 2], [3]], num_workers=1)
    for loader, kind in ((by_row, torch.Tensor), (at_once, SparseFeatures)):
        batches = list(loader)
        assert type(batches[0]) is kind and torch.equal(torch.cat(batches), DENSE)


def send_back(queue, received, *values):
    queue.put(values)
    received.wait(60)  # The parent fetches shared tensors from this process.


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_features_and_graphs_reach_a_new_process_and_come_back(method):
    x, context = SparseFeatures(DENSE), mp.get_context(method)
    features = (x, x.t(), x[1], x[1:3], SparseFeatures(DENSE + 1), x.clone().requires_grad_())
    graphs = [Graph([[0, 1], [1, 2]], 3, [2.0, 3.0], names=names) for names in (None, [*"abc"])]
    queue, received = context.Queue(), context.Event()
    child = context.Process(target=send_back, args=(queue, received, features, graphs))
    child.start()
    try:
        returned, returned_graphs = queue.get(timeout=60)
    finally:
        received.set()
        child.join()
    assert isinstance(returned[0], SparseFeatures) and returned[0].nnz == 4
    assert all(torch.equal(*pair) for pair in zip(returned, features, strict=True))
    assert [graph.names for graph in returned_graphs] == [None, ("a", "b", "c")]
    for graph in returned_graphs:
        assert graph.edges.tolist() == [[0, 1], [1, 2]] and graph.edge_weight.tolist() == [2, 3]
