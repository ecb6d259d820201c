"""How many runs go at once. An epoch on a small graph cannot keep many threads busy.

The number of threads changes how torch's products round. So a worker's threads follow from the size
of its run alone, and never from a clock or from the number of workers.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from fastppr.data import Dataset
from fastppr.settings import Settings

ENTRIES_PER_THREAD = 250_000  # With fewer entries each, another thread gains a run little.
# An epoch takes a core about 20 ns an entry, and its Python as long as this many entries.
EPOCH_OVERHEAD = 100_000
# About 20 seconds of one core. A shorter job would not win back the seconds that workers take to
# start.
LEAST_WORK = 10**9
EPOCHS_PER_PATIENCE = 5  # A run that stops early usually lasts at least this many patiences.
# A generous estimate of a worker's memory. Together the workers get half of what there is.
WORKER_BYTES, ENTRY_BYTES = 2**29, 2**10

Run = TypeVar("Run")


class Size(NamedTuple):
    """A run's entries, which are its edges and its stored features, and its likely epochs."""

    entries: int
    epochs: int

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "Size":
        stored = 0 if dataset.features is None else dataset.features.size
        epochs = settings.max_epochs
        if settings.stopping != "none":
            epochs = min(epochs, EPOCHS_PER_PATIENCE * settings.patience)
        return cls(dataset.adjacency.nnz + stored, epochs)


class Share(NamedTuple):
    """How many runs go at once, and the threads of each."""

    at_once: int
    threads: int


def shares(sizes: Mapping[Run, Size], threads: int, memory: int) -> dict[Run, Share]:
    """The runs that should share the `threads` and the `memory`, in bytes, each with its share."""
    alike: dict[Share, list[Run]] = defaultdict(list)
    for run, size in sizes.items():
        needed = max(size.entries // ENTRIES_PER_THREAD, 1)
        fitting = memory // 2 // (WORKER_BYTES + ENTRY_BYTES * size.entries)
        alike[Share(min(threads // needed, fitting), needed)].append(run)
    chosen: dict[Run, Share] = {}
    for share, runs in alike.items():
        work = sum(sizes[run].epochs * (sizes[run].entries + EPOCH_OVERHEAD) for run in runs)
        if share.at_once > 1 and len(runs) > 1 and work >= LEAST_WORK:
            chosen |= dict.fromkeys(runs, share)
    return chosen
