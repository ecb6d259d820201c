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

from fastppr.own.names import is_known, is_number
from fastppr.own.options import SEPARATORS, Options
from fastppr.own.table import Table

SAMPLE_LINES = 50  # enough to outvote a title; each is split once for every separator
TITLE_LINES = 8


def read_text(path: Path, options: Options) -> Table:
    """Every row of the file, the header included, without comments, titles and blank lines."""
    text = _decode(path)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").values
    comments = np.zeros(len(lines), bool)
    for marker in "#%" if options.comment is None else filter(None, [options.comment]):
        comments |= np.asarray(pc.starts_with(pc.ascii_ltrim_whitespace(lines), marker))

    def filled(blanks: str) -> np.ndarray:
        return np.asarray(pc.binary_length(pc.ascii_trim(lines, blanks))) > 0

    def sample(rows: np.ndarray) -> list[str]:
        return lines.take(rows[:SAMPLE_LINES]).to_pylist()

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
        line = lines[above[-1]].as_py()
        if _is_commented_header(line, separator, width):
            first, rows = line.lstrip("#% \t"), np.r_[above[-1], rows]

    lines = pa.concat_arrays([pa.array([first], pa.large_string()), lines.take(rows[1:])])
    if separator == " " and '"' not in text and ("  " in text or "\t" in text):
        lines = pc.binary_join(pc.ascii_split_whitespace(lines), _scalar(" "))
    if separator == " ":
        lines = pc.ascii_trim_whitespace(lines)
    elif separator + ' "' in text:  # a quote counts only directly after the separator
        lines = pc.replace_substring_regex(lines, f'([{separator}]) "([^"{separator}])', r'\1"\2')
    quotes, ends_in_newline = '"' in text, text.endswith("\n")
    del text
    columns, numbers = _parse(path, lines, rows + 1, separator, quotes)
    return Table(str(path), None, columns, numbers, notes, may_be_cut=not ends_in_newline)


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
    for row, line in zip(rows, lines.take(rows).to_pylist(), strict=True):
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

    def is_header(row: list[str]) -> bool:
        return len(row) == width and all(row[1:2]) and sum(map(is_known, row)) >= min(2, width - 1)

    def is_title(at: int) -> bool:
        ids = {cell for row in rows[at + 1 :] for cell in row[:2] if cell and not is_known(cell)}
        words = [cell for cell in rows[at] if not is_number(cell)]
        return not is_number(rows[at][0]) and ids.isdisjoint(words)

    top = range(min(TITLE_LINES, len(rows) - 1))
    for at in top:
        if is_header(rows[at]) and not any(map(is_number, rows[at])):
            # Of a title "Node labels" and the header below it, the header comes last.
            below = rows[at + 1]
            if not (is_header(below) and all(map(is_known, below[:2])) and below != rows[at]):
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
    path: Path, lines: pa.Array, numbers: np.ndarray, separator: str, quotes: bool
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    head = lines[:SAMPLE_LINES].to_pylist()
    width = _usual_width(head, separator)[0]
    names = [str(column) for column in range(width)]
    # Arrow accepts a quote that is never closed; it would swallow this last row.
    sentinel = pa.array([separator.join(["\0"] * width), ""], pa.large_string())
    whole = pa.LargeListArray.from_arrays([0, len(lines) + 2], pa.concat_arrays([lines, sentinel]))
    buffer = pc.binary_join(whole, _scalar("\n"))[0].as_buffer()
    ragged = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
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
        row = ragged[0]
        line = row.text.partition("\n")[0]
        at = max(row.number - 1, pc.index(lines, line, start=row.number - 1).as_py())
        cause = f"has {row.actual_columns} fields where most lines have {width}"
        if "\n" in row.text:
            cause = "opens a quote that is not closed"
        raise ValueError(f"{path}, line {numbers[at]}: {line[:60]!r} {cause}") from None

    if len(table) <= len(lines):  # some values span lines
        spans = 1 + sum(np.asarray(pc.count_substring(c, "\n").fill_null(0)) for c in table.columns)
        starts = np.cumsum(spans) - spans
        if table[0][-1].as_py() != "\0":
            raise ValueError(f"{path}, line {numbers[starts[-1]]}: a quote is not closed")
        numbers = numbers[starts[:-1]]
    return [pc.utf8_trim_whitespace(column[:-1]) for column in table.columns], numbers
