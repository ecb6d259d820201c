"""Finds the prepared structure of a graph that has been seen before.

An entry is served only if the caller's indices still equal its snapshot: writes through NumPy or
`.data` do not raise torch's version counter. `trusted` callers let the counter stand in for that.
An entry lives as long as the caller's object, and only the most recent few are kept.
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from . import _C
from .operators import Operator
from .sources import Source
from .structure import Structure, Topology, check_limits

CAPACITY = 16


def _same(kept: Tensor, given: Tensor) -> bool:
    if kept.shape != given.shape or kept.device != given.device:
        return False
    if given.is_cpu and (kept.dtype, given.dtype) == (torch.int32, torch.int64):
        given = given.contiguous()
        return _C.same_ids(kept.data_ptr(), given.data_ptr(), kept.numel(), torch.get_num_threads())
    return torch.equal(kept, given)


class Snapshot:
    """A private copy of a tensor's content."""

    def __init__(self, given: Tensor, copy: Tensor | None = None) -> None:
        self.copy = (
            given.detach().clone(memory_format=torch.contiguous_format) if copy is None else copy
        )
        self._remember(given)

    def matches(self, given: Tensor, trusted: bool) -> bool:
        if trusted and self._seen() is given and self._version == _version(given):
            return True
        if not _same(self.copy, given):
            return False
        if trusted:
            self._remember(given)
        return True

    def _remember(self, given: Tensor) -> None:
        self._seen, self._version = weakref.ref(given), _version(given)


def _version(x: Tensor) -> object:
    """Inference tensors count no versions, so theirs never equals an earlier one."""
    return object() if x.is_inference() else (x._version, x.data_ptr(), x.shape)


class Entry:
    def __init__(self, source: Source, nodes: Any, self_loops: str, key: object) -> None:
        check_limits(source.edge_count, 0, self_loops)
        self.key = key
        self.structure = Structure(source.edges(), nodes, self_loops)
        given = source.indices[0]
        if given.dim() == 2 and given.element_size() >= 4 and not source.target_first:
            self.snapshots = [Snapshot(given, self.structure.topology.edges)]
        else:
            self.snapshots = [Snapshot(part) for part in source.indices]
        # For each normalisation, the weights last seen and the operator made from them.
        self.operators: dict[str, tuple[Snapshot | None, Operator]] = {}
        self.owner: object = None  # a weak reference to the caller's object


# Oldest first. Only single list operations touch it, so threads, forks and the garbage collector
# need no lock; at worst two threads prepare the same graph.
_entries: list[Entry] = []


def _forget(owner: object) -> None:
    for entry in _entries.copy():
        if entry.owner is owner:
            _remove(entry)


def _remove(entry: Entry) -> None:
    try:  # noqa: SIM105 (contextlib may be gone when the interpreter exits)
        _entries.remove(entry)
    except ValueError:
        pass


def lookup(owner: Any, source: Source, nodes: Any, self_loops: str, trusted: bool) -> Entry:
    """The entry for `source`, which was read from `owner`."""
    key = (nodes, self_loops, source.target_first, len(source.indices), source.edge_count)
    candidates = [entry for entry in reversed(_entries.copy()) if entry.key == key]
    if len(candidates) > 1:  # comparing with another graph's snapshot would synchronise a GPU
        candidates.sort(key=lambda entry: entry.owner() is not owner)  # type: ignore[operator]
    for entry in candidates:
        pairs = zip(entry.snapshots, source.indices, strict=True)
        if all(snapshot.matches(part, trusted) for snapshot, part in pairs):
            _remove(entry)
            break
    else:
        entry = Entry(source, nodes, self_loops, key)
        entry.owner = weakref.ref(owner, _forget)
    _entries.append(entry)
    del _entries[:-CAPACITY]
    return entry


def resolve(topology: Topology) -> Structure:
    edges = topology.edges
    known = Structure.by_address.get(edges.data_ptr())
    if known is not None and known.topology[1:5] == topology[1:5]:
        own = known.topology.edges
        if (own.shape, own.stride(), own.device) == (edges.shape, edges.stride(), edges.device):
            return known
    nodes = topology.rows if topology.square else (topology.rows, topology.columns)
    source = Source((edges,), False)
    return lookup(edges, source, nodes, topology.self_loops, topology.trusted).structure
