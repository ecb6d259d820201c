"""The strongest rival on a GPU: cusparseSpMM called directly, row-major and preprocessed."""

import contextlib
import ctypes
import functools
import re
import sys
import weakref
from ctypes import POINTER, byref, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import measure, rivals
from . import cases
from .cases import DEVICE
from .commands import TINY, attempt

# The values of cusparse.h and library_types.h.
ALGORITHMS = {1: 4, 2: 6, 3: 12}  # CUSPARSE_SPMM_CSR_ALG1, 2 and 3
AS_IS, INT32, FROM_ZERO, FLOAT32, ROW_MAJOR, NOT_SUPPORTED = 0, 2, 0, 0, 2, 10
_PRODUCT = [c_void_p, c_int, c_int, *[c_void_p] * 5, c_int, c_int]
PARAMETERS = {
    "Create": [POINTER(c_void_p)],
    "SetStream": [c_void_p, c_void_p],
    "CreateCsr": [POINTER(c_void_p), *[c_int64] * 3, *[c_void_p] * 3, *[c_int] * 4],
    "CreateDnMat": [POINTER(c_void_p), *[c_int64] * 3, c_void_p, c_int, c_int],
    "DestroySpMat": [c_void_p],
    "DestroyDnMat": [c_void_p],
    "SpMM_bufferSize": [*_PRODUCT, POINTER(c_size_t)],
    "SpMM_preprocess": [*_PRODUCT, c_void_p],
    "SpMM": [*_PRODUCT, c_void_p],
}


@functools.cache
def library() -> ctypes.CDLL:
    """The cuSPARSE that torch uses."""
    one = torch.ones(1, 1, device=DEVICE)
    one.to_sparse_csr() @ one  # makes torch load it
    return ctypes.CDLL(re.findall(r"/.*libcusparse\.so.*", Path("/proc/self/maps").read_text())[0])


def call(name: str, *arguments: object) -> None:
    function = getattr(library(), f"cusparse{name}")
    function.argtypes = PARAMETERS[name]
    if status := function(*arguments):
        kind = NotImplementedError if status == NOT_SUPPORTED else RuntimeError
        raise kind(f"cusparse{name} returned status {status}")


def create(name: str, *arguments: object) -> c_void_p:
    made = c_void_p()
    call(name, byref(made), *arguments)
    return made


@functools.cache
def handle() -> c_void_p:
    return create("Create")


class Steps:
    """K steps of APPNP on an int32 CSR matrix, for inputs like `like`, into reused buffers."""

    def __init__(
        self, matrix: Tensor, like: Tensor, algorithm: int, K: int = 10, alpha: float = 0.1
    ) -> None:
        self.K, self.algorithm = K, ALGORITHMS[algorithm]
        self.factors = c_float(1 - alpha), c_float(alpha)
        self.buffers = [torch.zeros_like(like) for _ in range(2)]
        self.dense: dict[int, c_void_p] = {}  # descriptors, by address
        self.arrays = [matrix.crow_indices(), matrix.col_indices(), matrix.values()]
        sizes, addresses = (*matrix.shape, len(self.arrays[2])), map(Tensor.data_ptr, self.arrays)
        self.matrix = create("CreateCsr", *sizes, *addresses, INT32, INT32, FROM_ZERO, FLOAT32)
        weakref.finalize(self, call, "DestroySpMat", self.matrix).atexit = False
        size = c_size_t()
        self._product("SpMM_bufferSize", *self.buffers, byref(size))
        self.scratch = like.new_empty(size.value + 16, dtype=torch.uint8)
        self._product("SpMM_preprocess", *self.buffers, self.scratch.data_ptr())

    def __call__(self, h: Tensor) -> Tensor:
        z = h
        for k in range(self.K):
            z, previous = self.buffers[k % 2].copy_(h), z
            self._product("SpMM", previous, z, self.scratch.data_ptr())
        return z.detach()

    def _product(self, name: str, x: Tensor, y: Tensor, last: object) -> None:
        """Calls one of the three functions for y = (1 - α) · matrix · x + α · y."""
        call("SetStream", handle(), torch.cuda.current_stream().cuda_stream)
        a, b = map(byref, self.factors)
        operands = (a, self.matrix, self._described(x), b, self._described(y))
        call(name, handle(), AS_IS, AS_IS, *operands, FLOAT32, self.algorithm, last)

    def _described(self, x: Tensor) -> c_void_p:
        (rows, width), address = x.shape, x.data_ptr()
        if address not in self.dense:
            made = create("CreateDnMat", rows, width, width, address, FLOAT32, ROW_MAJOR)
            weakref.finalize(self, call, "DestroyDnMat", made).atexit = False
            self.dense[address] = made
        return self.dense[address]


class Linear(torch.autograd.Function):
    """Applies a linear map forwards and its transpose backwards."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, forwards: rivals.Layer, backwards: rivals.Layer) -> Tensor:
        ctx.backwards = backwards
        return forwards(h)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.backwards(grad), None, None


def tuned(loop: rivals.LibraryLoop, h: Tensor, capture: bool) -> tuple[int, measure.Call]:
    """The fastest algorithm on the loop's matrices, and its forward plus backward, checked."""
    if DEVICE == "cpu":  # a rehearsal
        return 0, measure.with_backward(loop.layer(h), h)
    calls = {}
    for algorithm in ALGORITHMS:
        with contextlib.suppress(NotImplementedError):
            sides = [Steps(matrix, h, algorithm) for matrix in loop.matrices]
            job = measure.with_backward(lambda x, sides=sides: Linear.apply(x, *sides), h)
            calls[str(algorithm)] = cases.captured(job) if capture else job
    measure.check({"loop": measure.with_backward(loop.layer(h), h), **calls})
    ms = measure.race(calls, min(cases.ROUNDS, 2))
    best = min(ms, key=ms.__getitem__)
    return int(best), calls[best]


@functools.cache
def can_be_captured() -> bool:
    """Tried in another process, since a capture that fails leaves torch unable to go on."""
    return attempt(sys.executable, "-m", __name__, *["--tiny"] * TINY, seconds=90)[0]


if __name__ == "__main__":
    large = cases.load("arxiv")[0].to(DEVICE)
    tuned(rivals.LibraryLoop(large), torch.randn(large.nodes, 40, device=DEVICE), capture=True)
