"""The matrix that a plan multiplies by."""

from typing import NamedTuple

import torch
from torch import Tensor

from . import checks, device
from .layout import Layout
from .structure import Structure
from .topology import Topology
from .torch_compat import materialized


def kernel_input(x: Tensor, shape: tuple[int, ...], dtype: torch.dtype, on: torch.device) -> Tensor:
    """`x` as plain contiguous memory. Callers have checked it; this guards traced programs too."""
    if x.shape != shape or x.device != on:
        raise ValueError(
            f"expected a tensor of shape {list(shape)} on {on}, "
            f"got {checks.describe(x)} on {x.device}"
        )
    return materialized(x if x.dtype is dtype else x.to(dtype))


class Operands(NamedTuple):
    """An operator in one direction and precision, as the kernels read it."""

    layout: Layout
    tensors: tuple[Tensor | None, ...]  # values in the layout's order, left and right
    addresses: tuple[int, ...]  # of those tensors, or 0
    layouts: object  # the structure's layouts when these were made
    shared: device.Shared | None  # on a GPU, all that another stream or a capture would read


class Operator:
    """The matrix diag(left) · A · diag(right), where A holds `values` or ones. It never changes.

    `values` is indexed by edge id and `left` and `right` by node; none of them takes gradients.
    While a program is traced or transformed there is only a topology, and `structure` is None.

    Args:
        rule: How the matrix was normalised, and how weights that replace its own will be.
        symmetric_values: Whether `values` are their own transpose.
        symmetric_weights: Whether the weights behind `values` are.
        unsigned: Whether none of those weights is negative.
        single_use: Promises that only one call, and so one stream, will read the operator.
    """

    def __init__(
        self,
        structure: Structure | Topology,
        values: Tensor | None = None,
        left: Tensor | None = None,
        right: Tensor | None = None,
        *,
        rule: str = "none",
        symmetric_values: bool = False,
        symmetric_weights: bool = False,
        unsigned: bool = False,
        single_use: bool = False,
    ) -> None:
        self.structure = structure if isinstance(structure, Structure) else None
        self.topology = structure.topology if isinstance(structure, Structure) else structure
        self.device = self.topology.edges.device
        self.values, self.left, self.right, self.rule = values, left, right, rule
        self._symmetric_values, self._symmetric_weights = symmetric_values, symmetric_weights
        self._unsigned = unsigned or values is None
        self._single_use, self._prepared, self._shared = single_use, False, None
        if self.structure and not single_use and not (values is left is right is None):
            self._shared = device.share(self.device, (values, left, right))
        self._operands: dict[tuple[bool, torch.dtype, bool], Operands] = {}

    def admit(self) -> None:
        """Lets the current stream, or a capture, read `values`, `left` and `right` directly."""
        if self.structure is not None:
            self.structure.admit(self._shared)

    def with_values(self, values: Tensor | None) -> "Operator":
        """The same entries, holding `values` or ones, for use within one call."""
        return Operator(self.structure or self.topology, values, rule=self.rule, single_use=True)

    def with_rows_scaled(self, scale: Tensor) -> "Operator":
        """diag(scale) times this matrix, for use within one call."""
        self.admit()
        left = scale if self.left is None else self.left * scale
        structure = self.structure or self.topology
        return Operator(structure, self.values, left, self.right, single_use=True)

    @property
    def undirected(self) -> bool:
        """Whether it is known to be similar to a symmetric one with a spectrum in [-1, 1]."""
        if self.rule == "none" or not self._unsigned or self.structure is None:
            return False
        return self.structure.symmetric if self.values is None else self._symmetric_weights

    def operands(self, transposed: bool, dtype: torch.dtype, ids: bool) -> Operands:
        """Made on first use and kept. `ids` says that the call must tell the entries apart."""
        structure = self.structure
        assert structure is not None
        # A symmetric matrix serves as its own transpose, unless entries must be told apart.
        flipped = transposed and (
            ids or not (structure.symmetric if self.values is None else self._symmetric_values)
        )
        key = (transposed, dtype, flipped)
        known = self._operands.get(key)
        if known is None or known.layouts is not structure.layouts:
            known = self._renew_operands(structure, key)
        if known.shared is not None:
            known.shared.admit(structure.replayed)
        return known

    def _renew_operands(
        self, structure: Structure, key: tuple[bool, torch.dtype, bool]
    ) -> Operands:
        if device.capturing(self.topology.edges) and not self._single_use:
            return self._make_operands(structure, *key)  # Only a replay fills them.
        outdated = key in self._operands
        if outdated:
            self._operands = {}
        known = self._operands[key] = self._make_operands(structure, *key)
        if outdated and self._prepared:
            self._make_usual_operands()
        return known

    def _make_operands(
        self, structure: Structure, transposed: bool, dtype: torch.dtype, flipped: bool
    ) -> Operands:
        if transposed and not flipped and self.left is self.right:
            return self.operands(False, dtype, False)
        layouts, layout = structure.layouts, structure.layout(flipped, self.values is not None)
        self.admit()
        values = None if self.values is None else self.in_entry_order(self.values, layout, dtype)
        left, right = (self.right, self.left) if transposed else (self.left, self.right)
        same = left is right
        if left is not None:
            left = kernel_input(left, (layout.rows,), dtype, self.device)
        if right is not None:
            right = kernel_input(left if same else right, (layout.columns,), dtype, self.device)  # type: ignore[arg-type]
        tensors, shared = (values, left, right), layout.shared
        addresses = tuple(0 if x is None else x.data_ptr() for x in tensors)
        if shared is not None and any(addresses) and not self._single_use:
            shared = device.share(self.device, (*layout.arrays, *tensors))
        return Operands(layout, tensors, addresses, layouts, shared)

    def in_entry_order(self, values: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
        shape = (self.topology.id_count,)
        return layout.in_entry_order(kernel_input(values, shape, dtype, self.device))

    def prepare(self) -> None:
        """On a GPU, does now what a capture could not, or would repeat in every replay."""
        if self._prepared or device.capturing(self.topology.edges):
            return
        assert self.structure is not None
        self._prepared = True
        self.structure.prepare()
        self._make_usual_operands()

    def _make_usual_operands(self) -> None:
        if device.is_gpu(self.device):
            for transposed, ids in ((False, False), (True, False), (True, True)):
                self.operands(transposed, torch.float32, ids)
