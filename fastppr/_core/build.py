"""What the native module was built with, and which of its instruction sets is in use."""

import os
from typing import Any

import torch

from fastppr import _C
from fastppr._version import __version__

from . import checks


def use_instruction_set(name: str) -> None:
    available = _C.instruction_sets()
    _C.use_instruction_set(available.index(checks.one_of("FASTPPR_ISA", name, available)))


if os.environ.get("FASTPPR_ISA"):
    use_instruction_set(os.environ["FASTPPR_ISA"])


def build_info() -> dict[str, Any]:
    """What this installation was built with, and what it uses on this machine.

    >>> "baseline" in fastppr.build_info()["instruction_sets"]
    True
    """
    return {
        "version": __version__,
        "instruction_set": _C.instruction_set(),
        "instruction_sets": _C.instruction_sets(),
        "threading": _C.THREADING,
        "threads": torch.get_num_threads() if _C.THREADING != "none" else 1,
        "cuda_architectures": _C.CUDA_ARCHITECTURES.split(),
        "cuda_toolkit": _C.CUDA_TOOLKIT or None,
        "torch": str(torch.__version__),
    }


def survey_gpus() -> list[str]:
    """A line for each GPU, which says that the kernels load there or how to make them.

    It is no part of `build_info`, because it starts CUDA, and a forked child could then use no GPU.
    """
    lines = _C.survey_gpus()
    if torch.version.cuda is None:
        lines.insert(0, "none, because this build of torch has no CUDA; the CPU needs nothing more")
    return lines
