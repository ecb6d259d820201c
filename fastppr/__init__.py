"""Fused personalized-PageRank propagation for PyTorch.

Importing the package loads the core, which registers what `torch.load`, `torch.jit.load` and
`torch.export.load` need. The other modules are imported on first use.
"""

import importlib.util
import itertools
import os
import sys
from typing import TYPE_CHECKING, Any

from ._version import __version__ as __version__

if TYPE_CHECKING:
    from ._exports import *  # noqa: F403

_MODULES = ("data", "dgl", "distributed", "models", "nn", "own", "pyg", "reference", "training")


def _load_core() -> None:
    exports = importlib.import_module("._exports", __name__)
    globals().update({name: getattr(exports, name) for name in ("__all__", *exports.__all__)})


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    # `from fastppr import x` asks here first even where x is a module that is yet to be imported.
    if not importlib.util.find_spec(f"{__name__}.{name}"):
        _load_core()
    if name not in globals():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


def _is_the_command_line() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module that it is to run
        return ("-m", "fastppr") in itertools.pairwise(sys.orig_argv)
    return os.path.basename(getattr(sys.modules["__main__"], "__file__", "")) == "fastppr"


# It alone puts off loading torch, so that it shows help at once and can set OpenMP's wait policy.
if not _is_the_command_line():
    _load_core()
