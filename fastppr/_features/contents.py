"""What `SparseFeatures` share with their views: entries until the first write, then a tensor."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from fastppr._core.torch_compat import making_constants

from .feature_matrix import Entries, is_traced

# An operation that has formed the whole dense matrix this many times is taken to be in a loop.
TIMES_BEFORE_WARNING = 5


class DenseUses:
    """Counts the elements that each operation has made dense, in features and all their copies."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._whole, self._formed = math.prod(shape), Counter[str]()
        self.in_a_loop = False

    def count(self, operation: str, shape: Sequence[int]) -> None:
        self._formed[operation] += min(math.prod(shape), self._whole)
        if self._formed[operation] >= TIMES_BEFORE_WARNING * self._whole > 0 and not self.in_a_loop:
            self.in_a_loop = True
            warnings.warn(
                f"SparseFeatures are being used as a dense matrix in a loop, because of "
                f"{operation}, so they save neither time nor memory there. Do that step before "
                "wrapping the features, or give it the plain tensor",
                stacklevel=1,
            )


class Contents:
    def __init__(self, matrix: Entries | Tensor, uses: DenseUses) -> None:
        self._matrix, self.uses = matrix, uses
        self.written_by: str | None = None  # the operation that ended the entries
        self._is_captured = False

    def read(self) -> Entries | Tensor:
        if isinstance(self._matrix, Entries) and self._matrix.in_capture:
            self._is_captured = True
        return self._matrix

    def write(self, operation: str) -> None:
        """Readies the contents for a write. Copies share the entries, which never change."""
        matrix = self.read()
        if is_traced(matrix):
            # torch.compile breaks its graph on this error, and then makes the write itself.
            raise NotImplementedError("a traced program cannot change SparseFeatures in place")
        if self._is_captured:
            raise RuntimeError(
                "a CUDA graph has captured these SparseFeatures, and would miss a change in place; "
                "capture the plain tensor that .to_dense() returns"
            )
        if isinstance(matrix, Entries):
            if not matrix.is_small_on_gpu:
                self.written_by = operation
                self.uses.count(operation, matrix.shape)
            with making_constants():
                self._matrix = matrix = matrix.written_out()
        torch.autograd.graph.increment_version(matrix)  # A product may have saved it.
