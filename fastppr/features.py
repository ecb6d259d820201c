"""What makes the rest of an epoch fast: a first layer on sparse features, and cheap dropout."""

from typing import Any

import torch
from torch import Tensor

from ._core import checks, device, graph_cache, graph_formats, recurrence
from ._core.dropout import draw_seed, drop
from ._core.operator import Operator
from ._core.plan import Plan
from ._core.primitives import chain
from ._core.stored import check_format
from ._core.structure import Structure
from ._core.torch_compat import eager_only
from ._core.weight_checks import checked

FORMAT_VERSION = 1  # of pickled SparseFeatures


class SparseFeatures:
    """An immutable matrix [N, D] for `sparse_linear`, from a SciPy or torch sparse matrix."""

    @eager_only
    def __init__(self, matrix: Any) -> None:
        if isinstance(matrix, Tensor) and matrix.layout is not torch.strided:
            given = graph_formats.read(matrix)
        elif graph_formats.is_scipy(matrix):
            given = graph_formats.read(matrix)
            given.target_first = True  # a row of features is an output
        else:
            raise TypeError(
                f"expected a SciPy or torch sparse matrix, got {checks.describe(matrix)}"
            )
        if isinstance(matrix, Tensor) and matrix.requires_grad:
            raise ValueError("sparse features are fixed, but these require grad")
        given = given.canonical()
        assert given.weight is not None
        self._prepare(given.edges(), given.weight, (matrix.shape[0], matrix.shape[1]))

    @eager_only
    def _prepare(self, edges: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        values = checked(values.to(checks.working_dtype(values.dtype), copy=True))
        self._operator = Operator(Structure(edges, shape, "none"), values)
        self._operator.prepare()
        graph_cache.remember(self._operator)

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
        check_format(state, FORMAT_VERSION)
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
    key = draw_seed(dropout, seed, weight.device)
    return recurrence.by_columns(
        chain, weight, None, key, features._operator, Plan(dropout=dropout)
    )


def dropout(x: Tensor, p: float, *, relu: bool = False) -> Tensor:
    """Dropout of `x`, or of relu(x), in one pass that stores no mask. Pass p=0 to evaluate."""
    checks.dense_floats("x", x)
    p = checks.fraction("p", p)
    if p == 0:
        return x.relu() if relu else x
    if x.dtype not in checks.KERNEL_FLOATS or not device.has_kernels(x.device):
        return torch.nn.functional.dropout(x.relu() if relu else x, p)
    return drop(x, x if relu else None, draw_seed(p, None, x.device), p)
