"""The known labels, and the part of the user's own split that each is in."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.reading import headings, targets
from fastppr.reading.cells import EMPTY, FAILED_FORMULAS, MISSING, Cells
from fastppr.reading.ids import LINE_BREAK, check_spelling, first_rows, id_column, read_ids
from fastppr.reading.keywords import MULTILABEL, REGRESSION, Options
from fastppr.reading.matrices import Matrix
from fastppr.reading.table import Table, first_true

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2}


@dataclass(frozen=True)
class Labels:
    origin: str
    ids: pa.Array
    values: pa.Array  # strings, empty where not known
    typed: Cells  # the same in the type that they came in, or for regression as float64
    notes: list[str]
    given: Cells | None = None  # a table's ids in their own type
    columns: tuple[str, ...] = ()  # the names of the label and the split, which are no features
    parts: np.ndarray | None = None  # a value of PARTS for each row, or -1
    marks: np.ndarray | None = None  # whether each row's node has its label; None if all do


def labels_from_table(table: Table, options: Options) -> Labels:
    split = None if options.split_column is None else table.find(options.split_column)
    may_be_flags = options.task == MULTILABEL and not options.label_columns
    if may_be_flags and (flags := targets.flag_columns(table, split)):
        return _from_flags(table, flags, split, options)
    key, column = [table.find(name) for name in options.label_columns] or _columns(table, split)
    if len({key, column, split}) < 3:
        choices = f"{argument('label_columns')} or {argument('split_column')}"
        raise ValueError(f"{choices} names one column twice")
    roles = {"id": key, "label": column} | ({} if split is None else {"split": split})
    notes, used = table.describe(roles), list(roles.values())[1:]
    if options.task == MULTILABEL:
        table = targets.one_label_a_row(table, column)
    ids, given = read_ids(table, key, options)
    values, typed = _read(table, column, options, notes)
    parts = None if split is None else _parts(table, split)
    several = "" if options.task else f"; for several labels, pass {argument('task', MULTILABEL)}"
    single = used[1:] if options.task == MULTILABEL else used
    first_rows(table, ids, np.flatnonzero(pc.not_equal(values, "")), single, several)
    names = tuple(table.names[at] for at in used)
    return Labels(table.origin, ids.dictionary_decode(), values, typed, notes, given, names, parts)


def _from_flags(table: Table, flags: list[int], split: int | None, options: Options) -> Labels:
    """A column of 0 and 1 for each label. A row of empty cells is a node that is not known."""
    key = id_column(table, _choice(), (*flags, split))
    ids, given = read_ids(table, key, options)
    used = flags if split is None else [*flags, split]
    cells = [pc.utf8_lower(table.columns[at].text) for at in flags]
    marks = np.column_stack([pc.is_in(column, pa.array(targets.YES)) for column in cells])
    filled = np.column_stack([pc.not_equal(column, "") for column in cells])
    first_rows(table, ids, np.flatnonzero(filled.any(axis=1)), used)
    rows, places = np.nonzero(filled)
    names = tuple(table.names[at] for at in used)
    typed = Cells.of(np.array(names, object))[places]
    return Labels(
        table.origin,
        ids.dictionary_decode().take(rows),
        typed.text.combine_chunks(),
        typed,
        table.describe({"id": key} | ({} if split is None else {"split": split}), flags),
        given,
        names,
        None if split is None else _parts(table, split)[rows],
        marks[filled],
    )


def labels_from_matrix(matrix: Matrix, ids: pa.Array, options: Options) -> Labels:
    """One label for each of `ids`; None, NaN and -1 mark the unknown ones."""
    values, origin = matrix.values, matrix.origin
    notes = [f"{origin}: an item for each of {len(ids):,} nodes, in order"]
    if options.task == MULTILABEL:
        marks = sp.coo_array(values) if values.ndim == 2 else None
        if marks is None or not np.isin(np.nan_to_num(marks.data), (0, 1)).all():
            raise ValueError(f"{origin}: expected a matrix of 0 and 1 with a column for each label")
        rows, labels = marks.row[marks.data == 1], Cells.of(marks.col[marks.data == 1].astype(int))
        return Labels(origin, ids.take(rows), labels.text.combine_chunks(), labels, notes)
    if not isinstance(values, np.ndarray) or values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{origin}: expected one label for each node, got shape {values.shape}; for a column "
            f"of 0 and 1 for each label, pass {argument('task', MULTILABEL)}"
        )
    cells = Cells.of(values.reshape(-1))
    if options.unlabelled is None and not cells.is_text and options.task != REGRESSION:
        if set(cells.text.unique().to_pylist()) - {""} == {"-1", "1"}:
            remedy = f"pass {argument('unlabelled', '')} if it is a class"
            raise ValueError(f"{origin}: -1 marks an unlabelled node; {remedy}")
        options = replace(options, unlabelled=["-1"])
    return Labels(origin, ids, *_read(Table(origin, ["label"], [cells]), 0, options, notes), notes)


def with_masks(labels: Labels, masks: list[Matrix], nodes: pa.Array) -> Labels:
    """The split that PyG's masks give. Without a train_mask, the other nodes are trained on."""
    parts, names = np.full(len(nodes) + 1, -1), [mask.origin for mask in masks]
    note = f"the split is that of {', '.join(names)}"
    for mask in masks:
        name, values = mask.origin, mask.values
        if (
            values.shape[:1] != (len(nodes),)
            or values.ndim > 2
            or not np.isin(values, (0, 1)).all()
        ):
            raise ValueError(f"{name} must hold a boolean for each of the {len(nodes):,} nodes")
        if values.ndim == 2:
            note += f"; of the {values.shape[1]} columns of {name}, the first is used"
        chosen = np.flatnonzero(values.reshape(len(nodes), -1)[:, 0])
        if (again := first_true(parts[chosen] >= 0)) is not None:
            raise ValueError(f"node {chosen[again]} is in {name} and in another mask")
        parts[chosen] = PARTS[name.removesuffix("_mask")]
    if "train_mask" not in names:
        parts[parts < 0] = PARTS["train"]
    rows = pc.index_in(labels.ids, nodes).fill_null(len(nodes)).to_numpy()
    return replace(labels, parts=parts[rows], notes=[*labels.notes, note])


def _choice() -> str:
    return argument("label_columns", ["ID", "LABEL"])


def _columns(table: Table, split: int | None) -> tuple[int, int]:
    """The labels are the column named so, or else the only one that can be meant."""
    index, ids = table.named(headings.INDEX), table.named(headings.ID)
    free = [at for at in range(len(table.columns)) if at != split and at not in index]
    if len(free) + len(index) < 2:
        beside = "" if split is None else f" beside that of {argument('split_column')}"
        raise ValueError(f"{table.origin} has one column{beside}, but needs an id and a label")
    others = [at for at in free if at not in ids]
    if len(free) == len(others) == 2:
        del others[0]  # it holds the ids
    found = [at for at in table.named(headings.LABEL) if at != split] or others
    if len(found) != 1:
        raise table.unclear("the labels", _choice())
    return id_column(table, _choice(), (found[0], split)), found[0]


def _parts(table: Table, column: int) -> np.ndarray:
    text = pc.utf8_lower(table.columns[column].text)
    unknown = pc.invert(pc.is_in(text, pa.array({*PARTS, *EMPTY})))
    table.refuse(unknown, column, "is not train, validation, test or empty")
    codes = pc.take(list(PARTS.values()), pc.index_in(text, pa.array(PARTS)))
    return codes.fill_null(-1).to_numpy()


def _read(table: Table, column: int, options: Options, notes: list[str]) -> tuple[pa.Array, Cells]:
    if options.task != REGRESSION:
        return _known_labels(table, column, options, notes), table.columns[column]
    numbers = Cells.of(targets.numbers(table, column, options))
    return numbers.text.combine_chunks(), numbers


def _known_labels(table: Table, column: int, options: Options, notes: list[str]) -> pa.Array:
    """The labels, empty where not known. Those that are no classes are refused."""
    values = table.columns[column].text.combine_chunks()
    table.refuse(pc.match_substring(values, "\n"), column, LINE_BREAK)
    markers = pa.array([str(marker) for marker in options.unlabelled or ()], pa.string())
    values = pc.if_else(pc.is_in(values, markers), "", values)
    distinct, sizes = values.filter(pc.not_equal(values, "")).value_counts().flatten()
    classes = distinct.to_pylist()
    if not options.as_typed:
        subject = f"{table.origin}: the labels in {table.names[column]!r}"
        if options.task is None:
            targets.check_classes(subject, classes, sizes.to_numpy(), _choice())
        check_spelling(distinct, f"{table.origin}: some labels")
        failed = pa.array([x for x in classes if x.casefold() in FAILED_FORMULAS], pa.string())
        table.refuse(pc.is_in(values, failed), column, "is the error of a formula; correct it")
    if options.unlabelled is not None:
        return values
    for marker in [label for label in classes if label.casefold() in EMPTY or label == "-1"]:
        remedy = f"pass {argument('unlabelled', marker)} if it marks unlabelled nodes"
        if _stands_out(marker, [label for label in classes if label != marker]):
            cause = f"may not be a class; {remedy}, or {argument('unlabelled', '')} if it is one"
            raise table.fault(pc.index(values, marker).as_py(), column, cause)
        notes.append(f"{table.origin}: {marker!r} is a class; {remedy}")
    return values


def _stands_out(marker: str, others: list[str]) -> bool:
    """NA does among numbers, or beside red and blue, but not beside EU and APAC."""
    if marker.casefold() in MISSING or len(others) < 2:
        return marker.casefold() in MISSING
    cases = {(label.isupper(), label.islower()) for label in others if len(label) > 1}
    alike = marker.isalpha() and (marker.isupper(), marker.islower()) in cases
    numbers = all(re.fullmatch(r"\d+(\.0)?|TRUE|FALSE", label) for label in others)
    return numbers or (all(label[0].isalpha() for label in others) and not alike)
