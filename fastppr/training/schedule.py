"""Running epochs so that a GPU never waits for Python.

An epoch on a small graph is dozens of kernels of a few microseconds, so it is replayed as one CUDA
graph. Early stopping needs each epoch's scores on the host, so epochs run in blocks that keep a
copy of the weights after each, and the host reads a block's scores at once. The decisions are the
same as one epoch at a time; at most a block's epochs are wasted.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

BLOCK_EPOCHS = 16  # more saves synchronisations, and wastes more epochs at the end
BLOCK_BYTES = 1 << 28  # the most memory for a block's copies of the weights
WARM_UP_EPOCHS = 3  # run before capture, so that libraries have made their workspaces


def block_length(state: list[Tensor]) -> int:
    """How many epochs to run between two readings of the scores."""
    if not any(tensor.is_cuda for tensor in state):
        return 1
    return max(1, min(BLOCK_EPOCHS, BLOCK_BYTES // sum(tensor.nbytes for tensor in state)))


def run_epochs(
    epoch: Callable[[], Tensor], state: list[Tensor], count: int, block: int
) -> Iterator[tuple[list[float], list[Tensor]]]:
    """Yield each epoch's scores and the `state` it left, which is valid until the next is taken."""
    if block == 1:
        for _ in range(count):
            yield epoch().tolist(), state
        return
    copies = [[torch.empty_like(tensor) for tensor in state] for _ in range(block)]
    for start in range(0, count, block):
        scores = []
        for copy in copies[: count - start]:
            scores.append(epoch().clone())
            copy_state(copy, state)
        yield from zip(torch.stack(scores).tolist(), copies, strict=False)


def copy_state(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def captured_if_possible(epoch: Callable[[], Tensor], model: nn.Module) -> Callable[[], Tensor]:
    """Only a model that says so is captured: another may read values back or branch on them."""
    device = next(model.parameters()).device
    if device.type == "cuda" and getattr(model, "capturable", False):
        return _Captured(epoch, device)
    return epoch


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
                with torch.cuda.stream(self._stream):
                    self._scores = self._epoch()
                torch.cuda.current_stream().wait_stream(self._stream)
                return self._scores
            if self._calls == WARM_UP_EPOCHS + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._scores = self._epoch()
            self._graph.replay()
            return self._scores
