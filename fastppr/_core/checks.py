"""Checks of users' arguments. Each error names the argument, what was expected and what arrived."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

MAX_STEPS = 1_000_000
FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
KERNEL_FLOATS = (torch.float32, torch.float64)


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The precision in which numbers of this type are summed."""
    return dtype if dtype is torch.float64 else torch.float32


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        layout = "" if value.layout is torch.strided else f"{value.layout} "
        return f"a {layout}{value.dtype} tensor of shape {list(value.shape)}"
    return f"a {type(value).__name__}"


def whole_number(name: str, value: Any, most: int, least: int = 0) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, got {value!r}")
        value = int(value)
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least} and {most:,}, got {value}")
    return value


def step_count(value: Any, name: str = "K") -> int:
    return whole_number(name, value, MAX_STEPS)


def fraction(name: str, value: Any) -> float:
    if type(value) is not float:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number between 0 and 1, got {describe(value)}")
        value = float(value)
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
    return value


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def dense_floats(name: str, x: Any) -> None:
    if not isinstance(x, Tensor) or x.dtype not in FLOATS or x.layout is not torch.strided:
        raise TypeError(
            f"{name} must be a dense float16, bfloat16, float32 or float64 tensor, "
            f"got {describe(x)}"
        )


def same_device(name: str, x: Tensor, other: str, device: torch.device) -> None:
    if x.device != device:
        raise ValueError(
            f"{name} is on device {x.device} but {other} is on {device}; move one with .to(device)"
        )


def node_features(name: str, x: Any) -> None:
    dense_floats(name, x)
    if x.ndim < 2:
        raise ValueError(f"{name} must have shape [..., nodes, features], got {list(x.shape)}")


def node_ids(name: str, ids: Tensor, count: int | None) -> int:
    """Checks that integer `ids` lie in [0, count), and returns one more than the largest."""
    if ids.numel() == 0:
        return 0
    low, high = (int(bound) for bound in torch.aminmax(ids))
    if low < 0:
        raise ValueError(f"{name} has the negative node id {low}")
    if count is not None and high >= count:
        raise ValueError(f"{name} has node id {high}, which is out of range for {count} nodes")
    return high + 1


def node_list(name: str, ids: Any, count: int, device: torch.device) -> Tensor:
    """`ids` as an int64 tensor [M] of ids below `count`."""
    ids = _as_tensor(ids, device)
    if ids.dim() != 1 or not (is_integral(ids) or ids.numel() == 0):
        raise ValueError(f"{name} must be a list of node ids, got {describe(ids)}")
    node_ids(name, ids, count)
    return ids.long()


def node_selection(name: str, nodes: Any, count: int, device: torch.device) -> Tensor:
    """The ids [M] that `nodes` selects. Booleans are a mask, and integers are ids.

    Integers that could be meant as a mask are refused: uint8, or a 0 or 1 for each node.
    """
    nodes = _as_tensor(nodes, device)
    if nodes.dtype is torch.bool:
        if nodes.shape != (count,):
            raise ValueError(f"{name} must be a mask of {count} nodes, got {describe(nodes)}")
        return nodes.nonzero()[:, 0]
    ids = node_list(name, nodes, count, device)
    if nodes.dtype is torch.uint8 or (len(ids) == count > 2 and ids.max() <= 1):
        raise ValueError(
            f"{name} is ambiguous: {describe(nodes)} could be a mask or node ids; pass booleans "
            "for a mask, or the ids as int64 without repeats"
        )
    return ids


def _as_tensor(values: Any, device: torch.device) -> Tensor:
    if hasattr(values, "__array__") and not isinstance(values, Tensor):
        array = np.array(values)  # a copy, since torch takes no negative strides
        wide_unsigned = array.dtype.kind == "u" and array.itemsize > 1
        values = array.astype(np.int64 if wide_unsigned else array.dtype.newbyteorder("="))
    return torch.as_tensor(values, device=device)


def is_integral(x: Tensor) -> bool:
    return x.dtype in INTEGERS


def edge_weights(weight: Any, count: int) -> Tensor:
    """`weight` of shape [count] or [count, 1], as [count]."""
    if not isinstance(weight, Tensor) or weight.is_complex() or weight.layout is not torch.strided:
        raise TypeError(f"edge_weight must be a dense real tensor, got {describe(weight)}")
    if weight.shape != (count,) and weight.shape != (count, 1):
        raise ValueError(
            f"edge_weight must have shape [{count}], one for each edge, got {list(weight.shape)}"
        )
    return weight if weight.dim() == 1 else weight[:, 0]
