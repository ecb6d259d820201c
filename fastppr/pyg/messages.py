"""When a subclass of one of PyG's layers must leave the fused kernels and pass messages."""

import copy
from typing import Any

from torch_geometric.nn import MessagePassing

_METHODS = ("message", "aggregate", "message_and_aggregate", "update")
_HOOKS = tuple(
    f"_{stage}_forward{when}_hooks"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate")
    for when in ("", "_pre")
)


def needs_messages(layer: MessagePassing, stock: type) -> bool:
    """Whether an explainer, a hook, an aggregation or a subclass of `stock` uses the messages."""
    kind = type(layer)
    return bool(
        layer.explain
        or layer.aggr not in ("add", "sum")
        or any(getattr(kind, name) is not getattr(stock, name) for name in _METHODS)
        or any(getattr(layer, name) for name in _HOOKS)
        or any(_defines_propagate(base) for base in kind.__mro__[: kind.__mro__.index(stock)])
    )


def _defines_propagate(kind: type) -> bool:
    """Not counting the one that PyG generates for each class, in a module of its own."""
    return "propagate" in vars(kind) and vars(kind)["propagate"].__module__ == kind.__module__


def for_torchscript(module: Any, stock: type) -> Any:
    """`module` as an instance of PyG's own class, which TorchScript can compile.

    The two share their parameters.
    """
    if type(module) is not stock:
        raise TypeError(f"TorchScript cannot compile a subclass of fastppr.pyg.{stock.__name__}")
    twin = copy.copy(module)
    twin.__class__ = stock.__bases__[-1]
    return copy.copy(twin)  # Copying makes PyG generate the `propagate` of the new class.
