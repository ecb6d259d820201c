"""How many threads a command uses, and how they wait for work."""

import argparse
import os
import sys
import time
from pathlib import Path

MOST_THREADS = 1024
LOAD = Path("/proc/loadavg")  # Its fourth field starts with the number of threads that can run now.
LOOKS, SECONDS_BETWEEN_LOOKS = 5, 0.002  # enough to tell a busy process from one that just woke


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=_count, metavar="N", help="CPU threads (default: all cores)"
    )


def use(count: int | None) -> None:
    """Lets idle threads sleep if they must share their cores.

    By default they spin, which is faster on free cores. On shared ones, a thread that spins keeps
    the one that it waits for from running. OpenMP reads its policy once, when torch is loaded.
    """
    if "torch" not in sys.modules and sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
        if (count or cores) + _other_busy_threads() > cores:
            os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if count is not None:
        import pyarrow
        import torch

        torch.set_num_threads(count)
        pyarrow.set_cpu_count(count)


def _other_busy_threads() -> int:
    counts = []
    for _ in range(LOOKS if LOAD.exists() else 0):
        time.sleep(SECONDS_BETWEEN_LOOKS)
        counts.append(int(LOAD.read_text().split()[3].partition("/")[0]))
    return max(min(counts, default=0) - 1, 0)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= MOST_THREADS):
        raise argparse.ArgumentTypeError(
            f"expected a number from 1 to {MOST_THREADS}, got {text!r}"
        )
    return int(text)
