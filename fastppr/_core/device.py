"""The calls into `torch.cuda`: streams, capture, copies and waits."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .torch_compat import current_gpu, stream_handle

_PRECISIONS = {torch.float32: False, torch.float64: True}
_LEGACY_STREAM = 0  # the handle of torch's default stream, which CUDA refuses to capture


def has_kernels(device: torch.device) -> bool:
    return device.type in ("cpu", "cuda")


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def device_names() -> list[str]:
    """The devices that this machine has."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    return ["cpu", "cuda", *gpus] if gpus else ["cpu"]


def on_host(x: Tensor) -> bool:
    """Whether `x` can be read without waiting for a device."""
    return x.is_cpu


def capturing(x: Tensor) -> bool:
    """Whether work on `x` goes into a CUDA graph now, so that nothing can be read back."""
    return x.is_cuda and torch.cuda.is_current_stream_capturing()


def refuse_capture(x: Tensor, what: str) -> None:
    """Raises before a wait for `x` can spoil a capture, with an error that names no cause."""
    if capturing(x):
        raise RuntimeError(
            f"{what} waits for the GPU, which a CUDA graph cannot do. Before capturing, make the "
            "Graph, or call the layer once with cached=True and the very same tensors"
        )


def launch(
    kernel: Callable[..., Any], like: Tensor, *arguments: Any, dtype: torch.dtype | None = None
) -> None:
    """Runs a kernel on the device of `like` and the current stream, in its type or `dtype`."""
    precision = _PRECISIONS.get(dtype or like.dtype)
    if precision is None:
        raise TypeError(f"the kernels take float32 or float64, got {like.dtype}")
    if like.is_cpu:
        kernel((precision, torch.get_num_threads(), -1, 0), *arguments)
        return
    index = like.get_device()
    where = (precision, 1, index, stream_handle(index))
    if index == current_gpu():
        kernel(where, *arguments)
    else:
        with torch.cuda.device(index):
            kernel(where, *arguments)


class Flag:
    """A word of the host's memory that kernels may set. Leaving its block waits for them."""

    def __init__(self) -> None:
        self._word = ctypes.c_int32()
        self._pinned: Tensor | None = None
        self._last_kernel: torch.cuda.Event | None = None

    def launch(self, kernel: Callable[..., Any], like: Tensor, *arguments: Any) -> None:
        """Runs a kernel that takes the word's address last. All must run on one stream."""
        on_gpu = not like.is_cpu
        if on_gpu and self._pinned is None:
            # A GPU can write to pinned memory, at the same address.
            self._pinned = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=True)
            self._word = ctypes.c_int32.from_address(self._pinned.data_ptr())
        launch(kernel, like, *arguments, ctypes.addressof(self._word), dtype=torch.float32)
        if on_gpu:
            self._last_kernel = torch.cuda.current_stream(like.get_device()).record_event()

    def is_set(self) -> bool:
        """Waits for the flag's own kernels, and not for the work that was queued after them."""
        if self._last_kernel is not None:
            self._last_kernel.synchronize()
            self._last_kernel = None
        return bool(self._word)

    def __enter__(self) -> "Flag":
        return self

    def __exit__(self, *error: object) -> None:
        self.is_set()  # or a kernel could write to memory that has been freed


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> Sequence[Tensor]:
    """Flat arrays on `device`. A GPU gets their bytes end to end in one copy, with no wait."""
    if not is_gpu(device):
        return [torch.from_numpy(array) for array in arrays]
    sizes = [array.nbytes for array in arrays]
    # Only a copy from pinned memory is sure not to wait. torch keeps that memory until it is done.
    staged = torch.empty(sum(sizes), dtype=torch.uint8, device="cpu", pin_memory=True)
    np.concatenate([array.view(np.uint8) for array in arrays], out=staged.numpy())
    return staged.to(device, non_blocking=True).split(sizes)


def download(tensors: Sequence[Tensor], what: str) -> Sequence[Tensor]:
    """Small tensors of one device on the host, for one wait. `what` says who needs them."""
    if on_host(tensors[0]):
        return tensors
    refuse_capture(tensors[0], what)
    copies = [x.to("cpu", non_blocking=True) for x in tensors]
    torch.cuda.current_stream(tensors[0].device).synchronize()
    return copies


class Shared:
    """GPU tensors that outlive the call that made them, so that other streams may come to them.

    torch orders work, and reuses freed memory, as if a tensor were used only on its own stream.
    """

    def __init__(self, device: torch.device, tensors: Iterable[Tensor | None]) -> None:
        self._device, self._tensors = device, [x for x in tensors if x is not None]
        stream = torch.cuda.current_stream(device)
        self._admitted = {stream.cuda_stream}
        # What a capture makes is written by each replay, in memory that the CUDA graph owns.
        self._written = None if torch.cuda.is_current_stream_capturing() else stream.record_event()

    def admit(self, replayed: "set[Shared]") -> None:
        """Lets the current stream read the tensors, without making the host wait.

        A capture holds only their addresses, so in one they are added to `replayed`.
        """
        if self._written is None:
            return
        handle = stream_handle(self._device.index)
        if handle != _LEGACY_STREAM and torch.cuda.is_current_stream_capturing():
            # It cannot wait for an event from outside, and need not: torch.cuda.graph has waited.
            replayed.add(self)
            self._protect(torch.cuda.default_stream(self._device))  # where replays usually run
        elif handle not in self._admitted:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(self._written)
            self._protect(stream)
            self._admitted.add(handle)

    def _protect(self, stream: torch.cuda.Stream) -> None:
        """Once freed, the memory is not reused until all that `stream` then holds has run."""
        for x in self._tensors:
            x.record_stream(stream)


def share(device: torch.device, tensors: Iterable[Tensor | None]) -> Shared | None:
    """For tensors whose last write has just been queued. The host has no streams, and gets None."""
    return Shared(device, tensors) if is_gpu(device) else None


class Replayed:
    """A function that runs eagerly a few times, and from then on as a CUDA graph.

    Every call does the function's work once. Replays return the same tensor, overwritten.
    """

    WARM_UPS = 3  # calls before the capture, so that libraries have made their workspaces

    def __init__(self, function: Callable[[], Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= self.WARM_UPS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._result = self._function()
                torch.cuda.current_stream().wait_stream(self._stream)
                return self._result
            if self._calls == self.WARM_UPS + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._result = self._function()
            self._graph.replay()
            return self._result


def watch_peak(gpu: torch.device) -> Callable[[], int]:
    """A function for the bytes by which torch's peak on `gpu` has since passed its present use."""
    torch.cuda.init()
    torch.cuda.reset_peak_memory_stats(gpu)
    allocated = torch.cuda.memory_allocated(gpu)
    return lambda: torch.cuda.max_memory_allocated(gpu) - allocated


def empty(like: Tensor, size: int) -> Tensor:
    """A large flat buffer. On the host NumPy makes it, which asks for huge pages."""
    if not like.is_cpu or size == 0:
        return like.new_empty(size)
    return torch.from_numpy(np.empty(size * like.element_size(), np.uint8)).view(like.dtype)


def exchanged_by(group: Any) -> list[str]:
    """The types of device whose tensors a process group has a back end for."""
    return [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]


def for_messages(group: Any, preferred: torch.device | None) -> torch.device:
    """Where the ranks of `group` can exchange a few bytes that their hosts will read."""
    if "cpu" in exchanged_by(group):
        return torch.device("cpu")
    return preferred if preferred is not None and is_gpu(preferred) else torch.device("cuda")
