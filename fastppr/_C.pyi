"""The native module; csrc/bindings defines it."""

from typing import Any

def __getattr__(name: str) -> Any: ...
