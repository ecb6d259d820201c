"""APPNP on inputs too wide to hold at once, a few independent columns at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, graph_formats
from fastppr._core.dropout import draw_seed
from fastppr._core.torch_compat import eager_only
from fastppr.features import SparseFeatures
from fastppr.graph import Graph, operator_of

from .polynomial import appnp

# For each column in flight: its input, its output and the kernels' three buffers, whose padding to
# whole vectors on every thread can double them.
COPIES = 8
NARROWEST_BYTES = 16  # of a row: a GPU's vector


@eager_only
def appnp_chunked(
    h: Tensor | np.ndarray,
    graph: Graph,
    K: int = 10,
    alpha: float = 0.1,
    dropout: float = 0.0,
    *,
    memory_budget: int,
    out: Tensor | np.ndarray | None = None,
    seed: int | None = None,
) -> Any:
    """`appnp` with the same bits, using at most `memory_budget` bytes on the graph's device.

    The budget does not count the graph, `h` or `out`. The result takes no gradient.

    Args:
        h: [N, F] on any device, or an array such as `np.load(path, mmap_mode="r")`. Of
            `SparseFeatures`, only the columns in flight are made dense.
        out: Receives the result and is returned: a tensor or array of h's shape and type that is
            not `h`, such as `np.lib.format.open_memmap(...)`. By default a new one like `h`.

    >>> graph, h = fastppr.Graph([[0, 1], [1, 0]]), torch.randn(2, 1000)
    >>> torch.equal(fastppr.appnp_chunked(h, graph, memory_budget=4096), fastppr.appnp(h, graph))
    True
    """
    operator_of(graph)
    _check(h, "h", (graph.num_nodes, *np.shape(h)[-1:]))
    if out is None:
        out = torch.empty_like(h) if isinstance(h, Tensor) else np.empty(h.shape, h.dtype)
    _check(out, "out", h.shape)
    if isinstance(out, SparseFeatures):
        raise TypeError("out must be a plain tensor or an array, since the result is dense")
    dtype = _columns(h, slice(0)).dtype
    if _columns(out, slice(0)).dtype != dtype:
        raise TypeError(f"out must have h's type {h.dtype}, got {out.dtype}")
    if _overlap(h, out):
        raise ValueError("out shares memory with h, which an interrupted run would destroy")
    alpha, dropout = checks.fraction("alpha", alpha), checks.fraction("dropout", dropout)
    key = draw_seed(dropout, seed, graph.device)
    seed = None if key is None else int(key)

    item = checks.working_dtype(dtype).itemsize
    column_bytes = COPIES * item * max(graph.num_nodes, 1)
    least = column_bytes * NARROWEST_BYTES // item
    if checks.whole_number("memory_budget", memory_budget, 2**63) < least:
        raise ValueError(
            f"memory_budget must be at least {least:,} bytes for this graph, got {memory_budget:,}"
        )
    fitting = memory_budget // column_bytes
    step = (
        fitting - fitting % 16 if fitting >= 16 else fitting - fitting % (NARROWEST_BYTES // item)
    )
    for start in range(0, h.shape[1], step):
        chunk = slice(start, start + step)
        z = appnp(_columns(h, chunk).to(graph.device), graph, K, alpha, dropout, seed=seed)
        with torch.inference_mode(isinstance(out, Tensor) and out.is_inference()), torch.no_grad():
            out[:, chunk] = z if isinstance(out, Tensor) else z.cpu().numpy()  # type: ignore[assignment]
        del z  # before the next chunk is made
    return out


def _check(x: Any, name: str, shape: tuple[int, ...]) -> None:
    if not isinstance(x, Tensor | np.ndarray):
        raise TypeError(f"{name} must be a tensor or an array, got {checks.describe(x)}")
    if x.ndim != 2 or tuple(x.shape) != tuple(shape):
        raise ValueError(f"{name} must have two axes and shape {list(shape)}, got {list(x.shape)}")


def _columns(x: Tensor | np.ndarray, chunk: slice) -> Tensor:
    if isinstance(x, SparseFeatures):
        return x[:, chunk].to_dense()
    return x[:, chunk] if isinstance(x, Tensor) else graph_formats.from_numpy(x[:, chunk])


def _overlap(h: Any, out: Any) -> bool:
    if isinstance(h, SparseFeatures):  # They share memory with no plain tensor.
        return False
    if getattr(h, "filename", None) and h.filename == getattr(out, "filename", None):
        return True
    (start, end), (other_start, other_end) = _span(h), _span(out)
    return start < other_end and other_start < end


def _span(x: Tensor | np.ndarray) -> tuple[int, int]:
    if isinstance(x, np.ndarray):
        return np.lib.array_utils.byte_bounds(x)
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0)
