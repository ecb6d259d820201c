"""All that differs on a GPU: streams, capture, copies and waits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

_PRECISIONS = {torch.float32: False, torch.float64: True}


def has_kernels(device: torch.device) -> bool:
    return device.type in ("cpu", "cuda")


def on_host(x: Tensor) -> bool:
    """Whether `x` can be read without waiting for a device."""
    return x.is_cpu


def capturing(x: Tensor) -> bool:
    """Whether work on `x` goes into a CUDA graph now, so that nothing can be read back."""
    return x.is_cuda and torch.cuda.is_current_stream_capturing()


def launch(kernel: Callable[..., Any], like: Tensor, *arguments: Any) -> None:
    """Runs a native kernel in the precision of `like`, on its device and the current stream."""
    precision = _PRECISIONS.get(like.dtype)
    if precision is None:
        raise TypeError(f"the kernels take float32 or float64, got {like.dtype}")
    if like.is_cpu:
        kernel((precision, torch.get_num_threads(), -1, 0), *arguments)
    else:
        with torch.cuda.device(like.device):
            stream = torch.cuda.current_stream().cuda_stream
            kernel((precision, 1, like.device.index, stream), *arguments)


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def publish(x: Tensor) -> None:
    """Waits for the work queued on `x`, so that any stream may read it."""
    if x.is_cuda:
        torch.cuda.current_stream(x.device).synchronize()


def empty(like: Tensor, size: int) -> Tensor:
    """A large flat buffer. On the host NumPy makes it, which asks for huge pages."""
    if not like.is_cpu or size == 0:
        return like.new_empty(size)
    return torch.from_numpy(np.empty(size * like.element_size(), np.uint8)).view(like.dtype)


def for_collectives(group: Any, preferred: torch.device | None) -> torch.device:
    """A device whose tensors `group` can exchange."""
    device = torch.device("cuda" if dist.get_backend(group) == "nccl" else "cpu")
    return preferred if preferred is not None and preferred.type == device.type else device
