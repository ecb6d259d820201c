"""A GPU made of host memory, so that any machine can run the code that only a GPU takes.

Tests write `device="cuda"` and use `torch.cuda` as users do; nothing of fastppr's Python is
replaced. Kernels go to the CUDA source in the checked build, and otherwise to the CPU's. Work runs
at once, but `timeline` knows what a GPU might not have run yet, and reports what that would break.

It has one device, and runs a backward pass on the current stream, where torch would return to the
stream of the forward pass. It cannot run torch.compile, TorchScript or forward-mode
differentiation, and says nothing of speed.
"""

import contextlib
import gc
import importlib

import pytest

from .disguise import disguise
from .machine import Machine


@contextlib.contextmanager
def installed():
    """Yields the `Machine`, and fails at the end if it has seen a fault."""
    importlib.import_module("torch._dynamo")  # Optimisers load it, and it keeps torch's functions.
    machine = Machine()
    with pytest.MonkeyPatch.context() as patch, machine:
        disguise(machine, patch.setattr)
        yield machine
        gc.collect(0)
    assert not machine.timeline.faults
