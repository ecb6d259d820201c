"""Runs many queries batch by batch, and joins the batches if their rows fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastppr._core import memory

from .push import Background, Rows
from .queries import NodeLists, offsets_of
from .walk import Walk

# The size of a result is estimated from this many rows, where it could pass this many bytes.
SAMPLED_ROWS, BYTES_WORTH_SAMPLING = 64, 2**29


@dataclass(frozen=True)
class Request:
    """Queries, and which of their scores are wanted. `Walk.rows` describes the fields."""

    walk: Walk
    queries: NodeLists
    k: int
    by_node: bool
    excluded: NodeLists | None = None
    factors: np.ndarray | None = None
    excludes_neighbours: bool = False
    background: Background | None = None

    def rows(self, chosen: slice | np.ndarray) -> Rows:
        queries = self.queries.take(chosen)
        excluded = None if self.excluded is None else self.excluded.take(chosen)
        if self.excludes_neighbours:
            excluded = self.walk.neighbourhoods(queries).plus(excluded)
        return self.walk.rows(
            queries, self.k, self.by_node, excluded, self.factors, self.background
        )

    def in_batches(self, progress: bool) -> Iterator[tuple[slice, Rows]]:
        for batch in self.walk.batches(len(self.queries), progress):
            yield batch, self.rows(batch)

    def require_memory(self, bytes_per_entry: int) -> None:
        """Refuses a result that would not fit, judging the rows' lengths by a sample of them."""
        count = len(self.queries)
        if count * self.k * bytes_per_entry > BYTES_WORTH_SAMPLING and count > 4 * SAMPLED_ROWS:
            sample = np.random.default_rng(0).integers(count, size=SAMPLED_ROWS)
            parts = self.walk.batches(SAMPLED_ROWS, progress=False)
            entries = sum(len(self.rows(sample[part]).nodes) for part in parts)
            _require(entries * count // SAMPLED_ROWS, bytes_per_entry)

    def joined(self, progress: bool, bytes_per_entry: int = 12) -> tuple[np.ndarray, ...]:
        """The offsets [S + 1], nodes and float32 scores of all rows.

        `bytes_per_entry` is what the caller needs in all, with what it will make of them.
        """
        self.require_memory(bytes_per_entry)
        lengths = np.empty(len(self.queries), np.int64)
        nodes, scores = np.empty(0, np.int64), np.empty(0, np.float32)
        for batch, rows in self.in_batches(progress):
            lengths[batch], begin = rows.lengths, len(nodes)
            _require(begin + len(rows.nodes), bytes_per_entry)
            for whole, part in ((nodes, rows.nodes), (scores, rows.scores)):
                whole.resize(begin + len(part), refcheck=False)  # large arrays grow without a copy
                whole[begin:] = part
        return offsets_of(lengths), nodes, scores


def _require(entries: int, bytes_per_entry: int) -> None:
    remedy = "ask for fewer seeds at a time, a smaller k or a larger eps"
    memory.require(entries * bytes_per_entry, f"a result of about {entries:,} scores", remedy)
