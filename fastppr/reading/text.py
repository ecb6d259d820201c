"""Delimited text as columns of strings, with the line that each row came from.

Python looks at the first lines to find the separator and the start of the table. Arrow does all
that is proportional to the file.
"""

import csv
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastppr.reading.header import has_names, with_header
from fastppr.reading.numbers import is_number
from fastppr.reading.options import SEPARATORS, Options
from fastppr.reading.table import Table, listing

SAMPLE_LINES, TITLE_LINES = 50, 8  # the sample must outvote the title


def read_text(origin: str, text: str, role: str, options: Options, sheet: bool = False) -> Table:
    """The table in `text`, which is CSV if it was made from a `sheet`."""
    lines, numbers = _records(origin, text)
    comments = np.zeros(len(lines), bool)
    for marker in "#%" if options.comment is None else [options.comment]:
        if marker and marker in text:
            comments |= np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), marker))
    filled = np.asarray(pc.not_equal(pc.ascii_ltrim(lines, ' \t,;|"'), "\n"))
    rows, commented = np.flatnonzero(filled & ~comments), np.flatnonzero(comments)
    if not len(rows):
        remedy = "; if its comments are rows, pass --comment ''" if len(commented) else ""
        raise ValueError(f"{origin} has no rows{remedy}")
    head = _to_list(lines.take(rows[:SAMPLE_LINES]))
    if role == "edges" and all(re.fullmatch(r"\S+ \S+ \{.*\}", line) for line in head):
        return _from_networkx(origin, lines.take(rows), numbers[rows])
    separator = "," if sheet else SEPARATORS[options.separator or _separator(origin, head, role)]
    width = _usual_width(head, separator)[0]

    start, first = _first_line(head, separator, width, role)
    notes = [f"{origin}: skipped the title {listing([line])}" for line in head[:start]]
    rows = rows[start:]
    for row, line in zip(commented, _to_list(lines.take(commented)), strict=True):
        cells = _split(line.lstrip("#% \t"), separator)
        if len(cells) == width and has_names(cells, role):
            if row < rows[0] and not has_names(_split(first, separator), role):
                first, rows = line.lstrip("#% \t"), np.r_[row, rows]
        elif len(cells) == width and options.comment is None and re.match("[#%][^ #%]", line):
            raise ValueError(
                f"{origin}, line {numbers[row]}: {listing([line])} could be a comment or a row; "
                f"pass --comment '{line[0]}' if it is a comment, --comment '' if it is a row"
            )

    gapless = rows[-1] - rows[0] < len(rows)  # then a slice saves a copy of the file
    body = lines[rows[0] + 1 : rows[-1] + 1] if gapless else lines.take(rows[1:])
    lines = pa.concat_arrays([pa.array([first + "\n"], pa.large_string()), body])
    if separator == " ":
        lines = _single_spaced(lines)
    elif any(separator + ' "' in line for line in head):  # Arrow wants no space before a quote
        lines = pc.replace_substring_regex(lines, f'([{separator}]) "([^"{separator}])', r'\1"\2')
    padded = not text.isascii() or any(gap in text for gap in " \t" if gap != separator)
    spanning, numbers = bool(numbers[-1] > len(numbers)), numbers[rows]
    del text, body, rows
    columns = _parse(origin, lines, numbers, separator, width, spanning)
    columns = [pc.utf8_trim_whitespace(column) for column in columns] if padded else columns
    table = Table(origin, None, columns, numbers, "" if sheet else separator, notes)
    return with_header(table, role, options)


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
        if re.search(r'(^|^[^#%].*[,;|\t] ?|^[,;|\t])"([^"]|"")*$', lines[opening].as_py()):
            closing = next(odd, None)
            if closing is None or not re.match(r'([^"]|"")*" ?[,;|\t\n]', lines[closing].as_py()):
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
        return [cell.strip() for cell in next(reader)]
    except csv.Error:  # a field beyond the csv module's limit: this is not the separator
        return [line]


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of fields, and how many lines have it."""
    widths = Counter(len(_split(line, separator)) for line in lines)
    return max(widths.items(), key=lambda item: (item[1], item[0]))


def _separator(origin: str, lines: list[str], role: str) -> str:
    """The one that splits the most lines alike. Tabs come first and spaces last."""
    widths = {name: _usual_width(lines, char) for name, char in SEPARATORS.items()}
    space = widths.pop("space")
    votes = {name: count for name, (width, count) in widths.items() if width > 1}
    best = [name for name in votes if votes[name] == max(votes.values())]
    if len(best) > 1 and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines):
        best = [name for name in best if name != "comma"]  # these are decimal commas
    if len(best) > 1 and best[0] != "tab":
        raise ValueError(f"{origin} could be separated by {' or '.join(best)}; pass --separator")
    mixed = best == ["tab"] and space[0] <= widths["tab"][0] and space[1] > votes["tab"]
    if best and not mixed:
        return best[0]
    return "tab" if role == "ids" else "space"  # an id on a line of its own may hold spaces


def _first_line(lines: list[str], separator: str, width: int, role: str) -> tuple[int, str]:
    """The number of title lines, and the line after them, completed if it is a short header."""
    rows, start = [_split(line, separator) for line in lines], 0
    for at, row in enumerate(rows[: min(TITLE_LINES, len(rows) - 1)] if width > 1 else []):
        below, named = rows[at + 1 :], has_names(row, role)
        values = {cell for other in below if not has_names(other[:8], role) for cell in other[:8]}
        if is_number(row[0]) or any(c and c in values and not is_number(c) for c in row[:8]):
            break  # this is data
        if named and len(row) == width and row[1] and not has_names(below[0], role):
            return at, lines[at]
        if width > 2 and len(row) == width - 1 and (named or lines[at].startswith('"')):
            # R gives row names no heading, and some programs end only the rows with a separator.
            ended = not any(other[-1] for other in below)
            return at, lines[at] + separator if ended else '""' + separator + lines[at]
        one_value = sum(map(bool, row)) == 1 and (row[0] or width > 2)
        if start == at and (len(row) != width or one_value):
            start += 1
    return start, lines[start]


def _from_networkx(origin: str, lines: pa.Array, numbers: np.ndarray) -> Table:
    """`write_edgelist` ends each line with a dict, whose weight is the line's fourth word."""
    weight = r"(?:.*(?P<key>'weight'): (?:np\.\w+\()?(?P<weight>[^,})]+))?"
    parts = pc.extract_regex(lines, r"^(?P<source>\S+) (?P<target>\S+) \{" + weight + r".*\}")
    columns = [pa.chunked_array([part.cast(pa.string())]) for part in parts.flatten()]
    columns = columns if pc.max(columns[3]).as_py() else columns[:2]
    return Table(origin, ["source", "target", "key", "weight"][: len(columns)], columns, numbers)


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
            cause += f"; if it is a comment, pass --comment {row.text[0]!r}"
        raise ValueError(f"{origin}, line {numbers[at]}: {listing([row.text])} {cause}")
    if table is None or len(table) != len(lines):
        raise ValueError(f"{origin} cannot be read; is a quote left open?")
    return table.columns
