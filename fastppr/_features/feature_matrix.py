"""How `SparseFeatures` hold a matrix of mostly zeros: as entries, perhaps masked or selected.

All are immutable. While a program is traced their tensors are stand-ins, so nothing is kept.
What a GPU keeps goes through `device.share`, since another stream or a capture may read it next.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, device, graph_cache, graph_formats
from fastppr._core.operator import Operator
from fastppr._core.plan import Plan
from fastppr._core.primitives import chain, edge_dots
from fastppr._core.recurrence import by_columns
from fastppr._core.structure import Structure
from fastppr._core.topology import Topology
from fastppr._core.torch_compat import is_plain, making_constants

# Above this share of nonzero elements, a matrix stays dense. On a CPU the kernel is still 1.5 times
# as fast at this share, but takes more memory.
MOST_DENSITY = 0.4
# An eager epoch on a GPU waits for the host, and skipping zeros takes more launches and more Python
# than a dense product. So up to this size, torch's operations there use the dense matrix.
# No larger one is kept on any device.
MOST_DENSE_BYTES = 2**29
# Picks along a tensor's first axis, so that torch itself reads and checks the user's index.
Selection = Callable[[Tensor], Tensor]


class Pattern:
    """Where a matrix has entries. `edges` [2, E] lists their columns, then their rows.

    Entries are distinct and sorted by row, then by column.
    """

    def __init__(self, edges: Tensor, shape: tuple[int, int]) -> None:
        self.edges, self.shape = edges, shape
        self.is_prepared = False  # so that a product waits for nothing
        self._row_starts: Tensor | None = None

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.edges, self.shape, "none", copy=False)

    @property
    def row_starts(self) -> Tensor:
        if self._row_starts is not None:
            return self._row_starts
        rows = torch.arange(self.shape[0] + 1, dtype=torch.int32, device=self.edges.device)
        starts = torch.searchsorted(self.edges[1], rows)
        self._row_starts = starts if device.on_host(starts) else None
        return starts


def is_small_on_gpu(shape: Any, like: Tensor) -> bool:
    if not (is_plain(like) and device.is_gpu(like.device)):
        return False
    return math.prod(shape) * like.element_size() <= MOST_DENSE_BYTES


class Entries:
    """A sparse matrix: `values` [E] at the places of `pattern`."""

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self.pattern, self.values = pattern, values
        self._describe(pattern.shape, values)
        self._shared = (
            None if self.is_traced else device.share(self.device, (pattern.edges, values))
        )

    def _describe(self, shape: tuple[int, int], like: Tensor) -> None:
        self.shape, self.dtype, self.device = shape, like.dtype, like.device
        self.like = like  # a tensor of the matrix's type and device, and as real or fake as it is
        self._on_gpu = device.is_gpu(self.device) and is_plain(like)
        self.is_small_on_gpu = is_small_on_gpu(shape, like)
        self._dense: tuple[Tensor, device.Shared | None] | None = None
        self._prepared: Operator | None = None
        self._casts: dict[torch.dtype, Entries] = {}

    @property
    def is_traced(self) -> bool:
        return not is_plain(self.like)

    @property
    def in_capture(self) -> bool:
        return self._on_gpu and device.capturing(self.like)

    @property
    def can_be_cut(self) -> bool:
        """Whether some entries can be copied now. Their number must be read from the device."""
        return not (self.is_traced or self.in_capture)

    @property
    def goes_dense(self) -> bool:
        """Whether torch's operations use the dense matrix. A replay costs the host nothing."""
        if not self.is_small_on_gpu or self.is_traced:
            return False
        return not (device.capturing(self.like) and self._is_prepared())

    def _is_prepared(self) -> bool:
        return self.pattern.is_prepared

    def _arrays(self) -> tuple[Tensor, Tensor]:
        """The edges and the values, for reading on the current stream."""
        return _admitted(self.pattern.edges, self._shared), self.values

    def _operator(self) -> Operator:
        if self.is_traced:
            topology = Topology(self.pattern.edges, *self.shape, False, "none")
            return Operator(topology, self.values.to(checks.working_dtype(self.dtype)))
        if self._prepared is not None:
            return self._prepared
        with making_constants():
            values = self.values.to(checks.working_dtype(self.dtype))
            operator = Operator(self.pattern.structure, values)
        self._prepared = None if device.capturing(self.pattern.edges) else operator
        return operator

    def prepare(self) -> None:
        """Checks the pattern, and does now what a GPU's first products would synchronise for."""
        operator = self._operator()
        operator.prepare()
        graph_cache.remember(operator)
        self.pattern.is_prepared = True

    def times(
        self, other: Tensor, transposed: bool = False, p: float = 0.0, seed: Tensor | None = None
    ) -> Tensor:
        """dropout(self) @ other, or its transpose @ other. The kernel draws the mask."""
        plan = Plan(transposed=transposed, dropout=p)
        return by_columns(chain, other, None, seed, self._operator(), plan)

    def mask(self, p: float, seed: Tensor) -> Tensor:
        """[E]: what `times` multiplies each entry by, which is 0 or 1 / (1 - p)."""
        dtype = checks.working_dtype(self.dtype)
        left, right = (self.values.new_ones(size, 1, dtype=dtype) for size in self.shape)
        return edge_dots(left, right, seed, self._operator(), Plan(dropout=p))

    def plain(self) -> "Entries":
        """The same matrix with its values written out."""
        return self

    def cast(self, dtype: torch.dtype) -> "Entries":
        """Autocast asks for the same type in every call, so the result is kept."""
        if dtype is self.dtype:
            return self
        if self.is_traced or not device.on_host(self.like):
            return Entries(self.pattern, self._arrays()[1].to(dtype))
        if dtype not in self._casts:
            self._casts[dtype] = Entries(self.pattern, self.values.to(dtype))
        return self._casts[dtype]

    def moved(self, to: torch.device) -> "Entries":
        edges, values = self._arrays()
        moved = Entries(Pattern(edges.to(to), self.shape), values.to(to))
        if not moved.is_traced:
            moved.prepare()
        return moved

    def rows(self, select: Selection) -> "Entries":
        """The cost follows the entries that are taken, not the size of the matrix."""
        count = self.shape[0]
        if self.is_small_on_gpu or len(select(self.pattern.row_starts[:-1])) > count:
            return Selected(self, select(torch.arange(count, device=self.device)))
        return self.copied_rows(select)

    def copied_rows(self, select: Selection) -> "Entries":
        (edges, values), starts = self._arrays(), self.pattern.row_starts
        first = select(starts[:-1])
        counts = select(starts[1:]) - first
        rows = torch.repeat_interleave(counts)
        shifts = first - (counts.cumsum(0) - counts)
        taken = shifts.index_select(0, rows).add_(torch.arange(len(rows), device=rows.device))
        edges = torch.stack([edges[0].index_select(0, taken), rows.int()])
        return Entries(Pattern(edges, (len(first), self.shape[1])), values.index_select(0, taken))

    def block(self, rows: range, columns: range) -> "Entries":
        """`columns` must be consecutive."""
        with making_constants():
            part = self
            if len(rows) < self.shape[0]:
                part = self.rows(lambda ids: ids[rows.start : rows.stop : rows.step])
            if len(columns) == self.shape[1]:
                return part
            edges, values = part._arrays()
            taken = ((edges[0] >= columns.start) & (edges[0] < columns.stop)).nonzero()[:, 0]
            edges = edges.index_select(1, taken)
            edges[0] -= columns.start
            return Entries(Pattern(edges, (len(rows), len(columns))), values.index_select(0, taken))

    def dense(self, keep: bool) -> Tensor:
        """[N, D], which must not be written. `keep` says that a loop is asking for it."""
        if self.is_traced:
            return self.written_out()
        if self._dense is not None:
            return _admitted(*self._dense)
        with making_constants():
            dense = self.written_out(keep)
        if (keep or self.is_small_on_gpu) and dense.nbytes <= MOST_DENSE_BYTES:
            # What a capture makes is filled only by its replays.
            self._dense = None if self.in_capture else (dense, device.share(self.device, [dense]))
        return dense

    def written_out(self, keep: bool = False) -> Tensor:
        """[N, D] in new memory. `keep` is passed on to a matrix that this one is taken from."""
        (columns, rows), values = self._arrays()
        return values.new_zeros(self.shape).index_put_((rows, columns), values)


def _admitted(x: Tensor, shared: device.Shared | None) -> Tensor:
    if shared is not None:
        shared.admit(set())  # As with any tensor, whoever replays a capture keeps the features.
    return x


class Dropped(Entries):
    """`whole` after dropout. Products draw the mask from `seed`, so no values are stored."""

    def __init__(self, whole: Entries, p: float, seed: Tensor) -> None:
        self.whole, self.p, self.seed, self.pattern = whole, p, seed, whole.pattern
        self._describe(whole.shape, whole.values)
        self._shared = whole._shared

    @property
    def values(self) -> Tensor:  # type: ignore[override]
        return (self.whole.values * self.whole.mask(self.p, self.seed)).to(self.dtype)

    @property
    def is_traced(self) -> bool:
        return self.whole.is_traced or not is_plain(self.seed)

    def plain(self) -> Entries:
        return Entries(self.pattern, self.values)

    def times(
        self, other: Tensor, transposed: bool = False, p: float = 0.0, seed: Tensor | None = None
    ) -> Tensor:
        if p:  # The kernel applies only one mask.
            return self.plain().times(other, transposed, p, seed)
        return self.whole.times(other, transposed, self.p, self.seed)

    def cast(self, dtype: torch.dtype) -> Entries:
        if dtype is self.dtype or dtype not in checks.FLOATS or self.dtype.itemsize < 4:
            return super().cast(dtype)  # The rounding of half types must show in the result.
        return Dropped(self.whole.cast(dtype), self.p, self.seed)


class Selected(Entries):
    """Rows `ids` of `source`, whose entries are copied only if something asks for them.

    A GPU would wait for the copy, and messages gathered along edges are usually summed densely.
    """

    def __init__(self, source: Entries, ids: Tensor) -> None:
        self._source, self._ids = source, ids
        self._describe((len(ids), source.shape[1]), ids.new_empty(0, dtype=source.dtype))
        self._shared = device.share(self.device, [ids])

    def _is_prepared(self) -> bool:
        return False

    @cached_property
    def _copied(self) -> Entries:
        with making_constants():
            return self._source.copied_rows(self._select)

    @property
    def pattern(self) -> Pattern:  # type: ignore[override]
        return self._copied.pattern

    @property
    def values(self) -> Tensor:  # type: ignore[override]
        return self._copied.values

    def _select(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, _admitted(self._ids, self._shared))

    def _arrays(self) -> tuple[Tensor, Tensor]:
        return self._copied._arrays()

    def written_out(self, keep: bool = False) -> Tensor:
        return self._select(self._source.dense(keep))


def like_of(matrix: Entries | Tensor) -> Tensor:
    return matrix.like if isinstance(matrix, Entries) else matrix


def is_traced(matrix: Entries | Tensor) -> bool:
    return matrix.is_traced if isinstance(matrix, Entries) else not is_plain(matrix)


def read(matrix: Any) -> Entries | Tensor:
    """A copy of a tensor, an array or a SciPy matrix [N, D]."""
    if isinstance(matrix, np.ndarray):
        matrix = graph_formats.from_numpy(matrix)
    if not (isinstance(matrix, Tensor) or graph_formats.is_scipy(matrix)):
        raise TypeError(
            f"features must be a tensor, an array or a SciPy matrix, got {checks.describe(matrix)}"
        )
    if isinstance(matrix, Tensor) and matrix.requires_grad:
        raise ValueError(
            "sparse features are fixed, but these require grad; leave learned features "
            "unwrapped, or pass x.detach()"
        )
    if isinstance(matrix, Tensor) and matrix.layout is torch.strided:
        if matrix.dim() != 2 or matrix.is_complex():
            raise ValueError(
                f"features must be real with shape [N, D], got {checks.describe(matrix)}"
            )
        if matrix.count_nonzero() > MOST_DENSITY * matrix.numel():
            return matrix.clone(memory_format=torch.contiguous_format)
        matrix = matrix.to_sparse()
    given, shape = graph_formats.read(matrix), tuple(matrix.shape)
    if not given.from_torch:
        given.target_first = True  # A row of features is an output.
    with making_constants():
        given = given.canonical()
        assert given.weight is not None
        edges = Structure(given.edges(), shape, "none").topology.edges
        entries = Entries(Pattern(edges, shape), given.weight.clone())
        entries.prepare()
    return entries


def check_finite(matrix: Entries | Tensor) -> None:
    values = matrix.values if isinstance(matrix, Entries) else matrix
    faults = values.isfinite().logical_not_().nonzero()
    if len(faults):
        place, value = faults[0], values[tuple(faults[0])]
        if isinstance(matrix, Entries):
            place = matrix.pattern.edges[:, place[0]].flip(0)
        raise ValueError(f"features must be finite, but element {place.tolist()} is {float(value)}")
