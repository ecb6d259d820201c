"""The known labels, by node id."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastppr.own.ids import id_column
from fastppr.own.options import Options
from fastppr.own.sources import Matrix, to_column
from fastppr.own.table import PATTERN_ROWS, Table, first_true

FLAG = "--label-columns ID,LABEL"
# What other programs write for a missing value. The second group can also be a class.
MISSING = {"?", "n/a", "#n/a", "<na>", "\\n", "nan", "null", "unknown", "unlabeled", "unlabelled"}
MAYBE_MISSING = {"na", "none", "-1", "-"}


@dataclass(frozen=True)
class Labels:
    origin: str
    ids: pa.Array
    values: pa.Array  # strings, empty where not known
    notes: list[str]
    column: str | None = None  # its name, so that it cannot become a feature


def labels_from_table(table: Table, nodes: pa.Array, options: Options) -> Labels:
    key, column = [table.find(name) for name in options.label_columns] or _columns(table, nodes)
    if key == column:
        raise ValueError("--label-columns names one column twice")
    ids, values = table.ids(key).combine_chunks(), table.text(column).combine_chunks()
    table.check_single_lines(values)
    notes = [*table.notes, table.describe({"id": key, "label": column})]
    if table.may_be_cut and column == len(table.columns) - 1:
        _check_last_label(table, values)
    values = _without_markers(table, values, options, notes)

    rows = np.flatnonzero(np.asarray(pc.not_equal(values, "")))
    first = rows[np.asarray(pc.index_in(ids.take(rows), ids.take(rows)))]
    if (at := first_true(pc.not_equal(values.take(rows), values.take(first)))) is not None:
        row, earlier = rows[at], first[at]
        raise ValueError(
            f"{table.where(row)}: node {ids[row].as_py()!r} is labelled {values[row].as_py()!r}, "
            f"but {values[earlier].as_py()!r} in {table.where(earlier).rpartition(', ')[2]}"
        )
    return Labels(table.origin, ids, values, notes, table.names[column])


def labels_from_matrix(matrix: Matrix, ids: pa.Array, options: Options) -> Labels:
    """One label for each of `ids`; None, NaN and -1 mark the unknown ones."""
    values = matrix.values
    if not isinstance(values, np.ndarray) or values.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{matrix.origin}: expected one label for each node, got shape {values.shape}"
        )
    table = Table(matrix.origin, ["label"], [to_column(values.reshape(-1))])
    text = table.text(0).combine_chunks()
    markers = options.unlabelled
    if markers is None and not pa.types.is_string(table.columns[0].type):
        if {"-1"} < set(text.unique().to_pylist()) <= {"-1", "1", ""}:
            raise ValueError(
                f"{matrix.origin}: -1 could be a class or mark an unlabelled node; "
                "pass --unlabelled '' if it is a class"
            )
        markers = ["-1"]
    notes: list[str] = []
    text = _without_markers(table, text, Options(unlabelled=markers), notes)
    return Labels(matrix.origin, ids, text, notes)


def _columns(table: Table, nodes: pa.Array) -> tuple[int, int]:
    width = len(table.columns)
    if width == 1:
        raise ValueError(f"{table.origin} has one column, but needs a node id and a label")
    others = [at for at in range(width) if at not in table.named("index") + table.named("id")]
    named = table.named("label")
    if len(named) == 1:
        column = named[0]
    elif not named and (len(others) == 1 or (others and width - len(table.named("index")) <= 2)):
        column = others[-1]
    else:
        raise table.unclear("the column of labels", FLAG)
    return id_column(table, nodes, FLAG, taken=column), column


def _check_last_label(table: Table, values: pa.Array) -> None:
    last, earlier = values[-1].as_py(), values[:-1].unique().to_pylist()
    whole = [label for label in earlier if label.startswith(last)]
    if whole and last not in whole and (last or len(values) > PATTERN_ROWS):
        raise table.cut_short(last, repr(whole[0]))


def _without_markers(table: Table, values: pa.Array, options: Options, notes: list) -> pa.Array:
    """Empty the labels that mean "not known"."""
    if options.unlabelled is not None:
        markers = pa.array([str(marker) for marker in options.unlabelled], pa.string())
        return pc.if_else(pc.is_in(values, markers), "", values)
    classes = [label for label in values.unique().to_pylist() if label]
    for marker in (label for label in classes if label.casefold() in MAYBE_MISSING | MISSING):
        others = [label for label in classes if label != marker]
        if marker.casefold() in MISSING or (len(others) > 1 and _stands_out(marker, others)):
            raise ValueError(
                f"{table.where(pc.index(values, marker).as_py())}: {marker!r} could be a class or "
                f"mark an unlabelled node; pass --unlabelled='{marker}', or --unlabelled '' if it "
                "is a class"
            )
        notes.append(
            f"{table.origin}: {marker!r} is a class; if it marks unlabelled nodes, "
            f"pass --unlabelled='{marker}'"
        )
    return values


def _stands_out(marker: str, others: list[str]) -> bool:
    """NA does among numbers, or beside red and blue, but not beside EU and APAC."""
    if all(re.fullmatch(r"(0|[1-9]\d*)(\.0)?|TRUE|FALSE", label) for label in others):
        return True
    cases = {(label.isupper(), label.islower()) for label in others if len(label) > 1}
    alike = marker.isalpha() and (marker.isupper(), marker.islower()) in cases
    return all(label[0].isalpha() for label in others) and not alike
