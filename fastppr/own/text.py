"""Delimited text to columns of strings, with the line that each row came from.

Python looks at the first lines to find the separator and the start of the table. Arrow does all
that is proportional to the file.
"""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastppr.own.names import is_known, is_number, means
from fastppr.own.options import SEPARATORS, Options
from fastppr.own.table import Table

SAMPLE_LINES = 50  # enough to outvote a title; each is split once for every separator
TITLE_LINES = 8


def read_text(path: Path, options: Options) -> Table:
    """Every row of the file, the header included, without comments, titles and blank lines."""
    text = _decode(path)
    ends_in_newline, lines = text.endswith("\n"), _lines(text)
    comments = np.zeros(len(lines), bool)
    for marker in ["#", "%"] if options.comment is None else [options.comment]:
        if marker and marker in text:
            comments |= np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), marker))

    def filled(blanks: str) -> np.ndarray:
        return np.asarray(pc.not_equal(pc.ascii_ltrim(lines, blanks), "\n"))

    def sample(rows: np.ndarray) -> list[str]:
        return _to_list(lines.take(rows[:SAMPLE_LINES]))

    head = sample(np.flatnonzero(filled(' \t,;"') & ~comments)) or sample(np.flatnonzero(comments))
    separator = SEPARATORS.get(options.separator or "") or _separator(path, head)
    width = _usual_width(head, separator)[0]
    commented = np.flatnonzero(comments)
    if options.comment is None:
        _check_comments(path, lines, commented, separator, width)
    rows = np.flatnonzero(filled(' \t"' + separator) & ~comments)
    if not len(rows):
        raise ValueError(f"{path} has no rows")

    head = sample(rows)
    start, first = _find_start(head, separator, width)
    notes = [
        f"{path}: skipped line {row + 1} as a title: {line[:60]!r}"
        for row, line in zip(rows[:start], head, strict=False)
    ]
    rows = rows[start:]
    above = commented[commented < rows[0]]
    if len(above) and not any(map(is_known, _split(first, separator))):
        line = sample(above[-1:])[0]
        if _is_commented_header(line, separator, width):
            first, rows = line.lstrip("#% \t"), np.r_[above[-1], rows]

    gapless = rows[-1] - rows[0] < len(rows)  # then a slice saves a copy of the file
    body = lines[rows[0] + 1 : rows[-1] + 1] if gapless else lines.take(rows[1:])
    lines = pa.chunked_array([_lines(first), body])
    quotes = '"' in text
    if separator == " ":
        lines = pc.ascii_trim_whitespace(lines)
        quotes = quotes and pc.any(pc.match_substring(lines, '"')).as_py()  # not just in comments
        if not quotes and ("\t" in text or "  " in text):
            lines = pc.binary_join(pc.ascii_split_whitespace(lines), _scalar(" "))
        lines = pc.binary_join_element_wise(lines, _scalar(""), _scalar("\n"))
    elif any(separator + ' "' in line for line in head):  # Arrow wants no space before a quote
        lines = pc.replace_substring_regex(lines, f'([{separator}]) "([^"{separator}])', r'\1"\2')
    padded = not text.isascii() or any(c in text for c in " \t" if c != separator)
    del text, body
    columns, numbers, spans = _parse(path, lines, rows + 1, separator, quotes)
    if padded:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
    return Table(str(path), None, columns, numbers, notes, not ends_in_newline, spans)


def _decode(path: Path) -> str:
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as stream:
            text = stream.read()
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    if "\0" in text:
        raise ValueError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"')
    return text


def _lines(text: str) -> pa.Array:
    """Each with its line break, so that any selection of them is again a file in one buffer."""
    data = (text if text.endswith("\n") else text + "\n").encode()
    offsets = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))


def _to_list(lines: pa.Array) -> list[str]:
    return [line[:-1] for line in lines.to_pylist()]


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a field beyond the csv module's limit: this is not the separator
        cells = [line]
    return [cell.strip() for cell in cells]


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """The commonest number of fields, and how many lines have it."""
    widths = Counter(len(_split(line, separator)) for line in lines)
    return max(widths.items(), key=lambda item: (item[1], item[0] > 1), default=(1, 0))


def _separator(path: Path, lines: list[str]) -> str:
    widths = {name: _usual_width(lines, char) for name, char in SEPARATORS.items()}
    space = widths.pop("space")
    votes = {name: count for name, (width, count) in widths.items() if width > 1}
    best = [name for name in votes if votes[name] == max(votes.values())]
    if len(best) > 1 and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines):
        best = [name for name in best if name != "comma"]  # these are decimal commas
    if len(best) > 1:
        raise ValueError(
            f"{path} could be separated by {' or '.join(best)}; say which with --separator"
        )
    if best == ["tab"] and space[0] <= widths["tab"][0] and space[1] > votes["tab"]:
        return " "  # tabs and spaces, mixed
    return SEPARATORS[best[0]] if best else " "


def _is_commented_header(line: str, separator: str, width: int) -> bool:
    cells = _split(line.lstrip("#% \t"), separator)
    return len(cells) == width and all(map(is_known, cells[:2]))


def _check_comments(
    path: Path, lines: pa.Array, rows: np.ndarray, separator: str, width: int
) -> None:
    """Refuse to drop what may be a row about the node `#python`."""
    for row, line in zip(rows, _to_list(lines.take(rows)), strict=True):
        cells = _split(line, separator)
        if (
            re.match(r"\s*[#%][^ #%]", line)
            and len(cells) == width
            and all(cells[:2])
            and not _is_commented_header(line, separator, width)
        ):
            raise ValueError(
                f"{path}, line {row + 1}: {line[:60]!r} could be a comment or a row; pass "
                f"--comment '{line.lstrip()[0]}' if it is a comment, --comment '' if it is a row"
            )


def _find_start(lines: list[str], separator: str, width: int) -> tuple[int, str]:
    """The number of title lines, and the line after them, completed if it is a short header."""
    rows = [_split(line, separator) for line in lines]

    def is_header(at: int) -> bool:
        row, below = rows[at], rows[at + 1]
        if len(row) != width or width < 2 or any(map(is_number, row)):
            return False
        if means(row[0], "end"):  # node1 could also be an id
            return means(row[1], "end") and is_number(below[0])
        return all(map(is_known, row[:2])) or (means(row[0], "id") and is_number(below[-1]))

    def is_title(at: int) -> bool:
        ids = {cell for row in rows[at + 1 :] for cell in row[:2] if cell and not is_known(cell)}
        words = [cell for cell in rows[at] if not is_number(cell)]
        return not is_number(rows[at][0]) and ids.isdisjoint(words)

    top = range(min(TITLE_LINES, len(rows) - 1))
    for at in top:
        # Of a title "Node labels" and the header below it, the header comes last.
        if is_header(at) and not (at + 1 in top and is_header(at + 1)):
            return at, lines[at]
        if not is_title(at):
            break
    for at in top:
        row, below = rows[at], rows[at + 1 :]
        if len(row) == width - 1 and all(len(other) == width for other in below):
            if not any(other[-1] for other in below):
                return at, lines[at] + separator
            firsts = [other[0] for other in below]
            counts = firsts == [str(number + 1) for number in range(len(below))]
            quoted = all(line.startswith('"') for line in lines[at:])
            if len(set(firsts)) == len(firsts) and (quoted or (counts and width > 2)):
                return at, '""' + separator + lines[at]  # R gives row names no heading
        padded = width > 1 and not any(row[1:]) and " " in row[0] and all(below[0][1:2])
        if (len(row) == width and not padded) or not is_title(at):
            return at, lines[at]
    return 0, lines[0]


def _written_by_r(lines: list[str], separator: str) -> bool:
    """R quotes all text, so that its bare NA is a missing value and "NA" is a name."""
    bare = [cell for line in lines for cell in _split(re.sub('"[^"]*"', "", line), separator)]
    plain = all(cell in ("", "NA", "TRUE", "FALSE") or is_number(cell) for cell in bare)
    return plain and lines[0].startswith('"') and lines[0].endswith('"')


def _parse(
    path: Path, lines: pa.ChunkedArray, numbers: np.ndarray, separator: str, quotes: bool
) -> tuple[list[pa.ChunkedArray], np.ndarray, bool]:
    """The columns, the line number of each row, and whether any value spans lines."""
    head = _to_list(lines[:SAMPLE_LINES])
    width = _usual_width(head, separator)[0]
    names = [str(column) for column in range(width)]
    # Arrow accepts a quote that is never closed; it would swallow this last row.
    whole = pa.concat_arrays([*lines.chunks, _lines(separator.join(["\0"] * width))])
    ragged = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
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
                strings_can_be_null=_written_by_r(head, separator),
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"{path} cannot be read; is a quote left open? {error}") from None
        places = [pc.index(lines, row.text.partition("\n")[0] + "\n").as_py() for row in ragged]
        at, row = min(places), ragged[np.argmin(places)]
        line = row.text.partition("\n")[0]
        cause = f"has the wrong number of fields: {row.actual_columns}, not {width}"
        if "\n" in row.text:
            cause = "opens a quote that is not closed"
        raise ValueError(f"{path}, line {numbers[at]}: {line[:60]!r} {cause}") from None

    if spanning := len(table) <= len(lines):
        spans = 1 + sum(np.asarray(pc.count_substring(c, "\n").fill_null(0)) for c in table.columns)
        starts = np.cumsum(spans) - spans
        if table[0][-1].as_py() != "\0":
            raise ValueError(f"{path}, line {numbers[starts[-1]]}: a quote is not closed")
        numbers = numbers[starts[:-1]]
    return [column[:-1] for column in table.columns], numbers, spanning
