"""Copies of a module's parameters and buffers, so that its best epoch can be restored.

Tensors are looked up by name each time, because a module may replace them as it runs.
"""

from itertools import chain

import torch
from torch import Tensor, nn

Snapshot = dict[str, Tensor]


def tensors_of(model: nn.Module) -> dict[str, Tensor]:
    return dict(chain(model.named_parameters(), model.named_buffers()))


def take_snapshot(model: nn.Module) -> Snapshot:
    return {name: tensor.detach().clone() for name, tensor in tensors_of(model).items()}


@torch.no_grad()
def restore_snapshot(model: nn.Module, snapshot: Snapshot) -> None:
    """Write in place where possible, so that tensors which share memory still do."""
    for name, tensor in tensors_of(model).items():
        kept = snapshot.get(name)
        if kept is None:
            continue
        if _can_overwrite(tensor, kept):
            tensor.copy_(kept)
        else:
            owner, _, attribute = name.rpartition(".")
            if isinstance(tensor, nn.Parameter):
                kept = nn.Parameter(kept, tensor.requires_grad)
            setattr(model.get_submodule(owner), attribute, kept)


def _can_overwrite(tensor: Tensor, kept: Tensor) -> bool:
    if tensor.layout is not torch.strided or tensor.is_inference():
        return False
    sizes_and_strides = zip(tensor.shape, tensor.stride(), strict=True)
    expanded = any(size > 1 and stride == 0 for size, stride in sizes_and_strides)
    return not expanded and (tensor.shape, tensor.dtype) == (kept.shape, kept.dtype)
