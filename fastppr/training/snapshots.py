"""Copies of a module's parameters and buffers, for its best epoch and for its mean over epochs.

Tensors are looked up by name each time, because a module may replace them as it runs.
"""

import copy
from itertools import chain

import torch
from torch import Tensor, nn

Snapshot = dict[str, Tensor]
LEAST_SHARE = 0.1  # of the newest weights in their mean, which so spans about ten epochs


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


class Average:
    """`model` is a copy of `source` whose parameters are a running mean of that one's.

    It shares the buffers of `source`, such as a batch norm's statistics.
    """

    def __init__(self, source: nn.Module) -> None:
        self.model = copy.deepcopy(source, {id(buffer): buffer for buffer in source.buffers()})
        pairs = zip(self.model.parameters(), source.parameters(), strict=True)
        self._parameters = [(mean, newest) for mean, newest in pairs if newest.requires_grad]
        self._buffers = [
            (copied, original, name)
            for copied, original in zip(self.model.modules(), source.modules(), strict=True)
            for name, _ in original.named_buffers(recurse=False)
        ]

    @torch.no_grad()
    def update(self, epoch: int) -> None:
        """The newest weights' share falls from 1, so the poor first ones are soon forgotten."""
        share = max(4 / (epoch + 3), LEAST_SHARE)
        for mean, newest in self._parameters:
            mean.lerp_(newest, share)
        for copied, original, name in self._buffers:  # A module may have replaced one.
            if getattr(copied, name) is not getattr(original, name):
                setattr(copied, name, getattr(original, name))
