"""The column names that docs/files.md lists, as patterns in lower case and without punctuation."""

import re
from functools import lru_cache

SOURCE = "(source|src|from|sender|start)(node)?(id|name)?|u"
TARGET = "(target|dst|destination|to|receiver|recipient|end)(node)?(id|name)?|v"
WEIGHT = "(edge)?weights?"
STRENGTH = "w|value|count|score|strength|similarity"  # a weight, if it holds numbers
ID = "(node|vertex)(id|name)?|id"
LABEL = "(node)?(label|class|target|category|community|group)(id|name)?"
INDEX = r"|index|unnamed0\d?|level0"  # what pandas and R call a table's row names

# Two different ones of these name two kinds of node.
PEOPLE = "user|customer|client|member|visitor|person|student|patient|author|actor|session|order"
THINGS = (
    "item|product|movie|film|book|song|track|artist|album|video|game|recipe|article|paper|post|"
    "document|doc|passage|course|place|venue|business|store|tag|genre|topic|word|entity|"
    "gene|protein|drug|disease"
)

# The two ends of an edge, best first, and what may be its weight beside them.
DIRECTED_ENDS = [("source", "target", STRENGTH), (SOURCE, TARGET, STRENGTH)]
# These could also be ids. They do not say which end is the source, so the left one is.
OTHER_ENDS = [
    ("head", "tail", STRENGTH),
    ("#?(node|protein|gene)1", "(node|protein|gene)2", f"{STRENGTH}|combinedscore"),  # STRING
    # BioGRID's scores are each in the unit of their own experiment, so they are no weights.
    ("officialsymbol(interactor)?a", "officialsymbol(interactor)?b", WEIGHT),
    (r"#?(id|id\(s\)|entrezgene)?interactora", r"(id|id\(s\)|entrezgene)?interactorb", WEIGHT),
    (f"({PEOPLE})(id)?", f"({THINGS})(id)?", f"{STRENGTH}|rating"),
]


@lru_cache(1 << 16)  # a wide table asks about the same few values many times
def means(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, re.sub(r"[\s_.:-]", "", name.casefold())) is not None


def name_two_kinds(first: str, second: str) -> bool:
    nouns = f"{PEOPLE}|{THINGS}".split("|")
    a, b = ({n for n in nouns if means(name, f"{n}s?(id|no|key)?")} for name in (first, second))
    return bool(a and b) and a != b


def has_names(row: list[str], role: str, ends: list[tuple[str, str, str]] = DIRECTED_ENDS) -> bool:
    """Whether a row has the names that are expected above a table of this role."""

    def has(pattern: str) -> bool:
        return any(means(cell, pattern) for cell in row)

    if role == "edges":
        return any(has(source) and has(target) for source, target, _ in ends)
    # In a list of ids, a word such as "class" is a node.
    return has("node(id)?|id|seeds?" if role == "ids" else f"{ID}|{LABEL}")
