"""The native module; csrc/bindings.cpp defines it."""

from typing import Any

def __getattr__(name: str) -> Any: ...
