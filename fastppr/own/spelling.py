"""Names are compared as typed. These checks stop when two spellings seem to mean one name."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

HINT = "make them match, or pass --as-typed if they really differ"
COINCIDENCES = 2  # this many pairs like 007 and 7 are taken at their word; more are a pattern


def _plain_text(names: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(names, "NFKC")), ".")


def _plain_number(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, r"^0*(\d+?)(\.0)?$", r"\1")


def _pair(first: pa.Scalar, second: pa.Scalar) -> str:
    names = first.as_py(), second.as_py()
    visible = len({name.lower() for name in names}) == 1 or "".join(names).isascii()
    return " and ".join(map(repr if visible else ascii, names))


def check_classes(origin: str, classes: pa.Array) -> None:
    classes = classes.filter(pc.not_equal(classes, ""))
    plain = pc.replace_substring_regex(_plain_text(classes), r"^(\d+)\.0$", r"\1")
    first = np.asarray(pc.index_in(plain, plain))
    for at in np.flatnonzero(first != np.arange(len(classes)))[:1]:
        raise ValueError(
            f"{origin} has the labels {_pair(classes[first[at]], classes[at])}; {HINT}"
        )


def check_nodes(origin: str, nodes: pa.Array) -> None:
    """pandas writes 7.0 for 7 in a column that once had a missing value."""
    floats = nodes.filter(pc.ends_with(nodes, ".0"))
    if len(floats) > COINCIDENCES:
        _check_twins(f"{origin} has", floats, nodes, pc.utf8_slice_codeunits(floats, 0, -2), nodes)


def check_extra_ids(origin: str, extra: pa.Array, edges: str, unmatched: pa.Array) -> None:
    """`extra` are ids outside the edges, and `unmatched` the nodes of the edges not in `origin`."""
    subject = f"{origin} and {edges} have"
    for plain, allowed in ((_plain_text, 0), (_plain_number, COINCIDENCES)):
        _check_twins(subject, extra, unmatched, plain(extra), plain(unmatched), allowed)
    if extra[-1].as_py().casefold() in ("total", "grand total", "sum"):
        raise ValueError(
            f"{origin} has a row {extra[-1].as_py()!r}, which is in no edge; remove it, or pass "
            "--as-typed if it is a node"
        )


def _check_twins(
    subject: str,
    ids: pa.Array,
    others: pa.Array,
    plain_ids: pa.Array,
    plain_others: pa.Array,
    allowed: int = COINCIDENCES,
) -> None:
    twins = pc.index_in(plain_ids, plain_others)
    if len(twins) - twins.null_count > allowed:
        at = pc.index(pc.is_valid(twins), True).as_py()
        raise ValueError(f"{subject} the ids {_pair(ids[at], others[twins[at].as_py()])}; {HINT}")
