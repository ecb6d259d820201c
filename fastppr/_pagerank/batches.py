"""Cuts a long list of queries into batches, and shows how far the work has come."""

import sys
import time
from collections.abc import Iterator

# A shorter job shows nothing.
SECONDS_BEFORE_PROGRESS = 2.0
# Longer batches waste less time while a thread waits for the others, and need more memory.
SECONDS_FOR_A_BATCH = 0.1
# Where standard error is a log rather than a terminal, the bar is redrawn this seldom.
SECONDS_BETWEEN_LOG_ENTRIES = 30.0
# How much larger than the one before a batch may be, since a few queries are a poor sample.
MOST_GROWTH = 16


def batches(count: int, least: int, most: int, progress: bool) -> Iterator[slice]:
    """Slices that cover range(count), of `least` to `most` items. It times the caller's loop."""
    start = previous = time.monotonic()
    done, size, bar = 0, least, None
    try:
        while done < count:
            size = min(size, count - done)
            yield slice(done, done + size)
            done += size
            now = time.monotonic()
            if bar is not None:
                bar.update(size)
            elif (
                progress and sys.stderr and now - start >= SECONDS_BEFORE_PROGRESS and done < count
            ):
                from tqdm import tqdm

                pause = 0.1 if sys.stderr.isatty() else SECONDS_BETWEEN_LOG_ENTRIES
                pace = {"mininterval": pause, "miniters": 1}
                bar = tqdm(desc="PageRank", total=count, initial=done, unit=" queries", **pace)
            growth = SECONDS_FOR_A_BATCH / max(now - previous, SECONDS_FOR_A_BATCH / MOST_GROWTH)
            size, previous = min(max(int(size * growth), least), most), now
    finally:
        if bar is not None:
            bar.close()
