"""`NodeNames`: from a node's name to its id, and back."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

# torch.load(weights_only=True) reads these, and tuples of them.
_PLAIN_TYPES = frozenset((str, int))


def as_list(values: Iterable[Any]) -> list[Any]:
    """The elements of a list, tensor, array or series, as Python objects."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _plain(name: Any) -> Any:
    """A name that equals `name`, with Python's numbers and strings in place of NumPy's."""
    if type(name) is tuple:
        return tuple(map(_plain, name))
    return name.item() if isinstance(name, np.number | np.str_ | np.bool_) else name


class NodeNames:
    """The distinct names of a graph's nodes, in the order of their ids."""

    def __init__(self, names: Iterable[Hashable]) -> None:
        if isinstance(names, str | set | frozenset | dict) or not isinstance(names, Iterable):
            raise TypeError(f"names must be a list with one for each node, got {names!r:.60}")
        listed = as_list(names)
        if not _PLAIN_TYPES.issuperset(map(type, listed)):
            listed = [_plain(name) for name in listed]
            for node, name in enumerate(listed):
                if name is None or name != name:
                    raise ValueError(f"node {node} has no name: it is {name}")
        self.names = tuple(listed)
        self._ids = dict(zip(listed, range(len(listed)), strict=True))
        if len(self._ids) < len(listed):
            name, count = Counter(listed).most_common(1)[0]
            raise ValueError(f"names must be distinct, but {count} nodes are called {name!r}")

    def __contains__(self, name: Any) -> bool:
        try:
            return name in self._ids
        except TypeError:  # what cannot be hashed is no name
            return False

    def ids(self, what: str, names: list[Any]) -> np.ndarray:
        """int64 [M]. `what` is the argument that the names came from."""
        # True equals 1, so a mask would be read as the nodes that are called 0 and 1.
        if names and isinstance(names[0], bool | np.bool_) and bool not in map(type, self.names):
            raise TypeError(f"{what} must hold the names of nodes, not booleans")
        try:
            return np.fromiter(map(self._ids.__getitem__, names), np.int64, len(names))
        except KeyError as error:
            raise ValueError(
                f"{what} has {error.args[0]!r}, which is not a node of the graph; its nodes have "
                f"names, such as {', '.join(map(repr, self.names[:3]))}"
            ) from None
        except TypeError as error:
            raise TypeError(f"{what} must hold the names of nodes: {error}") from None

    def of(self, ids: np.ndarray) -> list[Any]:
        """Nested lists in the shape of `ids`, with None for -1."""
        return self._table[ids].tolist()

    @cached_property
    def _table(self) -> np.ndarray:
        return np.fromiter((*self.names, None), object, len(self.names) + 1)
