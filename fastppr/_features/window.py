"""Finds the rows and columns that a view shows, so that reading it costs no more than they do."""

import functools
import math
from collections.abc import Callable, Sequence

from torch import Tensor

from .feature_matrix import Entries


class Window:
    """A view of the dense form of `whole`, as a view of the smallest block that holds it."""

    def __init__(self, whole: Entries, view: Tensor, parent: "Window | None") -> None:
        shape, width = list(view.shape), whole.shape[1]
        row, column = divmod(int(view.storage_offset()), width)
        strides = _without_unit_axes(shape, view.stride())
        # A step along an axis moves some rows down and some columns across.
        down, across = [s // width for s in strides], [s % width for s in strides]
        last_row, last_column = row + _reach(shape, down), column + _reach(shape, across)
        if last_column < width:
            skip, width = math.gcd(*down) or 1, last_column - column + 1
            rows, columns = range(row, last_row + 1, skip), range(column, last_column + 1)
            strides = [d // skip * width + a for d, a in zip(down, across, strict=True)]
        else:  # The view runs on from the end of one row into the next.
            rows, columns = range(row, last_row + last_column // width + 1), range(width)
        if rows[-1] >= whole.shape[0]:
            raise RuntimeError(f"this view is out of bounds for features of shape {whole.shape}")
        self._extent: tuple[range, range] = rows, columns
        self._view = (shape, strides, column - columns.start)
        # The entries are copied when they are first needed. The parent's may have been prepared.
        self.block: Callable[[], Entries] = functools.cache(lambda: whole.block(rows, columns))
        if parent is not None and parent._extent == self._extent:
            self.block = parent.block

    def values(self, keep: bool) -> Tensor:
        return self.block().dense(keep).as_strided(*self._view)

    def shows_block(self, transposed: bool) -> bool:
        """Whether the view is just its block, or just the block's transpose."""
        shape, order = [len(axis) for axis in self._extent], -1 if transposed else 1
        strides = _without_unit_axes(shape, [shape[1], 1])
        return self._view == (shape[::order], strides[::order], 0)


def _without_unit_axes(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """No step is ever taken along an axis of size 1, so its stride may be anything."""
    return [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]


def _reach(shape: Sequence[int], steps: Sequence[int]) -> int:
    return sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
