"""The known labels, and the part of the user's own split that each is in."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.ids import LINE_BREAK, check_spelling, first_rows, id_column, read_id_column
from fastppr.reading.numbers import is_number
from fastppr.reading.options import Options
from fastppr.reading.table import EMPTY, MANY, MISSING, Matrix, Table, listing, to_column

FLAG = "--label-columns ID,LABEL"
PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2}


@dataclass(frozen=True)
class Labels:
    origin: str
    ids: pa.Array
    values: pa.Array  # strings, empty where not known
    notes: list[str]
    columns: tuple[str, ...] = ()  # the names of the label and the split, which are no features
    parts: np.ndarray | None = None  # a value of PARTS for each row, or -1


def labels_from_table(table: Table, options: Options) -> Labels:
    split = None if options.split_column is None else table.find(options.split_column)
    key, column = [table.find(name) for name in options.label_columns] or _columns(table, split)
    if len({key, column, split}) < 3:
        raise ValueError("--label-columns or --split-column names one column twice")
    ids = read_id_column(table, key, options)
    roles = {"id": key, "label": column} | ({} if split is None else {"split": split})
    notes = table.describe(roles)
    values = _known_labels(table, column, options, notes)
    parts = None if split is None else _parts(table, split)
    rows = np.flatnonzero(np.asarray(pc.not_equal(values, "")))
    first_rows(table, ids, rows, used := list(roles.values())[1:])
    if parts is not None and (unused := np.count_nonzero(parts[rows] < 0)):
        notes.append(f"{table.origin}: labels in no part of the split are unused: {unused:,}")
        values = pc.if_else(parts < 0, "", values)
    names = tuple(table.names[at] for at in used)
    return Labels(table.origin, ids.dictionary_decode(), values, notes, names, parts)


def labels_from_matrix(matrix: Matrix, ids: pa.Array, options: Options) -> Labels:
    """One label for each of `ids`; None, NaN and -1 mark the unknown ones."""
    values, origin = matrix.values, matrix.origin
    if not isinstance(values, np.ndarray) or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{origin}: expected one label for each node, got shape {values.shape}")
    table, notes = Table(origin, ["label"], [to_column(values.reshape(-1))]), list[str]()
    classes = set(table.text(0).unique().to_pylist()) - {""}
    numbers = not pa.types.is_string(table.columns[0].type)
    if options.unlabelled is None and numbers:
        if classes == {"-1", "1"}:
            raise ValueError(f"{origin}: -1 marks an unlabelled node; pass --unlabelled '' if not")
        options = replace(options, unlabelled=["-1"])
    return Labels(origin, ids, _known_labels(table, 0, options, notes), notes)


def _columns(table: Table, split: int | None) -> tuple[int, int]:
    """The labels are the column named so, or else the only one that can be meant."""
    index, ids = table.named("index"), table.named("id")
    free = [at for at in range(len(table.columns)) if at != split and at not in index]
    others = [at for at in free if at not in ids]
    if len(free) + len(index) < 2:
        beside = "" if split is None else " beside that of --split-column"
        raise ValueError(f"{table.origin} has one column{beside}, but needs an id and a label")
    found = [at for at in table.named("label") if at != split] or others[len(free) == 2 :] or others
    if len(found) != 1:
        raise table.unclear("the labels", FLAG)
    return id_column(table, FLAG, (found[0], split)), found[0]


def _parts(table: Table, column: int) -> np.ndarray:
    text = pc.utf8_lower(table.text(column))
    unknown = pc.invert(pc.is_in(text, pa.array({*PARTS, *EMPTY})))
    table.refuse(unknown, column, "is not train, validation, test or empty")
    codes = pc.take(list(PARTS.values()), pc.index_in(text, pa.array(PARTS)))
    return codes.fill_null(-1).to_numpy()


def _known_labels(table: Table, column: int, options: Options, notes: list[str]) -> pa.Array:
    """The labels, empty where not known. Those that are no classes are refused."""
    values = table.text(column).combine_chunks()
    table.refuse(pc.match_substring(values, "\n"), column, LINE_BREAK)
    markers = pa.array([str(marker) for marker in options.unlabelled or ()], pa.string())
    values = pc.if_else(pc.is_in(values, markers), "", values)
    distinct, sizes = values.filter(pc.not_equal(values, "")).value_counts().flatten()
    classes = distinct.to_pylist()
    if not options.as_typed:
        subject = f"{table.origin}: the labels in {table.names[column]!r}"
        _check_classes(subject, classes, sizes.to_numpy())
        check_spelling(distinct, f"{table.origin}: some labels")
    for marker in classes if options.unlabelled is None else ():
        if marker.casefold() in EMPTY or marker == "-1":
            remedy = f"pass --unlabelled='{marker}' if it marks unlabelled nodes"
            if _stands_out(marker, [label for label in classes if label != marker]):
                cause = f"may not be a class; {remedy}, or --unlabelled '' if it is one"
                raise table.fault(pc.index(values, marker).as_py(), column, cause)
            notes.append(f"{table.origin}: {marker!r} is a class; {remedy}")
    return values


def _check_classes(subject: str, classes: list[str], sizes: np.ndarray) -> None:
    numbers = [label for label in classes[:1000] if is_number(label)]
    fractions = sum(re.search(r"[.,]\d*[1-9]", label) is not None for label in numbers)
    alone = np.count_nonzero(sizes == 1)
    if fractions >= MANY or (alone >= MANY and 2 * alone > sizes.sum()):
        kind = "measurements" if 2 * len(numbers) > len(classes[:1000]) else "names"
        raise ValueError(
            f"{subject} look like {kind}, not classes: {len(classes):,} different values, such as "
            f"{listing(classes, 3)}; choose a column with {FLAG}, or pass --as-typed"
        )


def _stands_out(marker: str, others: list[str]) -> bool:
    """NA does among numbers, or beside red and blue, but not beside EU and APAC."""
    if marker.casefold() in MISSING or len(others) < 2:
        return marker.casefold() in MISSING
    cases = {(label.isupper(), label.islower()) for label in others if len(label) > 1}
    alike = marker.isalpha() and (marker.isupper(), marker.islower()) in cases
    numbers = all(re.fullmatch(r"\d+(\.0)?|TRUE|FALSE", label) for label in others)
    return numbers or (all(label[0].isalpha() for label in others) and not alike)
