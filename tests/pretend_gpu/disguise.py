"""Replaces the parts of torch that tell a GPU from the host."""

import contextlib
import functools

import torch
from torch import Tensor
from torch.utils import _python_dispatch

from fastppr import _C

from .machine import Capture, aten, blocks, is_on_device, is_wrapper, unseen
from .timeline import Stream

GPU = torch.device("cuda", 0)
FACTORIES = ["empty", "zeros", "ones", "full", "arange", "eye", "rand", "randn", "randint"]
FACTORIES += ["randperm", "linspace"]
LIKE_A_TENSOR = ["empty", "zeros", "ones", "full"]
KERNELS = ["chain", "edge_dots", "permute", "drop"]


def _is_gpu(device):
    return isinstance(device, int) or (device is not None and torch.device(device).type == "cuda")


def disguise(machine, patch):
    for part in (_tensors, _factories, _streams, _native_module):
        part(machine, patch)
    # fastppr takes another route under a dispatch mode, so the machine's own must not count.
    modes = torch._C._len_torch_dispatch_stack
    patch(torch._C, "_len_torch_dispatch_stack", lambda: max(modes() - 1, 0))

    @contextlib.contextmanager
    def without_other_modes(_real=_python_dispatch._disable_current_modes):
        was_watching = modes() > 0
        with _real(), machine if was_watching else contextlib.nullcontext():
            yield

    patch(_python_dispatch, "_disable_current_modes", without_other_modes)


def _tensors(machine, patch):
    timeline, real_to, real_device = machine.timeline, Tensor.to, Tensor.device.__get__
    tolist, numpy = Tensor.tolist, Tensor.numpy

    class Transfer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, options, non_blocking):
            ctx.back = (x.device, x.dtype)
            with machine.placing(not blocks(x)):
                copy = real_to(x, **options | {"copy": True})
            machine.downloaded += x.numel() * x.element_size() * bool(blocks(x))
            if non_blocking and blocks(x):  # Until the host waits, the copy holds something else.
                with unseen():
                    arrived = copy.clone()
                    copy.fill_(-7)
                timeline.stream.downloads.append(lambda: copy.data.copy_(arrived))
            elif not (non_blocking and getattr(x.untyped_storage(), "pinned", False)):
                timeline.wait("a transfer")
            return copy

        @staticmethod
        def backward(ctx, grad):
            return grad.to(*ctx.back), None, None

    def to(x, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (args[0].device, args[0].dtype, *args[1:])
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        options = {"dtype": dtype, "copy": copy, "memory_format": memory_format}
        if device is not None and device.type == "meta":
            return real_to(x, device, **options)
        if device is None or _is_gpu(device) == is_on_device(x):
            return real_to(x, **options)
        if is_wrapper(x):
            options = {"device": GPU if _is_gpu(device) else device, "dtype": dtype}
            return x.__torch_dispatch__(aten._to_copy.default, (), (x,), options)
        return Transfer.apply(x, options, non_blocking)

    def to_list(x):
        return tolist(x.detach().cpu())

    def to_numpy(x, force=False):
        if blocks(x) and not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return numpy(x.cpu(), force=force)

    def make_wrapper(*args, device, _real=Tensor._make_wrapper_subclass, **kwargs):
        x = _real(*args, device="cpu" if _is_gpu(device) else device, **kwargs)
        x.claims_the_device = _is_gpu(device)
        return x

    def record_stream(x, stream):
        (block,) = blocks(x)
        block.recorded.add(stream)

    replacements = {
        "device": property(lambda x: GPU if is_on_device(x) else real_device(x)),
        "get_device": lambda x: 0 if is_on_device(x) else -1,
        "is_cuda": property(is_on_device),
        "is_cpu": property(lambda x: x.device.type == "cpu"),
        "to": to,
        "cpu": lambda x: x.to("cpu"),
        "cuda": lambda x: x.to(GPU),
        "tolist": to_list,
        "numpy": to_numpy,
        "record_stream": record_stream,
        "_make_wrapper_subclass": staticmethod(make_wrapper),
    }
    for name, replacement in replacements.items():
        patch(Tensor, name, replacement)


def _factories(machine, patch):
    def make(real, follows_a_tensor, *args, device=None, pin_memory=False, **kwargs):
        if device is None and follows_a_tensor:
            return real(*args, **kwargs)
        with machine.placing(_is_gpu(device)):
            x = real(*args, device="cpu" if _is_gpu(device) else device, **kwargs)
        if pin_memory:
            x.untyped_storage().pinned = True
            machine.pinned[x.data_ptr()] = x.untyped_storage()
        return x

    def from_data(real, *args, device=None, **kwargs):
        x = real(*args, **kwargs)
        return x if device is None else x.to(device)

    for name in FACTORIES:
        patch(torch, name, functools.partial(make, getattr(torch, name), False))
    for name in LIKE_A_TENSOR:
        like, method = getattr(torch, f"{name}_like"), getattr(Tensor, f"new_{name}")
        patch(torch, f"{name}_like", functools.partial(make, like, True))
        patch(Tensor, f"new_{name}", lambda *a, _real=method, **k: make(_real, True, *a, **k))
    for name in ("tensor", "as_tensor", "sparse_coo_tensor"):
        patch(torch, name, functools.partial(from_data, getattr(torch, name)))


def _streams(machine, patch):
    timeline = machine.timeline

    def synchronize(device=None):
        timeline.wait("synchronize", timeline.streams)

    @contextlib.contextmanager
    def on_stream(stream):
        before, timeline.stream = timeline.stream, stream
        try:
            yield
        finally:
            timeline.stream = before

    @contextlib.contextmanager
    def on_device(device):
        index = device if isinstance(device, int) else torch.device(device).index or 0
        before, machine.current_device = machine.current_device, index
        try:
            yield
        finally:
            machine.current_device = before

    @contextlib.contextmanager
    def capturing(capture, stream=None):
        synchronize()
        with on_stream(stream or Stream(timeline)):
            timeline.capture, generator = capture, torch.get_rng_state()
            try:
                yield
            finally:
                timeline.capture = None
                torch.set_rng_state(generator)  # Only replays draw numbers.

    replacements = {
        "device_count": lambda: 1,
        "device": on_device,
        "Stream": lambda device=None: Stream(timeline),
        "current_stream": lambda device=None: timeline.stream,
        "default_stream": lambda device=None: timeline.default_stream,
        "stream": on_stream,
        "synchronize": synchronize,
        "CUDAGraph": lambda: Capture(machine),
        "graph": capturing,
        "is_current_stream_capturing": lambda: timeline.capture is not None,
    }
    for name, replacement in replacements.items():
        patch(torch.cuda, name, replacement)
    patch(torch._C, "_cuda_getDevice", lambda: machine.current_device, raising=False)
    patch(
        torch._C,
        "_cuda_getCurrentRawStream",
        lambda index: timeline.stream.cuda_stream,
        raising=False,
    )


def _native_module(machine, patch):
    class Matrix(_C.Matrix):
        def __init__(self, *fields):
            super().__init__(*fields)
            on_device = any(map(machine.timeline.block_at, fields))
            self.blocks = machine.blocks_at(fields) if on_device else []

    patch(_C, "Matrix", Matrix)
    for name in KERNELS:
        patch(_C, name, functools.partial(machine.launch, getattr(_C, name)))
    patch(_C, "compare", functools.partial(machine.launch_with_flag, _C.compare))
