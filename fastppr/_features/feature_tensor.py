"""The operations on `SparseFeatures` that skip their zeros.

Products are caught in the dispatcher, below autograd, autocast and `torch.func`, so torch itself
supplies their gradients and transforms. Only dropout is caught earlier: by the time it reaches the
dispatcher, it has become a dense mask and a multiplication.

A shortcut returns NotImplemented for arguments that it does not serve. The dense operation then
gives the result or the error.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fastppr._core import checks, device, native, torch_compat
from fastppr._core.dropout import draw_seed
from fastppr._core.torch_compat import is_plain, transforming

from .feature_matrix import Dropped, Entries, Pattern, Selection, is_small_on_gpu
from .stand_in import StandIn

aten = torch.ops.aten
# These read none of the values of the tensor that they are called on.
_FACTORIES = {aten.new_empty, aten.new_full, aten.new_ones, aten.new_zeros}
_LOOKALIKES = {aten.empty_like, aten.full_like, aten.ones_like, aten.zeros_like}
# Where no zeros are to be skipped, these leave at once, since the dispatcher costs 0.1 ms a call.
_DROPOUTS = {torch.nn.functional.dropout, torch.dropout}
_LINEAR = {torch.nn.functional.linear, torch.mm, torch.matmul, Tensor.mm, Tensor.matmul}


class FeatureTensor(StandIn):
    """`fastppr.SparseFeatures` adds a constructor and pickling to this."""

    def _derived(self, matrix: Entries | Tensor, transposed: bool = False) -> "FeatureTensor":
        return self._of(matrix, self._contents.uses, transposed)

    def _shortcut(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if operation in _PRODUCTS:
            return _PRODUCTS[operation](*args, **kwargs)
        if args[0] is not self:
            return NotImplemented
        if operation in _WHOLE_VIEWS and self._view is None and self._entries():
            transposes = _WHOLE_VIEWS[operation](*args, **kwargs)
            if transposes is not NotImplemented:
                view = self._on(self._contents, None, self._transposed != transposes)
                return view._as_view_of(self)
        if operation in _COPIES and self.dim() == 2:
            return _COPIES[operation](*args, **kwargs)
        kind = operation.overloadpacket
        if kind in _FACTORIES or (kind in _LOOKALIKES and self.is_contiguous()):
            blank = torch.empty((), dtype=self.dtype, device=self.device).expand(self.shape)
            return operation(blank, *args[1:], **kwargs)
        if operation is aten.record_stream.default and isinstance(self._contents.read(), Entries):
            return None  # Entries do this for every stream that reads them.
        return NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUTS:
            with torch_compat.without_subclass_overrides():
                dropped = _catch_dropout(*args, **kwargs)
            if dropped is not None:
                return dropped
        elif function in _LINEAR and args:
            with torch_compat.without_subclass_overrides():
                dense = _dense_at_once(args[0], on_any_device=True)
                if dense is not None:
                    return function(dense, *args[1:], **kwargs)
        return super().__torch_function__(function, types, args, kwargs)

    # torch.compile and torch.export trace the plain tensors inside. They take a view from its base
    # once more, without values, so it must look as it does to them: dense.

    @property
    def _traced_entries(self) -> Any:
        return None if self._view is not None else (self._entries() or [None])[0]

    @property
    def _entry_places(self) -> Tensor:
        return self._traced_entries.pattern.edges

    @property
    def _entry_values(self) -> Tensor:
        entries = self._traced_entries
        if entries is not None:
            return (entries.whole if isinstance(entries, Dropped) else entries).values
        if self._view is None and not self._transposed:
            return self._values()
        with torch_compat.unrecorded():  # This tensor is real, though a tracer may be asking.
            return self._values("a slice that is passed to torch.compile", in_whole=True)

    @property
    def _mask_seed(self) -> Tensor:
        return self._traced_entries.seed

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        entries = self._traced_entries
        if entries is None:
            return ["_entry_values"], (False, 0.0)
        if isinstance(entries, Dropped):
            return ["_entry_values", "_entry_places", "_mask_seed"], (self._transposed, entries.p)
        return ["_entry_values", "_entry_places"], (self._transposed, 0.0)

    @classmethod
    def __tensor_unflatten__(cls, inner: dict[str, Tensor], context: Any, *sizes: Any) -> Tensor:
        (transposed, p), values = context, inner["_entry_values"]
        if "_entry_places" not in inner:
            return cls._of(values)
        rows, columns = sizes[0][:: -1 if transposed else 1]
        entries = Entries(Pattern(inner["_entry_places"], (rows, columns)), values)
        return cls._of(Dropped(entries, p, inner["_mask_seed"]) if p else entries, None, transposed)


def entries_of(x: Any) -> tuple[Entries, bool] | None:
    """The sparse matrix inside `x`, if there is one, and whether `x` is its transpose."""
    return x._entries() if isinstance(x, FeatureTensor) else None


def _dense_at_once(x: Any, on_any_device: bool) -> Tensor | None:
    """The plain tensor to use for `x`, if that is fastest and no tracer or gradient could tell."""
    if torch.compiler.is_dynamo_compiling() or not isinstance(x, FeatureTensor) or x.requires_grad:
        return None
    if found := x._entries():
        entries, transposed = found
        if not entries.goes_dense:
            return None
        return entries.dense(keep=True).t() if transposed else entries.dense(keep=True)
    contents, matrix = x._contents, x._contents.read()
    if isinstance(matrix, Entries):
        return None
    if not (is_plain(matrix) if on_any_device else is_small_on_gpu(matrix.shape, matrix)):
        return None
    if contents.written_by is not None:
        contents.uses.count(contents.written_by, x.shape)
    return x._values()


# Dropout.


@torch.library.custom_op("fastppr::drop_features", mutates_args=())
def drop_features(x: Tensor, p: float, seed: Tensor) -> Tensor:
    """Carries dropout to the dispatcher in one piece. This body serves dense features.

    A saved program that calls `sparse_linear` on an input holds this call, so its schema is fixed.
    """
    return native.drop(x.to(checks.working_dtype(x.dtype)), None, seed, p).to(x.dtype)


drop_features.register_fake(lambda x, p, seed: x.new_empty(x.shape))


def _catch_dropout(
    input: Tensor, p: Any, train: bool = True, training: bool = True, inplace: bool = False
) -> Tensor | None:
    """Takes the arguments of either of torch's functions. None leaves the call to torch."""
    if not isinstance(p, int | float) or not 0 <= p < 1:
        return None
    if p == 0 or not (train and training):
        return input  # torch.compile would make a copy, which is dense.
    if inplace:
        return None
    if (dense := _dense_at_once(input, on_any_device=False)) is not None:
        return torch.dropout(dense, p, True)
    # A gradient to the features needs a mask for their zeros too.
    if input.requires_grad or input.dtype not in checks.FLOATS:
        return None
    if torch_compat.is_saving_program() or transforming() or not device.has_kernels(input.device):
        return None
    return drop_features(input, p, draw_seed(p, None, input.device))


def _drop(x: FeatureTensor, p: float, seed: Tensor) -> Any:
    if (found := x._entries()) is None:
        return NotImplemented
    entries, transposed = found
    return x._derived(Dropped(entries.plain(), p, seed), transposed)


# Products.


def _mm(a: Any, b: Any) -> Any:
    if found := _multiplier(a, b, 1, 0):
        return _times(*found, b)
    if found := _multiplier(b, a, 0, 1):
        entries, transposed = found
        product = _times(entries, not transposed, a.t())
        return product if product is NotImplemented else product.t().contiguous()
    return NotImplemented


def _multiplier(x: Any, other: Tensor, axis: int, other_axis: int) -> tuple[Entries, bool] | None:
    """`entries_of(x)`, if the kernels should multiply them with `other` along these axes."""
    found = entries_of(x)
    fits = (
        found is not None
        and not found[0].goes_dense
        and x.dtype in checks.FLOATS
        and (other.layout, other.dtype, other.device) == (torch.strided, x.dtype, x.device)
        and other.dim() == 2
        and x.shape[axis] == other.shape[other_axis]
    )
    return found if fits else None


def _times(entries: Entries, transposed: bool, other: Tensor) -> Any:
    other = other._values("aten.mm") if isinstance(other, StandIn) else other.detach()
    # Zero times infinity is NaN, so skipping zeros must not hide that a model has diverged.
    if not (device.on_host(other) and is_plain(other)):
        return entries.times(other, transposed) + (other - other).sum(0)
    if not math.isfinite(other.sum(dtype=checks.working_dtype(other.dtype))):
        return NotImplemented
    return entries.times(other, transposed)


def _addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    fits = bias.dtype is a.dtype and bias.layout is torch.strided
    product = _mm(a, b) if fits and beta == 1 and alpha == 1 else NotImplemented
    return product if product is NotImplemented else product.add_(bias)


def _mv(a: Tensor, vector: Tensor) -> Any:
    product = _mm(a, vector.unsqueeze(1)) if vector.dim() == 1 else NotImplemented
    return product if product is NotImplemented else product.squeeze(1)


_PRODUCTS: dict[Any, Callable[..., Any]] = {
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
    aten.mv.default: _mv,
}

# Views of the whole matrix stay sparse for a tracer too. Each function says if the view transposes.


def _transposes(x: Tensor, first: int = 0, second: int = 1) -> Any:
    return first % 2 != second % 2 if {first, second} <= {-2, -1, 0, 1} else NotImplemented


def _whole_slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    if -2 <= dim < 2 and start in (None, 0) and step == 1 and (end is None or end >= x.shape[dim]):
        return False
    return NotImplemented


_WHOLE_VIEWS: dict[Any, Callable[..., Any]] = {
    aten.detach.default: lambda x: False,
    aten.alias.default: lambda x: False,
    aten.t.default: _transposes,
    aten.transpose.int: _transposes,
    aten.permute.default: lambda x, dims: True if list(dims) == [1, 0] else NotImplemented,
    aten.slice.Tensor: _whole_slice,
}

# Copies that are again SparseFeatures.


def _copied(x: FeatureTensor, sparse: Callable[[Entries], Any], dense: Selection) -> Any:
    if isinstance(x._contents.read(), Tensor):
        return x._derived(dense(x._values()))
    entries, transposed = x._entries() or (None, False)
    copy = None if entries is None or transposed else sparse(entries)
    return NotImplemented if copy is None else x._derived(copy)


def _clone(x: FeatureTensor, memory_format: Any = None) -> Any:
    """A program or a capture clones in order to write, which it can do only to a plain tensor."""
    matrix = x._contents.read()
    if not (matrix.can_be_cut if isinstance(matrix, Entries) else is_plain(matrix)):
        return NotImplemented
    return _convert(x, memory_format=memory_format)


def _convert(x: FeatureTensor, dtype: Any = None, **options: Any) -> Any:
    to, dtype = options.get("device") or x.device, dtype or x.dtype
    order = options.get("memory_format") or torch.preserve_format
    if (
        not device.has_kernels(to)
        or dtype.is_complex
        or options.get("layout") not in (None, torch.strided)
        or order not in (torch.preserve_format, torch.contiguous_format)
        or options.get("pin_memory")
    ):
        return NotImplemented
    return _copied(
        x,
        lambda entries: entries.cast(dtype) if to == x.device else entries.cast(dtype).moved(to),
        lambda values: values.to(to, dtype, copy=True, memory_format=order),
    )


def _rows(x: FeatureTensor, select: Selection) -> Any:
    # A tracer cannot know how many entries the rows have.
    return _copied(x, lambda entries: None if entries.is_traced else entries.rows(select), select)


def _index(x: FeatureTensor, indices: Sequence[Tensor | None]) -> Any:
    if len(indices) != 1 or indices[0] is None or indices[0].dim() != 1:
        return NotImplemented
    return _rows(x, lambda rows: rows[indices[0]])


def _index_select(x: FeatureTensor, dim: int, index: Tensor) -> Any:
    if dim not in (0, -2):
        return NotImplemented
    return _rows(x, lambda rows: rows.index_select(0, index))


_COPIES: dict[Any, Callable[..., Any]] = {
    aten.clone.default: _clone,
    aten._to_copy.default: _convert,
    aten.index.Tensor: _index,
    aten.index_select.default: _index_select,
    torch.ops.fastppr.drop_features.default: _drop,
}
