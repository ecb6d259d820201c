"""Running epochs so that a GPU never waits for Python.

An epoch on a small graph is dozens of kernels of a few microseconds, so it is replayed as one CUDA
graph. Early stopping needs each epoch's scores on the host, so epochs run in blocks that keep a
copy of the weights after each, and the host reads a block's scores at once. The decisions are the
same as one epoch at a time; at most a block's epochs are wasted.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fastppr import Graph
from fastppr._core.device import Replayed, is_gpu, on_host
from fastppr.training.snapshots import Snapshot, take_snapshot, tensors_of

BLOCK_EPOCHS = 16  # more saves synchronisations, and wastes more epochs at the end
BLOCK_BYTES = 1 << 28  # the most memory for a block's copies of the weights


def block_length(model: nn.Module, judged_every: int = 1) -> int:
    """How many epochs to run between two readings of the scores.

    A rule that judges only some epochs already spaces the readings, and then none is wasted.
    """
    tensors = tensors_of(model).values()
    if all(map(on_host, tensors)):
        return 1
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    wanted = judged_every if judged_every > 1 else BLOCK_EPOCHS
    return max(1, min(wanted, BLOCK_BYTES // size))


def run_epochs(
    epoch: Callable[[], Tensor], model: nn.Module, count: int, block: int
) -> Iterator[tuple[list[float], Snapshot | None]]:
    """Yield each epoch's scores, and the weights that it left if the model has since moved on."""
    for start in range(0, count, block):
        if block == 1:
            yield epoch().tolist(), None
            continue
        scores, snapshots = [], []
        for _ in range(min(block, count - start)):
            scores.append(epoch().clone())
            snapshots.append(take_snapshot(model))
        yield from zip(torch.stack(scores).tolist(), snapshots, strict=True)


def can_be_captured(model: nn.Module) -> bool:
    """Only a model that says so is captured: another may read values back or branch on them."""
    devices = {tensor.device for tensor in tensors_of(model).values()}
    return getattr(model, "capturable", False) and len(devices) == 1 and is_gpu(*devices)


def captured(epoch: Callable[[], Tensor], inputs: Sequence[Any], gpu: torch.device) -> Replayed:
    for graph in inputs:
        if isinstance(graph, Graph):
            graph.reorder()  # Replays keep the order that the capture found.
    return Replayed(epoch, gpu)
