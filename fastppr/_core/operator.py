"""The matrix that a plan multiplies by."""

from typing import NamedTuple

import torch
from torch import Tensor

from . import checks, device
from .layout import Layout
from .structure import Structure
from .topology import Topology
from .torch_compat import materialized

# Below this, a GPU's L2 cache holds the iterate in any order.
FEWEST_NODES_TO_REORDER_ON_GPU = 100_000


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


class Operator:
    """The matrix diag(left) · A · diag(right), where A holds `values` or ones. It never changes.

    `values` is indexed by edge id and `left` and `right` by node; none of them takes gradients.
    While a program is traced or transformed there is only a topology, and `structure` is None.

    Args:
        rule: How the matrix was normalised, and how weights that replace its own will be.
        symmetric_values: Whether `values` are their own transpose.
        undirected_weights: Whether the weights behind `values` are symmetric and not negative.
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
        undirected_weights: bool = False,
        single_use: bool = False,
    ) -> None:
        self.structure = structure if isinstance(structure, Structure) else None
        self.topology = structure.topology if isinstance(structure, Structure) else structure
        self.device = self.topology.edges.device
        self.values, self.left, self.right, self.rule = values, left, right, rule
        self._symmetric_values, self._undirected_weights = symmetric_values, undirected_weights
        self._single_use = single_use
        self._operands: dict[tuple[bool, torch.dtype, bool], Operands] = {}

    def with_values(self, values: Tensor | None) -> "Operator":
        """The same entries, holding `values` or ones, for use within one call."""
        return Operator(self.structure or self.topology, values, rule=self.rule, single_use=True)

    def with_rows_scaled(self, scale: Tensor) -> "Operator":
        """diag(scale) times this matrix, for use within one call."""
        left = scale if self.left is None else self.left * scale
        structure = self.structure or self.topology
        return Operator(structure, self.values, left, self.right, single_use=True)

    @property
    def undirected(self) -> bool:
        """Whether it is known to be similar to a symmetric one with a spectrum in [-1, 1]."""
        if self.rule == "none" or self.structure is None:
            return False
        return self.structure.symmetric if self.values is None else self._undirected_weights

    def operands(self, transposed: bool, dtype: torch.dtype, ids: bool) -> Operands:
        """Made on first use and kept. `ids` says that the call must tell the entries apart."""
        structure = self.structure
        assert structure is not None
        # A symmetric matrix serves as its own transpose, unless entries must be told apart.
        flipped = transposed and (
            ids or not (structure.symmetric if self.values is None else self._symmetric_values)
        )
        key = (transposed, dtype, flipped)
        known, captured = self._operands.get(key), device.capturing(self.topology.edges)
        if known is None or known.layouts is not structure.layouts:
            known = self._make_operands(structure, *key)
            if not captured:  # in a capture their tensors are filled only when it is replayed
                if any(known.addresses) and not self._single_use:
                    device.publish(self.topology.edges)
                self._operands[key] = known
        if captured:
            structure.keep_for_replays(known)
        return known

    def _make_operands(
        self, structure: Structure, transposed: bool, dtype: torch.dtype, flipped: bool
    ) -> Operands:
        if transposed and not flipped and self.left is self.right:
            return self.operands(False, dtype, False)
        layouts, layout = structure.layouts, structure.layout(flipped)
        values = None if self.values is None else self.in_entry_order(self.values, layout, dtype)
        left, right = (self.right, self.left) if transposed else (self.left, self.right)
        scales = [
            None if scale is None else kernel_input(scale, (size,), dtype, self.device)
            for scale, size in ((left, layout.rows), (right, layout.columns))
        ]
        addresses = tuple(0 if x is None else x.data_ptr() for x in (values, *scales))
        return Operands(layout, (values, *scales), addresses, layouts)

    def in_entry_order(self, values: Tensor, layout: Layout, dtype: torch.dtype) -> Tensor:
        shape = (self.topology.id_count,)
        return layout.in_entry_order(kernel_input(values, shape, dtype, self.device))

    def prepare(self) -> None:
        """On a GPU, does now what the first calls would otherwise wait for."""
        if device.on_host(self.topology.edges):
            return
        assert self.structure is not None
        if self.topology.rows >= FEWEST_NODES_TO_REORDER_ON_GPU:
            self.structure.reorder()
        for transposed in (False, True):
            self.operands(transposed, torch.float32, False)
            _ = self.operands(transposed, torch.float32, True).layout.matrix_with_ids
