"""The one reader of users' files, frames, arrays and graphs. Its rules are in docs/files.md.

The names here are imported on first use, since `Graph` needs only a part of the package.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastppr.reading.joining import Encoder, Options, OwnGraph, join, load

__all__ = ["Encoder", "Options", "OwnGraph", "join", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.joining"), name)
