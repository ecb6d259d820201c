"""Hands tensors' addresses to the kernels of csrc/jobs.h. Nothing here is differentiable."""

import os
from typing import Any

import torch
from torch import Tensor

from fastppr import _C

from . import device, halves
from .operator import Operator, kernel_input
from .plan import Plan
from .torch_compat import materialized

_threads_released = False


def _before_fork() -> None:
    global _threads_released
    _threads_released = _C.release_threads()


def _in_forked_child() -> None:
    if not _threads_released:
        torch.set_num_threads(1)


# A child inherits the records of OpenMP's threads but not the threads, and would wait for them.
os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)


def _seed_input(seed: Tensor | None, on: torch.device) -> tuple[Tensor | None, int]:
    """A tensor to keep alive, and its address."""
    if seed is None:
        return None, 0
    seed = kernel_input(seed, (1,), torch.int64, on)
    return seed, seed.data_ptr()


def chain(
    x: Tensor, values: Tensor | None, seed: Tensor | None, operator: Operator, plan: Plan
) -> Tensor:
    """Runs `plan` on x [columns, F]. `values`, by edge id, replace the operator's."""
    steps, dtype, width = plan.steps, x.dtype, x.shape[-1]
    if dtype is torch.float16:
        return chain(x.float(), values, seed, operator, plan).half()
    if dtype is torch.bfloat16:  # The kernels convert it, which saves a GPU two launches.
        dtype = torch.float32
    if not steps or not (operator.topology.square or plan.is_product):
        raise ValueError(f"{len(steps)} steps cannot run on this matrix")
    structure: Any = operator.structure
    if structure.reorderable:
        structure.count_steps(len(steps))
    ids = seed is not None or values is not None
    operands = operator.operands(plan.transposed, dtype, ids)  # holds the memory at `addresses`
    layout, addresses = operands.layout, operands.addresses
    x = kernel_input(x, (layout.columns, width), x.dtype, operator.device)
    output = (
        torch.empty_like(x) if layout.rows == layout.columns else x.new_empty(layout.rows, width)
    )
    if layout.rows == 0 or width == 0:
        return output
    if values is not None:
        values = operator.in_entry_order(values, layout, dtype)
        addresses = (values.data_ptr(), *addresses[1:])
    seed, seed_address = _seed_input(seed, operator.device)
    matrix = layout.matrix_with_ids if ids else layout.matrix
    stored_as = (
        halves.FULL if x.dtype is dtype else halves.format_for(operator, layout, plan, values)
    )
    dense = (x.data_ptr(), output.data_ptr(), width, stored_as, seed_address)
    device.launch(_C.chain, x, matrix, addresses, dense, plan, _workspace, x, dtype=dtype)
    return output


def _workspace(like: Tensor, size: int) -> Tensor:
    return like.new_empty(size, dtype=torch.uint8)


def edge_dots(y: Tensor, x: Tensor, seed: Tensor | None, operator: Operator, plan: Plan) -> Tensor:
    """For each edge id, its target's row of y times its source's row of x, under `plan`'s mask.

    That is the gradient of ⟨y, chain(x, values)⟩ to `values`, where `plan` is one product.
    """
    by_row, by_column = (x, y) if plan.transposed else (y, x)
    layout, width = operator.operands(False, x.dtype, True).layout, x.shape[-1]
    by_row = kernel_input(by_row, (layout.rows, width), x.dtype, operator.device)
    by_column = kernel_input(by_column, (layout.columns, width), x.dtype, operator.device)
    seed, seed_address = _seed_input(seed, operator.device)
    output = x.new_zeros(operator.topology.id_count)
    buffers = (by_row.data_ptr(), by_column.data_ptr(), output.data_ptr(), width)
    step = (plan.first_step, plan.steps[0].a, seed_address, plan.dropout)
    device.launch(_C.edge_dots, x, layout.matrix_with_ids, *buffers, *step)
    return output


def drop(x: Tensor, gate: Tensor | None, seed: Tensor, rate: float) -> Tensor:
    """Dropout of x's elements, and of all those whose `gate` is at most 0."""
    x = kernel_input(x, x.shape, x.dtype, x.device)
    gate = None if gate is None else kernel_input(gate, x.shape, x.dtype, x.device)
    _seed, seed_address = _seed_input(seed, x.device)
    output = x.new_empty(x.shape)
    buffers = (x.data_ptr(), 0 if gate is None else gate.data_ptr(), output.data_ptr())
    device.launch(_C.drop, x, *buffers, x.numel(), seed_address, rate)
    return output


def column_dots(x: Tensor, y: Tensor) -> Tensor:
    """The sums [F] of x · y over the rows of two matrices [N, F], in float64."""
    if not device.on_host(x):
        return (x.double() * y).sum(0)
    x, y = materialized(x), kernel_input(y, x.shape, x.dtype, x.device)
    output = x.new_empty(x.shape[1], dtype=torch.float64)
    device.launch(_C.column_dots, x, x.data_ptr(), y.data_ptr(), output.data_ptr(), *x.shape)
    return output
