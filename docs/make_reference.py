"""Writes docs/reference.md from the docstrings: python docs/make_reference.py"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastppr

PACKAGE = Path(fastppr.__file__).parent
PAGE = Path(__file__).with_name("reference.md")
MODULES = (
    "fastppr",
    "fastppr.nn",
    "fastppr.pyg",
    "fastppr.dgl",
    "fastppr.distributed",
    "fastppr.own",
    "fastppr.training",
    "fastppr.models",
    "fastppr.settings",
    "fastppr.data",
    "fastppr.reference",
)
IMPORTS = """import numpy as np
import scipy.sparse as sp
import torch

import fastppr
from fastppr import Graph, data
from fastppr.settings import Settings
"""
OPENING = f"""# Reference

This page is generated from the docstrings by `python docs/make_reference.py`, and the tests run its
examples. They assume the imports below, and `from MODULE import *` for the module that they are in.

```python
{IMPORTS}```
"""


def public_objects() -> Iterator[tuple[str, str, Any]]:
    """Each public function and class once, with its module and name."""
    seen = set()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and value not in seen:
                seen.add(value)
                yield module.__name__, name, value


def signature(value: Any) -> str:
    """The arguments and their defaults. The docstrings say what their types are."""
    tensor_class = inspect.isclass(value) and "__new__" in vars(value) and "__init__" in vars(value)
    parameters = inspect.signature(value.__init__ if tensor_class else value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))


def markdown(docstring: str) -> str:
    text = re.sub(r"^(>>>.*(?:\n.+)*)", r"```pycon\n\1\n```", docstring, flags=re.MULTILINE)
    return re.sub(
        r"^(Args|Raises|Attributes):\n((?:    .*\n?)+)", _as_list, text, flags=re.MULTILINE
    )


def _as_list(section: re.Match[str]) -> str:
    items = re.sub(r"^    (\S[^:]*):", r"- `\1`:", section[2], flags=re.MULTILINE)
    heading = "Raises:\n\n" if section[1] == "Raises" else ""
    return heading + re.sub(r"^ {8}", "  ", items, flags=re.MULTILINE)


def members(kind: type) -> Iterator[str]:
    """A line for each documented public method and property that the class itself defines."""
    for name, member in vars(kind).items():
        value = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        ours = inspect.isfunction(value) and PACKAGE in Path(inspect.getfile(value)).parents
        if ours and value.__doc__ and not name.startswith("_"):
            called = "" if isinstance(member, property) else signature(getattr(kind, name))
            summary = " ".join(inspect.cleandoc(value.__doc__).split("\n\n")[0].split())
            yield f"- `.{name}{called}`: {summary}"


def page() -> str:
    parts, previous = [OPENING], None
    for module, name, value in public_objects():
        if module != previous:
            parts.append(f"## {module}\n")
            previous = module
        parts.append(f"### {name}\n\n`{module}.{name}{signature(value)}`\n")
        parts.append(markdown(inspect.cleandoc(value.__doc__)) + "\n")
        if inspect.isclass(value) and (lines := list(members(value))):
            parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
