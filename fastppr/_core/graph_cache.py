"""Finds the prepared structure of a graph that has been seen before.

An entry is served only if the caller's indices still equal its snapshot: writes through NumPy or
`.data` do not raise torch's version counter. `trusted` callers let the counter stand in for that.
A caller with a `doubt` gets the entry on the counter's word too, while a GPU still compares. It
must discard its result if that flag is then set.

An entry lives as long as one of the objects that it has served. Only the most recent are kept, and
those that a captured CUDA graph points into, even after their objects have been changed.
"""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastppr import _C

from . import device
from .device import Flag
from .graph_formats import GraphInput
from .operator import Operator
from .structure import Structure
from .topology import check_limits
from .torch_compat import base_of, making_constants, materialized, version_of

CAPACITY = 64


def _queue_comparison(kept: Tensor, given: Tensor, differs: Flag) -> bool:
    """Has a kernel set `differs` unless the two are equal. False if it cannot take their types."""
    wide = kept.dtype is torch.int32 and given.dtype is torch.int64
    if not (wide or (kept.dtype is given.dtype and kept.itemsize >= 4)):
        return False
    given = materialized(given)
    differs.launch(_C.compare, kept, kept.data_ptr(), given.data_ptr(), kept.nbytes // 4, wide)
    return True


def _same(kept: Tensor, given: Tensor) -> bool:
    with Flag() as differs:
        if _queue_comparison(kept, given, differs):
            return not differs.is_set()
    if kept.dtype != given.dtype and (kept.is_floating_point() or given.is_floating_point()):
        return False  # torch.equal would round one to the type of the other
    return torch.equal(kept, given)


class Snapshot:
    """A private copy of a tensor's content."""

    def __init__(self, given: Tensor, copy: Tensor | None = None) -> None:
        self.copy = (
            given.detach().clone(memory_format=torch.contiguous_format) if copy is None else copy
        )
        self._shared = device.share(given.device, [self.copy])
        self._seen: dict[int, tuple[Any, object]] = {}  # by id: equal tensors and their versions
        self._remember(given)

    def matches(self, given: Tensor, trusted: bool, doubt: Flag | None) -> bool:
        reads_counter = trusted or doubt is not None
        seems_unchanged = reads_counter and self._is_remembered(given)
        if seems_unchanged and trusted:
            return True
        if self.copy.shape != given.shape or self.copy.device != given.device:
            return False
        if self._shared is not None:
            device.refuse_capture(given, "comparing a graph with the cache")
            self._shared.admit(set())
        if seems_unchanged and doubt is not None and _queue_comparison(self.copy, given, doubt):
            return True
        if not _same(self.copy, given):
            return False
        if reads_counter:
            self._remember(given)
        return True

    def _is_remembered(self, given: Tensor) -> bool:
        base = base_of(given)
        seen = self._seen.get(id(base))
        return seen is not None and seen[0]() is base and seen[1] == version_of(given)

    def _remember(self, given: Tensor) -> None:
        base = base_of(given)
        alive = {key: seen for key, seen in self._seen.items() if seen[0]() is not None}
        self._seen = alive | {id(base): (weakref.ref(base), version_of(given))}


class Entry:
    def __init__(self, given: GraphInput, nodes: Any, self_loops: str, key: object) -> None:
        check_limits(given.edge_count, 0, self_loops)
        self.key, self.device = key, given.indices[0].device
        self.structure = Structure(given.edges(), nodes, self_loops)
        first = given.indices[0]
        if first.dim() == 2 and first.element_size() >= 4 and not given.target_first:
            self.snapshots = [Snapshot(first, self.structure.topology.edges)]
        else:
            self.snapshots = [Snapshot(part) for part in given.indices]
        # For each normalisation, the weights last seen and the operator made from them.
        self._operators: dict[str, tuple[Snapshot | None, Operator]] = {}
        self._retired: list[Structure] = []  # of earlier operators, which a capture points into
        self.owners: dict[int, object] = {}  # weak references to the callers' objects, by id

    @property
    def captured(self) -> bool:
        """Whether a CUDA graph points into it. A matrix's operator may have its own structure."""
        current = [operator.structure for _, operator in self._operators.values()]
        return any(s and s.replayed for s in (self.structure, *current, *self._retired))

    def serve(self, owner: Any) -> None:
        owner_id = id(owner)
        if owner_id not in self.owners:
            self.owners[owner_id] = weakref.ref(owner, functools.partial(_forget, owner_id))

    def holds(self, given: GraphInput, trusted: bool, doubt: Flag | None) -> bool:
        """`given` has this entry's key, and so one part or two, as the snapshots have."""
        if not self.snapshots[0].matches(given.indices[0], trusted, doubt):
            return False
        return len(self.snapshots) == 1 or self.snapshots[1].matches(
            given.indices[1], trusted, doubt
        )

    def operator(
        self,
        rule: str,
        weight: Tensor | None,
        trusted: bool,
        doubt: Flag | None,
        make: Callable[[], Operator],
    ) -> Operator:
        """The operator that `make` gave for this rule and these weights, now or earlier."""
        if rule in self._operators:
            seen, operator = self._operators[rule]
            if seen is weight or (
                seen and weight is not None and seen.matches(weight, trusted, doubt)
            ):
                if trusted:
                    operator.prepare()
                return operator
            if operator.structure not in (None, self.structure) and operator.structure.replayed:  # type: ignore[union-attr]
                self._retired.append(operator.structure)  # type: ignore[arg-type]
        device.refuse_capture(self.structure.topology.edges, "normalising a graph")
        with making_constants():
            operator = make()
            self._operators[rule] = (None if weight is None else Snapshot(weight), operator)
            if trusted:
                operator.prepare()
        return operator


# Oldest first. Only single list operations touch it, so threads, forks and the garbage collector
# need no lock; at worst two threads prepare the same graph.
_entries: list[Entry] = []


def _forget(
    owner_id: int, _reference: object, is_exiting: Callable[[], bool] = sys.is_finalizing
) -> None:
    if not is_exiting():  # An owner can outlive this module's globals.
        for entry in _entries.copy():
            _forget_in(entry, owner_id)


def _forget_in(entry: Entry, owner_id: int) -> None:
    if entry.owners.pop(owner_id, None) is not None and not entry.owners:
        _remove(entry)


def _remove(entry: Entry) -> None:
    with contextlib.suppress(ValueError):
        _entries.remove(entry)


def lookup(
    owner: Any,
    given: GraphInput,
    nodes: Any,
    self_loops: str,
    trusted: bool,
    doubt: Flag | None = None,
) -> Entry:
    """The entry for `given`, which was read from `owner`. If `trusted`, it can be captured."""
    key = (nodes, self_loops, given.target_first, len(given.indices), given.edge_count)
    owner_id, entries, first = id(owner), _entries.copy(), given.indices[0]
    candidates = [entry for entry in entries if entry.key == key]
    if len(candidates) > 1:
        candidates.reverse()
        candidates.sort(key=lambda entry: owner_id not in entry.owners)
        if not device.on_host(first):  # Each comparison waits, so only the likeliest is made.
            candidates = [e for e in candidates if e.device == first.device][:1]
    for entry in candidates:
        if entry.holds(given, trusted, doubt):
            if trusted:
                entry.structure.prepare()
            if entry is entries[-1] and owner_id in entry.owners:
                return entry  # the usual case, in which nothing needs to be rearranged
            _remove(entry)
            break
        if not entry.captured:
            _forget_in(entry, owner_id)  # the owner has been changed since
    else:
        device.refuse_capture(first, "preparing a graph")
        entry = Entry(given, nodes, self_loops, key)
        if trusted:
            entry.structure.prepare()
    entry.serve(owner)
    if device.capturing(first):
        entry.serve(base_of(first))  # The owner may be a view that ends with this call.
    _entries.append(entry)
    for old in _entries[:-CAPACITY]:
        if not old.captured:
            _remove(old)
    return entry


# Lets a program that was traced with a Graph's own tensors find its operator again.
_by_address: "weakref.WeakValueDictionary[int, Operator]" = weakref.WeakValueDictionary()


def remember(operator: Operator) -> None:
    _by_address[operator.topology.edges.data_ptr()] = operator


def _memory(*fields: Any) -> list[object]:
    return [
        (x.data_ptr(), x.device, x.dtype, x.shape, x.stride()) if isinstance(x, Tensor) else x
        for x in fields
    ]


def resolve(traced: Operator, values: Tensor | None) -> Operator:
    """An operator that the kernels can run, for one that has only a topology and `values`.

    Edges that are not a Graph's own are always compared by content, because compiled code refills
    its buffers without raising their version counters.
    """
    topology, tensors = traced.topology, (values, traced.left, traced.right)
    known = _by_address.get(topology.edges.data_ptr())
    if known is not None and known.structure and _memory(*known.topology) == _memory(*topology):
        if _memory(known.values, known.left, known.right) == _memory(*tensors):
            return known
        structure = known.structure
    else:
        nodes = topology.rows if topology.square else (topology.rows, topology.columns)
        given = GraphInput((topology.edges,), topology.target_first)
        structure = lookup(topology.edges, given, nodes, topology.self_loops, False).structure
    return Operator(structure, *tensors, single_use=True)
