"""Running epochs so that a GPU never waits for Python.

An epoch on a small graph is dozens of kernels of a few microseconds, so it is replayed as one CUDA
graph. Early stopping needs each epoch's scores on the host, so epochs run in blocks that keep a
copy of the weights after each, and the host reads a block's scores at once. The decisions are the
same as one epoch at a time; at most a block's epochs are wasted.
"""

import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from fastppr._core.device import on_host
from fastppr.training.snapshots import Snapshot, take_snapshot, tensors_of

BLOCK_EPOCHS = 16  # more saves synchronisations, and wastes more epochs at the end
BLOCK_BYTES = 1 << 28  # the most memory for a block's copies of the weights
WARM_UP_EPOCHS = 3  # run before capture, so that libraries have made their workspaces


def block_length(model: nn.Module) -> int:
    """How many epochs to run between two readings of the scores."""
    tensors = tensors_of(model).values()
    if all(map(on_host, tensors)):
        return 1
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    return max(1, min(BLOCK_EPOCHS, BLOCK_BYTES // size))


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


def will_be_captured(model: nn.Module) -> bool:
    """Only a model that says so is captured: another may read values back or branch on them."""
    devices = {tensor.device for tensor in tensors_of(model).values()}
    return getattr(model, "capturable", False) and [d.type for d in devices] == ["cuda"]


def captured_if_possible(epoch: Callable[[], Tensor], model: nn.Module) -> Callable[[], Tensor]:
    return _Captured(epoch, next(model.parameters()).device) if will_be_captured(model) else epoch


class _Captured:
    """An epoch that runs eagerly a few times, and from then on as a CUDA graph.

    Every call is one real epoch. Replays return the same tensor, overwritten.
    """

    def __init__(self, epoch: Callable[[], Tensor], device: torch.device) -> None:
        self._epoch, self._device = epoch, device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= WARM_UP_EPOCHS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "This instance was constructed with captur")
                    self._scores = self._epoch()
                torch.cuda.current_stream().wait_stream(self._stream)
                return self._scores
            if self._calls == WARM_UP_EPOCHS + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._scores = self._epoch()
            self._graph.replay()
            return self._scores
