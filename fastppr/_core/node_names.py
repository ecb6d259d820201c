"""`NodeNames`: from a node's name to its id, and back."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

# torch.load(weights_only=True) reads these, and tuples of them.
_PLAIN_TYPES = frozenset((str, int))

SIDES = ("source", "target")


def as_list(values: Iterable[Any]) -> list[Any]:
    """The elements of a list, tensor, array or series, as Python objects."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _plain(name: Any) -> Any:
    """A name that equals `name`, with Python's numbers and strings in place of NumPy's."""
    if type(name) is tuple:
        return tuple(map(_plain, name))
    return name.item() if isinstance(name, np.number | np.str_ | np.bool_) else name


class NodeNames:
    """The distinct names of a graph's nodes, in the order of their ids.

    In a bipartite graph, each name is a pair of one of `SIDES` and the name that the user gave.
    """

    def __init__(self, names: Iterable[Hashable], bipartite: bool = False, first: int = 0) -> None:
        if isinstance(names, str | set | frozenset | dict) or not isinstance(names, Iterable):
            raise TypeError(f"names must be a list with one for each node, got {names!r:.60}")
        listed = as_list(names)
        if not _PLAIN_TYPES.issuperset(map(type, listed)):
            listed = [_plain(name) for name in listed]
            for node, name in enumerate(listed):
                if name is None or name != name:
                    raise ValueError(f"node {node} has no name: it is {name}")
        self.names = tuple(listed)
        self._ids = dict(zip(listed, range(first, first + len(listed)), strict=True))
        if len(self._ids) < len(listed):
            name, count = Counter(listed).most_common(1)[0]
            raise ValueError(f"names must be distinct, but {count} nodes are called {name!r}")
        self.bipartite = bipartite
        self.is_target = np.array(
            [side == "target" for side, _ in listed] if bipartite else [], bool
        )

    def extended(self, names: list[Any]) -> "NodeNames":
        """These names, followed by those of the distinct `names` that are new."""
        new = NodeNames([x for x in names if x not in self], self.bipartite, len(self.names))
        if not new.names:
            return self
        new.names, new._ids = self.names + new.names, self._ids | new._ids
        new.is_target = np.concatenate([self.is_target, new.is_target])
        return new

    def without(self, ids: np.ndarray) -> "NodeNames":
        names = np.fromiter(self.names, object, len(self.names))
        return NodeNames(np.delete(names, ids), self.bipartite)

    def __contains__(self, name: Any) -> bool:
        try:
            return name in self._ids
        except TypeError:  # what cannot be hashed is no name
            return False

    def ids(
        self, what: str, names: list[Any], side: str | None = None, skip: bool = False
    ) -> np.ndarray:
        """int64 [M] for the argument `what`. With `skip`, an unknown name gives -1."""
        # True equals 1, so a mask would be read as the nodes that are called 0 and 1.
        if names and isinstance(names[0], bool | np.bool_) and bool not in map(type, self.names):
            raise TypeError(f"{what} must hold the names of nodes, not booleans")
        names = names if side is None else [(side, name) for name in names]
        find = (lambda name: self._ids.get(name, -1)) if skip else self._ids.__getitem__
        try:
            return np.fromiter(map(find, names), np.int64, len(names))
        except KeyError as error:
            raise ValueError(
                f"{what} has {error.args[0]!r}, which is not a node of the graph; its nodes have "
                f"names, such as {', '.join(map(repr, self.names[:3]))}"
            ) from None
        except TypeError as error:
            raise TypeError(f"{what} must hold the names of nodes: {error}") from None

    def of(self, ids: np.ndarray) -> list[Any]:
        """Nested lists in the shape of `ids`, without sides, and with None for a negative id."""
        return self._table[np.maximum(ids, -1)].tolist()

    @cached_property
    def _table(self) -> np.ndarray:
        names = (name for _, name in self.names) if self.bipartite else self.names
        return np.fromiter((*names, None), object, len(self.names) + 1)
