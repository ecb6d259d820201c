"""How a message names an argument: as a keyword in Python, and as a flag on the command line."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_as_flags = False  # not a context variable, since the threads of a pool must see it too


@contextmanager
def named_as_flags() -> Iterator[None]:
    """The command line runs inside this."""
    global _as_flags
    before, _as_flags = _as_flags, True
    try:
        yield
    finally:
        _as_flags = before


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def argument(name: str, value: Any = None) -> str:
    """What the user would type: `edge_columns=[1, 3]`, or else `--edge-columns 1,3`."""
    if not _as_flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    if value is None or value is True:
        return flag(name)
    if value is False:
        return flag(f"no_{name}")
    text = shlex.quote(",".join(map(str, value)) if isinstance(value, list) else str(value))
    return flag(name) + ("=" if text.startswith("-") else " ") + text
