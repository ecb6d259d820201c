"""A tensor that gives a dense tensor's result under every operation, and refuses to be written.

Its views are read-only too: a write to `x[0]` or `x.t()` would otherwise be lost in silence.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import torch_compat

aten = torch.ops.aten
# These share their input's memory although their schemas do not say so.
_UNDECLARED_VIEWS = (aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes)
# These write without passing through the dispatcher.
_DIRECT_WRITES = (Tensor.data.__set__, Tensor.apply_, Tensor.map_, Tensor.map2_)  # type: ignore[attr-defined]


def _refusal(operation: object) -> RuntimeError:
    return RuntimeError(
        f"SparseFeatures and their views cannot be changed in place, as {operation} would do; "
        "wrap the features after changing them, use the form that returns a new tensor, or write "
        "to the copy that .to_dense() returns"
    )


class ReadOnlyTensor(Tensor):
    """Stands for `_dense_values()`. A subclass may answer some operations without them."""

    _viewed: Tensor

    @staticmethod
    def __new__(cls: Any, viewed: Tensor) -> "ReadOnlyTensor":
        view = cls._shell(
            viewed.shape, viewed.dtype, viewed.device, viewed.stride(), viewed.storage_offset()
        )
        view._viewed = viewed
        return view

    @classmethod
    def _shell(cls, *description: Any) -> Any:
        """An instance without values. It is never an inference tensor, so neither are its views."""
        if not torch.is_inference_mode_enabled():
            return torch_compat.wrapper_subclass(cls, *description)
        with torch.inference_mode(False):
            return torch_compat.wrapper_subclass(cls, *description)

    def _dense_values(self) -> Tensor:
        return self._viewed

    def _shortcut(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result of an operation that has this tensor among `args`, or NotImplemented."""
        return NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _DIRECT_WRITES and isinstance(args[0], ReadOnlyTensor):
            raise _refusal(function.__name__)
        with torch_compat.without_subclass_overrides():
            if torch_compat.is_saving_program():
                args, kwargs = torch_compat.map_instances(
                    ReadOnlyTensor, _for_program, (args, kwargs)
                )
            return function(*args, **(kwargs or {}))

    @classmethod
    @torch_compat.outside_compiled_code
    def __torch_dispatch__(  # type: ignore[override]
        cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch_compat.without_subclass_overrides():
            return _dispatch(operation, args, kwargs or {})

    # What follows reads a tensor's memory directly, and this one has none.

    def to_dense(self, dtype: Any = None, *, masked_grad: Any = None) -> Tensor:
        """A plain copy, which may be written to."""
        return torch.empty(self.shape, dtype=dtype or self.dtype, device=self.device).copy_(self)

    def tolist(self) -> Any:
        return self._dense_values().tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        array = self.to_dense().numpy(force=force)
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:  # type: ignore[override]
        return self.to_dense().__dlpack__(**options)

    def data_ptr(self) -> int:
        raise RuntimeError("SparseFeatures have no address; use the copy that .to_dense() returns")

    def share_memory_(self) -> "ReadOnlyTensor":
        """Does nothing: a copy in another process cannot come to differ."""
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.to_dense().detach().requires_grad_(self.requires_grad).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __format__(self, specification: str) -> str:
        return (
            format(self.item(), specification)
            if self.dim() == 0
            else format(str(self), specification)
        )

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return repr(self._dense_values())

    # torch.compile and torch.export trace the plain tensors inside.

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["_viewed"], None

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], context: Any, *sizes: Any) -> Tensor:
        return ReadOnlyTensor(inner["_viewed"])


def values_of(x: ReadOnlyTensor) -> Tensor:
    """The plain tensor that `x` stands for. It is shared, so it must not be written."""
    return x._dense_values()


def _for_program(x: ReadOnlyTensor) -> Tensor:
    """A saved program can hold only plain tensors as its constants."""
    if not torch_compat.is_program_constant(x):
        return x
    with torch_compat.unrecorded():
        return values_of(x)


def _dispatch(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for argument in args:
        if isinstance(argument, ReadOnlyTensor):
            result = argument._shortcut(operation, args, kwargs)
            if result is not NotImplemented:
                return result
    written = torch_compat.written_tensors(operation, args, kwargs)
    if any(isinstance(argument, ReadOnlyTensor) for argument in written):
        raise _refusal(operation)
    if operation.overloadpacket is aten.set_:  # Another tensor would share the memory.
        raise _refusal(operation)
    # Under inference_mode, operations such as `linear` arrive before they are split into parts.
    result = operation.decompose(*args, **kwargs)
    if result is not NotImplemented:
        return result
    args, kwargs = torch_compat.map_instances(ReadOnlyTensor, values_of, (args, kwargs))
    result = operation(*args, **kwargs)
    if operation.is_view or operation.overloadpacket in _UNDECLARED_VIEWS:
        return torch_compat.map_instances(Tensor, ReadOnlyTensor, result)
    if isinstance(result, Tensor) and result.layout is not torch.strided:
        return result.clone()  # The constructors of sparse tensors keep the values they are given.
    return result
