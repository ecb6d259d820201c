"""What makes the rest of an epoch fast: a first layer on sparse features, and cheap dropout."""

from typing import Any

import torch
from torch import Tensor

from . import checks, horner, native, sources
from .autograd import is_plain
from .graph import FORMAT_VERSION, check_format, making_constants, prepare_on_gpu
from .normalize import checked
from .operators import Operator, Plan
from .structure import Structure


class SparseFeatures:
    """An immutable matrix [N, D] for `sparse_linear`, from a SciPy or torch sparse matrix."""

    def __init__(self, matrix: Any) -> None:
        if isinstance(matrix, Tensor) and matrix.layout is not torch.strided:
            source = sources.read(matrix)
        elif sources.is_scipy(matrix):
            source = sources.read(matrix)
            source.target_first = True  # a row of features is an output
        else:
            raise TypeError(
                f"expected a SciPy or torch sparse matrix, got {checks.describe(matrix)}"
            )
        assert source.weight is not None
        if source.weight.requires_grad:
            raise ValueError("sparse features are fixed, but these require grad")
        self._prepare(source.edges(), source.weight, (matrix.shape[0], matrix.shape[1]))

    def _prepare(self, edges: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        with making_constants():
            values = checked(values.to(horner.working_dtype(values.dtype), copy=True))
            self._operator = Operator(Structure(edges, shape, "none"), values)
            prepare_on_gpu(self._operator)

    @property
    def shape(self) -> tuple[int, int]:
        return self._operator.topology.rows, self._operator.topology.columns

    @property
    def device(self) -> torch.device:
        return self._operator.topology.edges.device

    def to(self, device: torch.device | str | int) -> "SparseFeatures":
        edges = self._operator.topology.edges.to(torch.device(device))
        if edges.device == self.device:
            return self
        assert self._operator.values is not None
        moved = SparseFeatures.__new__(SparseFeatures)
        moved._prepare(edges, self._operator.values.to(edges.device), self.shape)
        return moved

    def __getstate__(self) -> dict[str, Any]:
        assert self._operator.values is not None
        edges, values = self._operator.topology.edges.clone(), self._operator.values.clone()
        return {"format": FORMAT_VERSION, "edges": edges, "values": values, "shape": self.shape}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        self._prepare(state["edges"], state["values"], state["shape"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "SparseFeatures":
        return self

    def __repr__(self) -> str:
        return f"SparseFeatures(shape={self.shape}, device='{self.device}')"


torch.serialization.add_safe_globals([SparseFeatures])


def sparse_linear(
    features: SparseFeatures, weight: Tensor, dropout: float = 0.0, *, seed: int | None = None
) -> Tensor:
    """dropout(features) @ weight, for weight [D, F]. The mask is drawn inside the kernel."""
    if not isinstance(features, SparseFeatures):
        raise TypeError(f"features must be SparseFeatures, got {checks.describe(features)}")
    checks.dense_floats("weight", weight)
    if weight.dim() != 2 or weight.shape[0] != features.shape[1]:
        raise ValueError(
            f"weight must have shape [{features.shape[1]}, F], got {list(weight.shape)}"
        )
    checks.same_device("weight", weight, "the feature matrix", features.device)
    dropout = checks.fraction("dropout", dropout)
    key = horner.draw_seed(dropout, seed, weight.device)
    return horner.apply(weight, None, key, features._operator, Plan(dropout=dropout))


class _Thin(torch.autograd.Function):
    """Linear in x once the gate is known, so it is its own backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor | None, seed: Tensor, rate: float) -> Tensor:
        output = native.thin(x, gate, seed, rate)
        # A ReLU's output is as good a gate as its input, and the next layer keeps it anyway.
        ctx.save_for_backward(output if gate is x else gate, seed)
        ctx.rate = rate
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        gate, seed = ctx.saved_tensors
        gate = None if gate is None else gate.detach()
        return _Thin.apply(grad, gate, seed, ctx.rate), None, None, None


def dropout(x: Tensor, p: float, *, relu: bool = False) -> Tensor:
    """Dropout of `x`, or of relu(x), in one pass that stores no mask. Pass p=0 to evaluate."""
    checks.dense_floats("x", x)
    p = checks.fraction("p", p)
    if p == 0:
        return x.relu() if relu else x
    if (
        not is_plain(x)
        or x.dtype is not horner.working_dtype(x.dtype)
        or not (x.is_cpu or x.is_cuda)
    ):
        return torch.nn.functional.dropout(x.relu() if relu else x, p)
    return _Thin.apply(x, x if relu else None, horner.draw_seed(p, None, x.device), p)
