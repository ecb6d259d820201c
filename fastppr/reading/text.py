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


def read_text(origin: str, text: str, role: str, options: Options, separator: str = "") -> Table:
    """The table in `text`. A `separator` says that the text was written here, from a sheet."""
    given, lines = separator, _lines(text)
    comments = np.zeros(len(lines), bool)
    for marker in "#%" if options.comment is None else [options.comment]:
        if marker and marker in text:
            comments |= np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), marker))
    filled = np.asarray(pc.not_equal(pc.ascii_ltrim(lines, ' \t,;|"'), "\n"))
    rows, commented = np.flatnonzero(filled & ~comments), np.flatnonzero(comments)
    if not len(rows):
        raise ValueError(f"{origin} has no rows" + "; pass --comment ''" * bool(len(commented)))
    head = _to_list(lines.take(rows[:SAMPLE_LINES]))
    if role == "edges" and all(re.fullmatch(r"\S+ \S+ \{.*\}", line) for line in head):
        return _from_networkx(origin, lines.take(rows), rows + 1)
    separator = given or SEPARATORS.get(options.separator or "") or _separator(origin, head, role)
    width = _usual_width(head, separator)[0]

    start, first = _first_line(head, separator, width, role)
    notes = [f"{origin}: skipped the title {listing([line])}" for line in head[:start]]
    rows = rows[start:]
    for row, line in zip(commented, _to_list(lines.take(commented)), strict=True):
        cells = _split(line.lstrip("#% \t"), separator)
        if len(cells) == width and has_names(cells, role):
            if row < rows[0] and not has_names(_split(first, separator), role):
                first, rows = line.lstrip("#% \t"), np.r_[row, rows]
        elif len(cells) == width > 1 and options.comment is None and re.match("[#%][^ #%]", line):
            raise ValueError(
                f"{origin}, line {row + 1}: {listing([line])} could be a comment or a row; "
                f"pass --comment '{line[0]}' if it is a comment, --comment '' if it is a row"
            )

    gapless = rows[-1] - rows[0] < len(rows)  # then a slice saves a copy of the file
    body = lines[rows[0] + 1 : rows[-1] + 1] if gapless else lines.take(rows[1:])
    lines, quotes = pa.chunked_array([_lines(first), body]), '"' in text
    padded = not text.isascii() or any(gap in text for gap in " \t" if gap != separator)
    if separator == " ":
        lines = _single_spaced(lines)
    elif any(separator + ' "' in line for line in head):  # Arrow wants no space before a quote
        lines = pc.replace_substring_regex(lines, f'([{separator}]) "([^"{separator}])', r'\1"\2')
    del text, body
    columns, numbers = _parse(origin, lines, rows + 1, separator, width, quotes)
    columns = [pc.utf8_trim_whitespace(column) for column in columns] if padded else columns
    table = Table(origin, None, columns, numbers, "" if given else separator, notes)
    return with_header(table, role, options)


def _lines(text: str) -> pa.Array:
    """Each with its line break, so that any selection of them is again a file in one buffer."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    offsets = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def _to_list(lines: pa.Array) -> list[str]:
    return [line[:-1] for line in lines.to_pylist()]


def _single_spaced(lines: pa.ChunkedArray) -> pa.ChunkedArray:
    nothing, space, end = pa.array(["", " ", "\n"], pa.large_string())
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.binary_join_element_wise(pc.binary_join(words, space), nothing, end)


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    # The csv module limits a field's length, and here only the number of fields matters.
    line = re.sub(f'([^"{separator}]{{1000}})[^"{separator}]+', r"\1", line)
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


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
    return SEPARATORS[best[0]] if best and not mixed else "\t" if role == "ids" else " "


def _first_line(lines: list[str], separator: str, width: int, role: str) -> tuple[int, str]:
    """The number of title lines, and the line after them, completed if it is a short header."""
    rows, start = [_split(line, separator) for line in lines], 0
    for at, row in enumerate(rows[: min(TITLE_LINES, len(rows) - 1)] if width > 1 else []):
        below, named = rows[at + 1 :], has_names(row, role)
        if named and len(row) == width and all(row[1:2]) and not has_names(below[0], role):
            return at, lines[at]
        if len(row) == width - 1 > 1 and (named or lines[at].startswith('"')):
            # R gives row names no heading, and some programs end only the rows with a separator.
            ended = not any(other[-1] for other in below)
            return at, lines[at] + separator if ended else '""' + separator + lines[at]
        values = {cell for other in below if not has_names(other, role) for cell in other}
        if is_number(row[0]) or any(cell in values and not is_number(cell) for cell in row if cell):
            break
        if start == at and (
            len(row) != width or not any(row[1:]) or sum(map(bool, row)) < 2 < width
        ):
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
    origin: str, lines: pa.Array, numbers: np.ndarray, separator: str, width: int, quotes: bool
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns, and the line number of each row."""
    # R quotes all text, so that its bare NA is a missing value and "NA" is a name.
    head = _to_list(lines[:SAMPLE_LINES])
    bare = re.sub(r'"[^"]*"|NA|TRUE|FALSE|\de[+-]', "", "\n".join(head))
    from_r = head[0].startswith('"') and not any(map(str.isalpha, bare))
    # Arrow accepts a quote that is never closed; it would swallow this last row.
    whole = pa.concat_arrays([*lines.chunks, _lines(separator.join("\0" * width))])
    names, ragged = [str(column) for column in range(width)], []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append((pc.index(lines, row.text.partition("\n")[0] + "\n").as_py(), row))
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(whole.buffers()[2]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quotes, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["NA"],
                strings_can_be_null=from_r,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"{origin} cannot be read; is a quote left open? {error}") from None
        at, row = min(ragged)
        cause = f"has {row.actual_columns} fields, and most lines have {width}"
        if "\n" in row.text:
            cause = "opens a quote that is not closed"
        elif re.match(r'[^\w\s",;|]', row.text):
            cause += f"; if it is a comment, pass --comment {row.text[0]!r}"
        raise ValueError(f"{origin}, line {numbers[at]}: {listing([row.text])} {cause}") from None
    if len(table) <= len(lines):  # some quoted values span lines
        spans = 1 + sum(np.asarray(pc.count_substring(c, "\n").fill_null(0)) for c in table.columns)
        starts = np.cumsum(spans) - spans
        if table[0][-1].as_py() != "\0":
            raise ValueError(f"{origin}, line {numbers[starts[-1]]}: a quote is not closed")
        numbers = numbers[starts[:-1]]
    return [column[:-1] for column in table.columns], numbers
