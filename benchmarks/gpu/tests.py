"""Runs the whole test suite, which uses a GPU and every instruction set that the machine has."""

import importlib.util
import os
import sys

from . import cases, proofs
from .commands import TINY, pytest


def main() -> bool:
    cases.announce()
    if TINY:
        return pytest("tests/core/test_kernels.py", "-k", "degree_zero", seconds=100)
    # The part `proofs` runs its tests one at a time, since some fill the GPU's memory.
    options, environment = [f"--ignore={path}" for path in proofs.TESTS], {}
    if importlib.util.find_spec("xdist"):
        options.append(f"--numprocesses={min(8, max(1, len(os.sched_getaffinity(0)) // 2))}")
        environment["OMP_NUM_THREADS"] = "2"
    return pytest(*options, seconds=450, **environment)


if __name__ == "__main__":
    sys.exit(not main())
