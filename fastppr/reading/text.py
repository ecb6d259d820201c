"""Delimited text as columns of strings, with the line that each row came from.

Python looks at the first lines to find the separator and the start of the table. Arrow does all
that is proportional to the file.
"""

import csv
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastppr._arguments import argument
from fastppr.reading.cells import Cells
from fastppr.reading.headings import has_names
from fastppr.reading.keywords import SEPARATORS, Options
from fastppr.reading.layout import SAMPLE_LINES, Line, find_top, usual_width, with_header
from fastppr.reading.numbers import is_number
from fastppr.reading.table import Table, listing

# Arrow reads the quotes, but it knows no comments and cannot say on which line a row began. So
# these find the lines that a quoted value spans.
_OPENS_QUOTE = re.compile(r'(^|^[^#%].*[,;|\t] ?|^[,;|\t])"([^"]|"")*$')
_CLOSES_QUOTE = re.compile(r'([^"]|"")*" ?[,;|\t\n]')


def read_text(origin: str, text: str, suffix: str, role: str, options: Options) -> Table:
    lines, numbers = _records(origin, text)
    is_comment = np.zeros(len(lines), bool)
    for marker in options.comment_markers:
        if marker in text:
            is_comment |= np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), marker))
    filled = np.asarray(pc.not_equal(pc.ascii_ltrim(lines, ' \t,;|"'), "\n"))
    rows = np.flatnonzero(filled & ~is_comment)
    head = _to_list(lines.take(rows[:SAMPLE_LINES]))
    if role == "edges" and head and all(re.fullmatch(r"\S+\s\S+\s\{.*\}", line) for line in head):
        return _from_networkx(origin, lines.take(rows), numbers[rows])
    if suffix == ".sif" and role == "edges" and role not in options.header and _is_sif(head):
        return _from_sif(origin, lines.take(rows), numbers[rows], "\t" in text)
    separator = SEPARATORS[options.separator or _separator(origin, head, role)]

    def split(chosen: np.ndarray, markers: str = "") -> list[Line]:
        pairs = zip(numbers[chosen], _to_list(lines.take(chosen)), strict=True)
        return [Line(at, line, _split(line.lstrip(markers), separator)) for at, line in pairs]

    comments, top = split(np.flatnonzero(is_comment), "#% \t"), split(rows[:SAMPLE_LINES])
    titles, header = find_top(origin, top, len(rows), role)
    spanning, rows = bool(numbers[-1] > len(numbers)), rows[len(titles) + bool(header) :]
    if len(rows) < len(lines):
        lines, numbers = lines.take(rows), numbers[rows]
    if separator == " ":
        lines = _single_spaced(lines)
    elif any(separator + ' "' in line for line in head):  # Arrow wants no space before a quote
        lines = pc.replace_substring_regex(lines, f'([{separator}]) "([^"{separator}])', r'\1"\2')
    padded = not text.isascii() or any(gap in text for gap in " \t" if gap != separator)
    bipartite = bool(re.match(r"%\s*bip\s", text))  # as KONECT's files start
    del text, rows
    width = usual_width([line.cells for line in top])[0]
    columns = _parse(origin, lines, numbers, separator, width, spanning)
    cells = [Cells(pc.utf8_trim_whitespace(column) if padded else column) for column in columns]
    table = Table(origin, header, cells, numbers, separator, titles, bipartite=bipartite)
    return with_header(table, comments, role, options)


def _records(origin: str, text: str) -> tuple[pa.Array, np.ndarray]:
    """The lines and their numbers. A quoted value that goes on keeps its lines together.

    Each ends in its line break, so that any selection of them is again a file in one buffer.
    """
    data = (text if text.endswith("\n") else text + "\n").encode()
    offsets = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]

    def split_at(ends: np.ndarray) -> pa.Array:
        return pa.LargeStringArray.from_buffers(len(ends) - 1, *map(pa.py_buffer, (ends, data)))

    lines, starts = split_at(offsets), np.ones(len(offsets), bool)
    quoted = lines[: np.searchsorted(offsets, data.rfind(b'"'), "right")]
    odd = iter(np.flatnonzero(pc.count_substring(quoted, '"').to_numpy() % 2))
    for opening in odd:
        if _OPENS_QUOTE.search(lines[opening].as_py()):
            closing = next(odd, None)
            if closing is None or not _CLOSES_QUOTE.match(lines[closing].as_py()):
                raise ValueError(f"{origin}, line {opening + 1}: a quote is not closed")
            starts[opening + 1 : closing + 1] = False
    return split_at(offsets[starts]), np.flatnonzero(starts)[:-1] + 1


def _to_list(lines: pa.Array) -> list[str]:
    return [line[:-1] for line in lines.to_pylist()]


def _single_spaced(lines: pa.Array) -> pa.Array:
    nothing, space, end = pa.array(["", " ", "\n"], pa.large_string())
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.binary_join_element_wise(pc.binary_join(words, space), nothing, end)


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        reader = csv.reader([line.replace("\n", " ")], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(reader)] or [""]
    except csv.Error:  # a field beyond the csv module's limit: this is not the separator
        return [line]


def _separator(origin: str, lines: list[str], role: str) -> str:
    """The one that splits the most lines alike. Tabs come first and spaces last."""
    widths = {name: usual_width([_split(x, c) for x in lines]) for name, c in SEPARATORS.items()}
    (space_width, space_votes), tab_width = widths.pop("space"), widths["tab"][0]
    votes = {name: count for name, (width, count) in widths.items() if width > 1}
    best = [name for name in votes if votes[name] == max(votes.values())]
    if len(best) > 1 and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines):
        best = [name for name in best if name != "comma"]  # these are decimal commas
    if len(best) > 1 and best[0] != "tab":
        choice = " or ".join(argument("separator", name) for name in best)
        raise ValueError(f"{origin} could be separated in several ways; pass {choice}")
    mixed = best == ["tab"] and space_width <= tab_width and space_votes > votes["tab"]
    if best and not mixed:
        return best[0]
    return "tab" if role == "ids" else "space"  # an id on a line of its own may hold spaces


def _from_networkx(origin: str, lines: pa.Array, numbers: np.ndarray) -> Table:
    """`write_edgelist` ends each line with a dict, whose weight is the line's fourth word."""
    weight = r"(?:.*(?P<key>['\x22]weight.): ?(?:np\.\w+\()?(?P<weight>[^,})]+))?"
    parts = pc.extract_regex(lines, r"^(?P<source>\S+)\s(?P<target>\S+)\s\{" + weight + r".*\}")
    columns = [Cells.of(part) for part in parts.flatten()]
    columns = columns if pc.max(columns[3].text).as_py() else columns[:2]
    return Table(origin, ["source", "target", "key", "weight"][: len(columns)], columns, numbers)


def _is_sif(head: list[str]) -> bool:
    """Plain lists of edges are sometimes named .sif too. They have a header, pairs or weights."""
    rows = [row for row in map(str.split, head) if len(row) > 1]
    if not rows or has_names(rows[0], "edges") or all(len(row) == 2 for row in rows):
        return False
    weights = all(len(row) == 3 and is_number(row[2]) for row in rows)
    return not weights or all(is_number(row[0]) and not is_number(row[1]) for row in rows)


def _from_sif(origin: str, lines: pa.Array, numbers: np.ndarray, tabs: bool) -> Table:
    """Cytoscape's format has a node on each line, and perhaps a relation and several targets."""
    lines = pc.ascii_trim_whitespace(lines)
    words = pc.split_pattern_regex(lines, r" *\t\s*") if tabs else pc.ascii_split_whitespace(lines)
    lengths, nodes = pc.list_value_length(words).to_numpy(), pc.list_element(words, 0)
    if (lengths == 2).any():
        raise ValueError(f"{origin}, line {numbers[lengths == 2][0]}: a relation has no target")
    targets = pc.list_slice(words, 2)
    rows = pc.list_parent_indices(targets).to_numpy()
    parts = [nodes.take(rows), pc.list_element(words.take(rows), 1), pc.list_flatten(targets)]
    header, lone = ["source", "relation", "target"], nodes.filter(lengths == 1).to_pylist()
    return Table(origin, header, [Cells.of(part) for part in parts], numbers[rows], lone_nodes=lone)


def _parse(
    origin: str, lines: pa.Array, numbers: np.ndarray, separator: str, width: int, spanning: bool
) -> list[pa.ChunkedArray]:
    # R quotes all text, so that its bare NA is a missing value and "NA" is a name.
    head = _to_list(lines[:SAMPLE_LINES])
    bare = re.sub(r'"[^"]*"|NA|TRUE|FALSE|\de[+-]', "", "\n".join(head))
    from_r = head[0].startswith('"') and not any(map(str.isalpha, bare))
    names, ragged = [str(column) for column in range(width)], []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append((pc.index(lines, row.text + "\n").as_py(), row))
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(lines.buffers()[2]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=spanning, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["NA"],
                strings_can_be_null=from_r,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        table = None
    if ragged and (at := min(ragged)[0]) >= 0:
        row = min(ragged)[1]
        cause = f"has the wrong number of fields: {row.actual_columns}, not {width}"
        if re.match(r'[^\w\s",;|]', row.text):
            cause += f"; if it is a comment, pass {argument('comment', row.text[0])}"
        raise ValueError(f"{origin}, line {numbers[at]}: {listing([row.text])} {cause}")
    if table is None or len(table) != len(lines):
        raise ValueError(f"{origin} cannot be read; is a quote left open?")
    return table.columns
