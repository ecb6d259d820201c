"""When a subclass of one of PyG's layers must leave the fused kernels and pass messages."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch_geometric.nn import MessagePassing, SumAggregation
from torch_geometric.typing import SparseTensor

from .._core import checks
from .._core.torch_compat import has_hooks

_METHODS = ("message", "aggregate", "message_and_aggregate", "update")
_HOOKS = tuple(
    f"_{stage}_forward{when}_hooks"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate")
    for when in ("", "_pre")
)


def needs_messages(layer: MessagePassing, stock: type) -> bool:
    """Whether an explainer, a hook, an aggregation or an overridden method uses the messages."""
    kind = type(layer)
    return bool(
        layer.explain
        or layer.aggr not in ("add", "sum")
        or not is_stock(layer.aggr_module, SumAggregation)
        or overrides(layer, stock, _METHODS)
        or any(getattr(layer, name) for name in _HOOKS)
        or any(_defines_propagate(base) for base in kind.__mro__[: kind.__mro__.index(stock)])
        or _was_given_propagate(layer)
    )


def overrides(instance: Any, stock: type, methods: Iterable[str]) -> bool:
    """Whether `instance`, or its class, has replaced one of these methods of `stock`."""
    return any(
        name in instance.__dict__ or getattr(type(instance), name) is not getattr(stock, name)
        for name in methods
    )


def is_stock(module: Any, stock: type) -> bool:
    """Whether nothing would miss it if `module`'s result were computed without calling it."""
    is_exactly = type(module) is stock
    return is_exactly and "forward" not in module.__dict__ and not has_hooks(module)


def _defines_propagate(kind: type) -> bool:
    """Not counting the one that PyG generates for each class, in a module of its own."""
    return "propagate" in vars(kind) and vars(kind)["propagate"].__module__ == kind.__module__


def _was_given_propagate(layer: MessagePassing) -> bool:
    """Not counting the methods of its class, which PyG binds to it while it is explained."""
    if "propagate" not in layer.__dict__:
        return False
    function = getattr(layer.propagate, "__func__", None)
    return function not in (type(layer).propagate, MessagePassing.propagate)


def pyg_graph(graph: Any) -> Any:
    """`graph`, if PyG's own code can pass messages on it."""
    if not isinstance(graph, torch.Tensor | SparseTensor):
        raise TypeError(
            "this call must pass messages as PyG does, for an explainer, a hook, an overridden "
            "method or an option that the kernels lack, so it needs an edge_index or one of PyG's "
            f"sparse matrices, got {checks.describe(graph)}"
        )
    return graph


def for_torchscript(module: Any, stock: type) -> Any:
    """`module` as an instance of PyG's own class, which TorchScript can compile.

    The two share their parameters.
    """
    if type(module) is not stock:
        raise TypeError(f"TorchScript cannot compile a subclass of fastppr.pyg.{stock.__name__}")
    twin = copy.copy(module)
    twin.__class__ = stock.__bases__[-1]
    return copy.copy(twin)  # Copying makes PyG generate the `propagate` of the new class.
