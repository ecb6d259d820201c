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
# Words that could as well be ids or features. They count only where other evidence allows.
_LOOSE = {
    "strength": "w|value|count|score|strength|similarity",
    "subject": "(author|student|customer|client|member|employee|player|product|doc(ument)?|"
    "article|movie|site|url|city|company|entity|sample|who|key)(id|name)?",
    "answer": "topic|type|kind|team|club|party|field|subject|genre|department|cluster|status",
    "detail": "time(stamp)?|ts|date(time)?|year|type|kind|relation|rating|amount|distance|length",
}
_PAIRS = (
    "u v, a b, i j, x y, s t, left right, row col, row column, head tail, parent child, "
    "sender receiver, sender recipient, follower followee, follower followed, follower following, "
    "buyer seller, payer payee, caller callee, subject object, ego alter, user friend, user item, "
    "author coauthor, node neighbor, node neighbour, citer cited, regulator gene"
)
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def _plain(name: str) -> str:
    return re.sub(r"[\s_.:#-]", "", name.casefold())


def means(name: str, kind: str) -> bool:
    """Whether a column of this name holds `kind`, whatever its case and punctuation."""
    return re.fullmatch(_PATTERNS.get(kind) or _LOOSE[kind], _plain(name)) is not None


def name_ends(source: str, target: str) -> bool:
    """Whether these could name an edge's ends, as sender and receiver or col1 and col2 do."""
    both = " ".join(re.sub("(?<=.)(id|name)$", "", _plain(name)) for name in (source, target))
    twins = re.fullmatch(r"(\D+)1 \1[2]|(\D+)0 \2[1]|(.{4,})a \3b", both)
    return both in _PAIRS.split(", ") or twins is not None


def is_known(name: str) -> bool:
    return any(char.isalpha() for char in name) and any(means(name, kind) for kind in _PATTERNS)


def is_number(text: str) -> bool:
    """Whether this is a number, with a decimal point or a decimal comma."""
    return re.fullmatch(NUMBER, text.replace(",", ".")) is not None
