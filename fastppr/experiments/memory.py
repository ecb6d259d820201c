"""Peak memory, for the reports and the speed benchmarks."""

import contextlib
import re
import resource
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from fastppr._core import device as devices

MIB = 2**20


def watch_peak(device: str = "cpu") -> Callable[[], float]:
    """A function that says by how many MiB the peak has since risen above the present use.

    On the CPU that is resident memory, and on a GPU what torch has allocated. Only Linux can
    forget the CPU's earlier peaks, so elsewhere this belongs in a new process.
    """
    if device != "cpu":
        growth = devices.watch_peak(torch.device(device))
        return lambda: growth() / MIB
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present use
    before = _peak_resident_bytes()
    return lambda: (_peak_resident_bytes() - before) / MIB


def _peak_resident_bytes() -> int:
    if sys.platform == "linux":  # There getrusage would also count the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts in bytes.
