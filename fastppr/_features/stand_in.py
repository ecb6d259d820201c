"""A tensor without memory, which gives a dense tensor's result under every operation.

It has the dense tensor's shape, strides and offset, and reads its values from `Contents` that it
shares with its views. So a view costs nothing to take, and all views see a write to any of them.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastppr._core import torch_compat
from fastppr._core.torch_compat import map_instances

from .contents import Contents, DenseUses
from .feature_matrix import Entries, is_traced, like_of
from .window import Window

aten = torch.ops.aten
# These share their input's memory although their schemas do not say so.
_UNDECLARED_VIEWS = (aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes)
# These reach a tensor's memory without passing through the dispatcher.
_DIRECT = ("apply_", "map_", "map2_", "data_ptr", "const_data_ptr", "storage")
_REFUSED = {getattr(Tensor, name): name for name in _DIRECT if hasattr(Tensor, name)}
_REFUSED[Tensor.data.__set__] = "`.data =`"  # type: ignore[attr-defined]
T = TypeVar("T", bound="StandIn")


def _no_memory(operation: object) -> RuntimeError:
    return RuntimeError(
        f"SparseFeatures have no memory for {operation} to reach or reshape; use the copy that "
        ".to_dense() returns"
    )


class StandIn(Tensor):
    """A subclass may answer some operations without the dense values."""

    _contents: Contents
    _view: tuple[Any, Any, Any] | None  # shape, strides and offset, unless it is all the contents
    _window: Window | None  # the same view, if it was taken of entries
    _transposed: bool  # without a view; the backward pass of a product multiplies by `x.t()`

    @classmethod
    def _of(
        cls: type[T],
        matrix: Entries | Tensor,
        uses: DenseUses | None = None,
        transposed: bool = False,
    ) -> T:
        """Features with contents of their own."""
        return cls._on(Contents(matrix, uses or DenseUses(matrix.shape)), None, transposed)

    @classmethod
    def _on(cls: type[T], contents: Contents, view: Any, transposed: bool = False) -> T:
        matrix, order = contents.read(), -1 if transposed else 1
        if view is not None:
            geometry = view
        elif isinstance(matrix, Entries):
            geometry = matrix.shape[::order], (torch.sym_max(matrix.shape[1], 1), 1)[::order], 0
        else:
            geometry = matrix.shape[::order], matrix.stride()[::order], matrix.storage_offset()
        x = torch_compat.wrapper_subclass(cls, like_of(matrix), *geometry)
        x._contents, x._view, x._transposed, x._window = contents, view, transposed, None
        return x

    def _as_view_of(self: T, base: "StandIn") -> T:
        torch_compat.mark_as_view(self, base, like_of(base._contents.read()))
        return self

    def _entries(self) -> tuple[Entries, bool] | None:
        """The sparse matrix that this tensor equals, and whether it does so transposed."""
        matrix, window = self._contents.read(), self._window
        if not isinstance(matrix, Entries):
            return None
        if window is None:
            return matrix, self._transposed
        for transposed in (False, True):
            if window.shows_block(transposed) and matrix.can_be_cut:
                return window.block(), transposed
        return None

    def _values(self, operation: str | None = None, in_whole: bool = False) -> Tensor:
        """The plain tensor that this one stands for. It is shared, so it must not be written.

        Args:
            operation: What needs it, if that should count towards the warning.
            in_whole: Makes it a view of the whole matrix.
        """
        matrix, uses = self._contents.read(), self._contents.uses
        if isinstance(matrix, Entries):
            window = self._window if matrix.can_be_cut and not in_whole else None
            if operation and not (matrix.is_traced or matrix.is_small_on_gpu):
                uses.count(operation, window.block().shape if window else matrix.shape)
            if window is not None:
                return window.values(keep=uses.in_a_loop)
            matrix = matrix.dense(keep=uses.in_a_loop)
        if self._view is not None:
            return matrix.as_strided(*self._view)
        return matrix.t() if self._transposed else matrix

    def _shortcut(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result of an operation that has this tensor among `args`, or NotImplemented."""
        return NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _REFUSED:
            raise _no_memory(_REFUSED[function])
        with torch_compat.without_subclass_overrides():
            if torch_compat.is_saving_program():
                args, kwargs = map_instances(StandIn, _for_program, (args, kwargs))
            return function(*args, **(kwargs or {}))

    @classmethod
    @torch_compat.outside_compiled_code
    def __torch_dispatch__(  # type: ignore[override]
        cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch_compat.without_subclass_overrides():
            return _dispatch(operation, args, kwargs or {})

    # What follows would read the tensor's memory directly.

    def to_dense(self, dtype: Any = None, *, masked_grad: Any = None) -> Tensor:
        """A plain copy."""
        return torch.empty(self.shape, dtype=dtype or self.dtype, device=self.device).copy_(self)

    def tolist(self) -> Any:
        return self._values().tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        array = self.to_dense().numpy(force=force)
        array.flags.writeable = False  # A write would be lost.
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:  # type: ignore[override]
        return self.to_dense().__dlpack__(**options)

    def share_memory_(self) -> "StandIn":
        """Does nothing: another process gets a copy."""
        return self

    def __copy__(self) -> Tensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.dim() == 0 else str(self), specification)


torch_compat.refuse_as_data(StandIn, lambda: _no_memory("`.data =`"))


def _for_program(x: StandIn) -> Tensor:
    """A saved program can hold only plain tensors as its constants."""
    if not torch_compat.is_program_constant(x):
        return x
    with torch_compat.unrecorded():
        return x._values()


def _dispatch(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for argument in args:
        if isinstance(argument, StandIn):
            result = argument._shortcut(operation, args, kwargs)
            if result is not NotImplemented:
                return result
    # Under inference_mode, operations such as `linear` arrive before they are split into parts.
    result = operation.decompose(*args, **kwargs)
    if result is not NotImplemented:
        return result
    kind, name = operation.overloadpacket, str(operation.overloadpacket)
    if kind is aten.set_ or (
        torch.Tag.inplace_view in operation.tags and isinstance(args[0], StandIn)
    ):
        raise _no_memory(name)
    if (operation.is_view or kind in _UNDECLARED_VIEWS) and isinstance(args[0], StandIn):
        return _views(args[0], lambda plain: operation(plain, *args[1:], **kwargs), name)
    written = torch_compat.written_tensors(operation, args, kwargs)
    if changed := [x for x in written if isinstance(x, StandIn)]:
        return _write(changed, operation, args, kwargs)
    in_whole = kind in (aten.as_strided_copy, aten.as_strided_scatter)  # They read beyond a view.
    counted = None if kind is aten.copy_ else name  # That is how `to_dense` asks.
    args, kwargs = map_instances(StandIn, lambda x: x._values(counted, in_whole), (args, kwargs))
    result = operation(*args, **kwargs)
    if isinstance(result, Tensor) and result.layout is not torch.strided:
        return result.clone()  # The constructors of sparse tensors keep the values they are given.
    return result


def _views(x: StandIn, take: Callable[[Tensor], Any], name: str) -> Any:
    """`take(x)`, for a function that gives views. It runs on a tensor without values, if it can."""
    contents, matrix = x._contents, x._contents.read()

    def own(view: Tensor) -> Tensor:
        return x._of(view, contents.uses)._as_view_of(x)

    def shared(view: Tensor) -> Tensor:
        if view.dtype is not x.dtype or view.is_neg() or view.is_conj():
            contents.write(name)  # Only real memory can be read in another way.
            return take(x._values())
        if view.numel() == 0:
            return own(torch.empty_like(view, device=x.device))
        result = x._on(contents, (view.shape, view.stride(), view.storage_offset()))
        if isinstance(matrix, Entries):
            result._window = Window(matrix, view, x._window)
        return result

    if is_traced(matrix):  # Nothing will be written, and sizes may be symbols.
        return map_instances(Tensor, own, take(x._values(in_whole=True)))
    empty = torch.empty(matrix.shape, dtype=x.dtype, device="meta")
    return map_instances(
        Tensor, shared, take(empty.as_strided(x.shape, x.stride(), x.storage_offset()))
    )


def _write(changed: list[StandIn], operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = str(operation.overloadpacket)
    for x in changed:
        x._contents.write(name)
    # An `out=` of another size would reshape what it is given, so it gets an alias.
    plain = {id(x): x._values().detach() for x in changed}

    def unwrap(x: StandIn) -> Tensor:
        return plain[id(x)] if id(x) in plain else x._values(name)

    args, kwargs = map_instances(StandIn, unwrap, (args, kwargs))
    result = operation(*args, **kwargs)
    if any(x.shape != plain[id(x)].shape for x in changed):
        raise _no_memory(name)
    wrappers = {id(plain[id(x)]): x for x in changed}
    return map_instances(Tensor, lambda y: wrappers.get(id(y), y), result)
