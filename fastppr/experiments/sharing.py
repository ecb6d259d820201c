"""How many runs go at once. An epoch on a small graph cannot keep many threads busy.

The rule reads sizes and never a clock, because the number of threads changes how torch's products
round, and the same command should give the same numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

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


def runs_at_once(sizes: Sequence[Size | None], threads: int, memory: int) -> list[int]:
    """For each run, how many of its size share the `threads` and the `memory`, in bytes.

    A run without a size must have the machine to itself.
    """

    def most(size: Size | None) -> int:
        if size is None:
            return 1
        by_threads = threads // max(size.entries // ENTRIES_PER_THREAD, 1)
        by_memory = memory // 2 // (WORKER_BYTES + ENTRY_BYTES * size.entries)
        return max(min(by_threads, by_memory), 1)

    small = [size for size in sizes if size is not None and most(size) > 1]
    work = sum(size.epochs * (size.entries + EPOCH_OVERHEAD) for size in small)
    if not small or work < LEAST_WORK:
        return [1] * len(sizes)
    return [min(most(size), len(small)) for size in sizes]
