"""What makes the rest of an epoch fast: features that skip their zeros, and cheap dropout."""

import copyreg
from typing import Any

import torch
from torch import Tensor

from ._core import checks, device
from ._core.dropout import draw_seed, drop
from ._core.stored import check_format, for_any_process
from ._core.torch_compat import (
    eager_only,
    is_plain,
    is_program_constant,
    transforming,
    without_subclass_overrides,
)
from ._features import feature_matrix
from ._features.feature_tensor import FeatureTensor, drop_features, entries_of

FORMAT_VERSION = 1  # of pickled SparseFeatures
_UNPICKLING = object()


class SparseFeatures(FeatureTensor):
    """A matrix [N, D] that acts as the dense tensor, and is fast where that is mostly 0.

    Dropout, linear layers, matrix products and slices never form the dense matrix, except for small
    features on a GPU. Every other operation forms it and gives its result, and a write in place
    leaves the features dense.

    Args:
        matrix: A dense or sparse tensor, a NumPy array or a SciPy sparse matrix, with finite
            values. It is copied, and keeps its type and device.

    >>> x = fastppr.SparseFeatures(torch.eye(4, 100))
    >>> layer = torch.nn.Linear(100, 16)
    >>> layer(torch.nn.functional.dropout(x, 0.5)).shape
    torch.Size([4, 16])
    >>> x[:2].sum()
    tensor(2.)
    """

    def __new__(cls, matrix: Any = _UNPICKLING) -> "SparseFeatures":
        if matrix is _UNPICKLING:  # __setstate__ follows.
            return cls._of(torch.empty(0, 0))
        if type(matrix) is Tensor and matrix.is_meta:  # as from torch.load(map_location="meta")
            return cls._of(matrix)
        return cls._read(matrix)

    @classmethod
    @eager_only
    def _read(cls, matrix: Any) -> "SparseFeatures":
        if isinstance(matrix, SparseFeatures) and not matrix.requires_grad:
            entries, transposed = entries_of(matrix) or (None, False)
            if entries is not None and not transposed:
                return cls._of(entries)
            matrix = matrix.to_dense()
        copy = feature_matrix.read(matrix)
        feature_matrix.check_finite(copy)
        return cls._of(copy)

    def __init__(self, matrix: Any) -> None:
        """A tensor's shape is set in `__new__`, so nothing is left to do."""

    @property
    def nnz(self) -> int:
        """How many elements are stored: all N · D if the features are too dense to gain."""
        found = entries_of(self)
        return self.numel() if found is None else found[0].pattern.edges.shape[1]

    def __reduce_ex__(self, protocol: Any) -> Any:
        entries, transposed = entries_of(self) or (None, False)
        if entries is not None and not (transposed or self.requires_grad):
            edges, values = entries.pattern.edges.clone(), entries.values.clone()
            state = {"format": FORMAT_VERSION, "edges": edges, "values": values}
            state = for_any_process(state | {"shape": tuple(self.shape)})
            return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]
        plain = self.detach().to_dense()
        can_be_wrapped = plain.dim() == 2 and not (plain.is_meta or plain.is_complex())
        if can_be_wrapped and not self.requires_grad and plain.isfinite().all():
            return type(self), (for_any_process(plain),)
        return for_any_process(plain.requires_grad_(self.requires_grad)).__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, FORMAT_VERSION)
        edges, values, shape = state["edges"], state["values"], state["shape"]
        if values.is_meta:
            matrix = values.new_empty(shape)
        else:
            stored = torch.sparse_coo_tensor(edges.flip(0), values, shape, check_invariants=False)
            matrix = feature_matrix.read(stored)  # This checks the entries.
        torch.utils.swap_tensors(self, self._of(matrix))

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        if self.dim() != 2:
            return repr(self._values())
        shape = tuple(self.shape)
        return f"SparseFeatures(shape={shape}, dtype={self.dtype}, device='{self.device}')"


torch.serialization.add_safe_globals([SparseFeatures])


def sparse_linear(
    features: Tensor, weight: Tensor, dropout: float = 0.0, *, seed: int | None = None
) -> Tensor:
    """dropout(features) @ weight, from [N, D] and [D, F] to [N, F] in the type of `weight`.

    The mask is drawn inside the kernel, from `seed` or else from torch's generator. `features` may
    also be a plain tensor, as dropout of `SparseFeatures` gives on a GPU.

    >>> fastppr.sparse_linear(fastppr.SparseFeatures(torch.eye(2, 9)), torch.ones(9, 1))
    tensor([[1.],
            [1.]])
    """
    with without_subclass_overrides():  # A tracer would form the dense matrix to read these.
        is_dense = isinstance(features, Tensor) and features.layout is torch.strided
        if not is_dense or features.dim() != 2:
            raise TypeError(f"features must be SparseFeatures, got {checks.describe(features)}")
        columns, on, requires_grad = features.shape[1], features.device, features.requires_grad
    if requires_grad:
        raise ValueError("sparse_linear gives no gradient to the features; use features @ weight")
    checks.dense_floats("weight", weight)
    if weight.dim() != 2 or weight.shape[0] != columns:
        raise ValueError(f"weight must have shape [{columns}, F], got {list(weight.shape)}")
    checks.same_device("weight", weight, "the feature matrix", on)
    dropout = checks.fraction("dropout", dropout)
    key = draw_seed(dropout, seed, weight.device)
    is_fixed = is_plain(weight) or transforming() or is_program_constant(features)
    if is_fixed and (found := entries_of(features)):
        entries, transposed = found
        return entries.times(weight, transposed, dropout, key)
    # A tracer must see the features as a tensor, or it would take them for constants.
    dtype = checks.working_dtype(weight.dtype)
    x = features.to(dtype)
    x = x if key is None else drop_features(x, dropout, key)
    with torch.autocast(weight.device.type, enabled=False):
        return (x @ weight.to(dtype)).to(weight.dtype)


def dropout(x: Tensor, p: float, *, relu: bool = False) -> Tensor:
    """Dropout of `x`, or of relu(x), in one pass that stores no mask. Pass p=0 to evaluate.

    >>> fastppr.dropout(torch.ones(1000), 0.5).unique()
    tensor([0., 2.])
    """
    checks.dense_floats("x", x)
    p = checks.fraction("p", p)
    if p == 0:
        return x.relu() if relu else x
    has_kernel = x.dtype in checks.KERNEL_FLOATS and device.has_kernels(x.device)
    if not has_kernel or (isinstance(x, SparseFeatures) and not relu):
        return torch.nn.functional.dropout(x.relu() if relu else x, p)
    return drop(x, x if relu else None, draw_seed(p, None, x.device), p)


class Dropout(torch.nn.Dropout):
    """`torch.nn.Dropout` on the kernel of `fastppr.dropout`, for tensors of any shape.

    With `inplace=True`, and in TorchScript, it is torch's own.

    >>> fastppr.nn.Dropout(0.5)(torch.ones(1000)).unique()
    tensor([0., 2.])
    """

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone test)
            if self.training and not self.inplace and input.layout is torch.strided:
                return dropout(input, self.p)
        return torch.nn.functional.dropout(input, self.p, self.training, self.inplace)
