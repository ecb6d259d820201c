"""The column names that are understood without being told."""

import re

_THING = "(node|vertex|user|person|paper|page|item|gene|protein|account)"
_SUFFIX = f"{_THING}?(id|name)?"
_PATTERNS = {
    "source": f"(source|src|from|start|origin|citing){_SUFFIX}",
    "target": f"(target|tgt|dst|dest|destination|to|end|cited){_SUFFIX}",
    "end": f"({_THING}(id)?|id)[12ab]|{_THING}[12ab]id",
    "weight": "(edge)?weights?",
    "id": f"{_THING}(id|name)?|id|name",
    "label": f"{_THING}?(label|class|target|category|community|group)(id|name|label)?",
    "index": "|index|unnamed0(1)?|level0",  # what pandas and R call a table's row names
}
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def means(name: str, kind: str) -> bool:
    """Whether a column of this name holds `kind`, whatever its case and punctuation."""
    plain = re.sub(r"[\s_.:#-]", "", name.casefold())
    return re.fullmatch(_PATTERNS[kind], plain) is not None


def is_known(name: str) -> bool:
    return any(char.isalpha() for char in name) and any(means(name, kind) for kind in _PATTERNS)


def is_number(text: str) -> bool:
    """Whether this is a number, with a decimal point or a decimal comma."""
    return re.fullmatch(NUMBER, text.replace(",", ".")) is not None
