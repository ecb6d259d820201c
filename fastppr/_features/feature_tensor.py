"""A read-only tensor over a `feature_matrix`, with the operations that skip its zeros.

Products are caught in the dispatcher, below autograd, autocast and `torch.func`, so torch itself
supplies their gradients and transforms. Only dropout is caught earlier: by the time it reaches the
dispatcher, it has become a dense mask and a multiplication.

A shortcut returns NotImplemented for arguments that it does not serve. The dense operation then
gives the result or the error.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from fastppr._core import checks, device, native, torch_compat
from fastppr._core.dropout import draw_seed
from fastppr._core.torch_compat import is_plain, transforming

from .feature_matrix import Dense, Dropped, Entries, Pattern, Selection
from .read_only import ReadOnlyTensor, values_of

aten = torch.ops.aten
# These read only the type and device of the tensor that they are called on.
_FACTORIES = (aten.new_empty, aten.new_full, aten.new_ones, aten.new_zeros)
# Where no zeros are to be skipped, these leave at once, since the dispatcher costs 0.1 ms a call.
_DROPOUTS = {torch.nn.functional.dropout, torch.dropout}
_LINEAR = {torch.nn.functional.linear, torch.mm, torch.matmul, Tensor.mm, Tensor.matmul}
T = TypeVar("T", bound="FeatureTensor")


class FeatureTensor(ReadOnlyTensor):
    """`fastppr.SparseFeatures` adds a constructor and pickling to this."""

    _matrix: Entries | Dense
    _transposed: bool  # The backward pass of a product multiplies by `x.t()`.

    @classmethod
    def _of(cls: type[T], matrix: Entries | Dense, transposed: bool = False) -> T:
        shape, strides = tuple(matrix.shape), (torch.sym_max(matrix.shape[1], 1), 1)
        if transposed:
            shape, strides = shape[::-1], strides[::-1]
        features = cls._shell(shape, matrix.dtype, matrix.device, strides)
        features._matrix, features._transposed = matrix, transposed
        return features

    def _dense_values(self) -> Tensor:
        dense = self._matrix.dense()
        return dense.t() if self._transposed else dense

    def _shortcut(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if operation in _PRODUCTS:
            return _PRODUCTS[operation](*args, **kwargs)
        if operation in _SAME_KIND and args[0] is self:
            return _SAME_KIND[operation](*args, **kwargs)
        if operation.overloadpacket in _FACTORIES and args[0] is self:
            return operation(
                torch.empty(0, dtype=self.dtype, device=self.device), *args[1:], **kwargs
            )
        return NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUTS or function in _LINEAR:
            with torch_compat.without_subclass_overrides():
                dense = _dense_at_once(args[0], function in _LINEAR) if args else None
                if dense is not None and not kwargs.get("inplace"):
                    result = function(dense, *args[1:], **kwargs)
                    return args[0] if result is dense else result  # as dropout does in evaluation
                dropped = _catch_dropout(*args, **kwargs) if function in _DROPOUTS else None
            if dropped is not None:
                return dropped
        return super().__torch_function__(function, types, args, kwargs)

    # torch.compile and torch.export trace the plain tensors inside.

    @property
    def _entry_places(self) -> Tensor:
        assert isinstance(self._matrix, Entries)
        return self._matrix.pattern.edges

    @property
    def _entry_values(self) -> Tensor:
        return (self._matrix.whole if isinstance(self._matrix, Dropped) else self._matrix).values

    @property
    def _mask_seed(self) -> Tensor:
        assert isinstance(self._matrix, Dropped)
        return self._matrix.seed

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        count = {Dense: 1, Dropped: 3}.get(type(self._matrix), 2)
        p = self._matrix.p if isinstance(self._matrix, Dropped) else 0.0
        return ["_entry_values", "_entry_places", "_mask_seed"][:count], (self._transposed, p)

    @classmethod
    def __tensor_unflatten__(cls, inner: dict[str, Tensor], context: Any, *sizes: Any) -> Tensor:
        transposed, p = context
        matrix: Entries | Dense = Dense(inner["_entry_values"])
        if "_entry_places" in inner:
            rows, columns = sizes[0][:: -1 if transposed else 1]
            matrix = Entries(Pattern(inner["_entry_places"], (rows, columns)), matrix.values)
            matrix = Dropped(matrix, p, inner["_mask_seed"]) if p else matrix
        return cls._of(matrix, transposed)


def contents_of(x: FeatureTensor) -> tuple[Entries | Dense, bool]:
    """The matrix inside `x`, and whether `x` is its transpose."""
    return x._matrix, x._transposed


@torch.library.custom_op("fastppr::drop_features", mutates_args=())
def drop_features(x: Tensor, p: float, seed: Tensor) -> Tensor:
    """Carries dropout to the dispatcher in one piece. This body serves dense features.

    A saved program that calls `sparse_linear` on an input holds this call, so its schema is fixed.
    """
    return native.drop(x.to(checks.working_dtype(x.dtype)), None, seed, p).to(x.dtype)


drop_features.register_fake(lambda x, p, seed: x.new_empty(x.shape))


def _dense_at_once(x: Any, is_product: bool) -> Tensor | None:
    """The plain tensor to use for `x`, if that is fastest and no tracer or gradient could tell."""
    if torch.compiler.is_dynamo_compiling() or not isinstance(x, FeatureTensor) or x.requires_grad:
        return None
    matrix = x._matrix
    if matrix.goes_dense or (is_product and isinstance(matrix, Dense) and is_plain(matrix.values)):
        return x._dense_values()
    return None


def _catch_dropout(
    input: Tensor, p: Any, train: bool = True, training: bool = True, inplace: bool = False
) -> Tensor | None:
    """Takes the arguments of either of torch's functions. None leaves the call to torch."""
    if not (train and training) or inplace or not isinstance(p, float) or not 0 < p < 1:
        return None
    # A gradient to the features needs a mask for their zeros too.
    if input.requires_grad or input.dtype not in checks.FLOATS:
        return None
    if torch_compat.is_saving_program() or transforming() or not device.has_kernels(input.device):
        return None
    return drop_features(input, p, draw_seed(p, None, input.device))


def _drop(x: FeatureTensor, p: float, seed: Tensor) -> Any:
    if isinstance(x._matrix, Dense):
        return NotImplemented
    return x._of(Dropped(x._matrix.plain(), p, seed), x._transposed)


# Products.


def _mm(a: Any, b: Any) -> Any:
    if _can_multiply(a, b, 1, 0):
        return _times(a, b, a._transposed)
    if _can_multiply(b, a, 0, 1):
        product = _times(b, a.t(), not b._transposed)
        return product if product is NotImplemented else product.t().contiguous()
    return NotImplemented


def _can_multiply(x: Any, other: Tensor, axis: int, other_axis: int) -> bool:
    return (
        isinstance(x, FeatureTensor)
        and isinstance(x._matrix, Entries)
        and not x._matrix.goes_dense
        and x.dtype in checks.FLOATS
        and (other.layout, other.dtype, other.device) == (torch.strided, x.dtype, x.device)
        and other.dim() == 2
        and x.shape[axis] == other.shape[other_axis]
    )


def _times(x: Any, other: Tensor, transposed: bool) -> Any:
    other = values_of(other) if isinstance(other, ReadOnlyTensor) else other.detach()
    # Zero times infinity is NaN, so skipping zeros must not hide that a model has diverged.
    if not (device.on_host(other) and is_plain(other)):
        return x._matrix.times(other, transposed) + (other - other).sum(0)
    if not math.isfinite(other.sum(dtype=checks.working_dtype(other.dtype))):
        return NotImplemented
    return x._matrix.times(other, transposed)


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

# Operations whose result is again a FeatureTensor.


def _same(x: FeatureTensor) -> Tensor:
    return x._of(x._matrix, x._transposed)


def _transpose(x: FeatureTensor, first: int = 0, second: int = 1) -> Any:
    if (first, second) not in ((0, 1), (1, 0), (-2, -1), (-1, -2), (0, -1), (-1, 0)):
        return NotImplemented
    return x._of(x._matrix, not x._transposed)


def _copy(x: FeatureTensor, dtype: Any = None, **options: Any) -> Any:
    to = options.get("device") or x.device
    if (
        x._transposed
        or not device.has_kernels(to)
        or (dtype is not None and dtype.is_complex)
        or options.get("layout") not in (None, torch.strided)
        or options.get("memory_format")
        not in (None, torch.preserve_format, torch.contiguous_format)
        or options.get("pin_memory")
    ):
        return NotImplemented
    matrix = x._matrix if dtype is None else x._matrix.cast(dtype)
    return x._of(matrix if to == x.device else matrix.moved(to))


def _rows(x: FeatureTensor, select: Selection) -> Any:
    # A tracer cannot know how many entries the rows have.
    if x._transposed or (isinstance(x._matrix, Entries) and x._matrix.is_traced):
        return NotImplemented
    return x._of(x._matrix.rows(select))


def _index(x: FeatureTensor, indices: Sequence[Tensor | None]) -> Any:
    if len(indices) != 1 or indices[0] is None or indices[0].dim() != 1:
        return NotImplemented
    return _rows(x, lambda rows: rows[indices[0]])


def _index_select(x: FeatureTensor, dim: int, index: Tensor) -> Any:
    if dim not in (0, -2):
        return NotImplemented
    return _rows(x, lambda rows: rows.index_select(0, index))


def _slice(
    x: FeatureTensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    if -2 <= dim < 2 and start in (None, 0) and step == 1 and (end is None or end >= x.shape[dim]):
        return _same(x)
    if dim not in (0, -2) or isinstance(x._matrix, Dense):  # A dense slice costs nothing.
        return NotImplemented
    return _rows(x, lambda rows: aten.slice(rows, 0, start, end, step))


_SAME_KIND: dict[Any, Callable[..., Any]] = {
    aten.detach.default: _same,
    aten.alias.default: _same,
    aten.t.default: _transpose,
    aten.transpose.int: _transpose,
    aten.permute.default: lambda x, dims: _transpose(x) if list(dims) == [1, 0] else NotImplemented,
    aten.clone.default: _copy,
    aten._to_copy.default: _copy,
    aten.index.Tensor: _index,
    aten.index_select.default: _index_select,
    aten.slice.Tensor: _slice,
    torch.ops.fastppr.drop_features.default: _drop,
}
