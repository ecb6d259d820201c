"""Profiles one step in the middle of a call, on a few graphs, with Nsight Compute."""

import sys

from . import cases
from .commands import TINY, cuda_tool, show
from .sanitizers import EXERCISE

WORKLOADS = (("pubmed", "64"), ("cnr_2000", "16"), ("arxiv", "128"), ("reddit", "41"))
SECTIONS = ("SpeedOfLight", "MemoryWorkloadAnalysis", "Occupancy", "WarpStateStats")


def main() -> bool:
    cases.announce()
    program = cuda_tool("ncu")
    if not program or cases.DEVICE == "cpu":
        print("\n**Not profiled**: this needs a GPU and ncu. One call ran without it.")
        return show(*EXERCISE, *WORKLOADS[0], *["--tiny"] * TINY)
    # The clocks and the caches stay as a real run has them.
    options = ["--clock-control", "none", "--cache-control", "none", "--apply-rules", "no"]
    options += ["--profile-from-start", "off", "--kernel-name", "regex:step_kernel"]
    options += ["--launch-skip", "5", "--launch-count", "1"]
    options += [word for section in SECTIONS for word in ("--section", section)]
    commands = [[program, *options, *EXERCISE, *case, *["--tiny"] * TINY] for case in WORKLOADS]
    return all(show(*command, seconds=110, lines=75) for command in commands)


if __name__ == "__main__":
    sys.exit(not main())
