"""The nodes' features, from a table or an array."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.reading.cells import Cells
from fastppr.reading.encoder import Column, Encoder
from fastppr.reading.headings import INDEX
from fastppr.reading.ids import first_rows, id_column, read_ids
from fastppr.reading.keywords import Options
from fastppr.reading.kinds import kind_of, read_cells
from fastppr.reading.matrices import Matrix
from fastppr.reading.table import MANY, Table, listing

LEFT_OUT = "left out {}: empty, all alike, or text in which no word recurs"
MOST_UNKNOWN = 0.9  # of a column's cells, for a saved model


@dataclass(frozen=True)
class FeatureRows:
    origin: str
    ids: pa.Array
    values: Any  # float32, a row for each id; a table adds one for the nodes that it does not list
    encoder: Encoder
    notes: list[str]
    given: Cells | None = None  # a table's ids in their own type
    vouched: Sequence[str] = ()  # the names of the columns in `keep_columns`


def features_from_table(
    table: Table, options: Options, excluded: list[str], encoder: Encoder | None
) -> FeatureRows:
    """`excluded` names the columns of labels. A saved model's `encoder` is used, not fitted."""
    key, columns = _columns(table, options, excluded, encoder)
    ids, given = read_ids(table, key, options)
    notes = table.describe({"id": key}, columns)
    if len(ids.dictionary) < len(table):
        table = table.keep(first_rows(table, ids, np.arange(len(table)), columns))
    if encoder is None:
        encoder, cells, how = _fit(table, columns, options)
        notes += how
    else:
        if len(columns) != (expected := len(encoder.columns) or encoder.width):
            raise _other_width(expected, len(columns))
        encoder = replace(encoder, columns=[column for column, _ in encoder.places()])
        pairs = zip(columns, encoder.columns, strict=True)
        cells = [read_cells(table, at, column.kind, options.decimal) for at, column in pairs]
        if len(table) >= 2 * MANY and not options.as_typed:
            _check_known(table.origin, encoder, cells)
    values = encoder.encode(cells, len(table))
    vouched = [table.names[table.find(column)] for column in options.keep_columns]
    return FeatureRows(table.origin, ids.dictionary, values, encoder, notes, given, vouched)


def _fit(
    table: Table, columns: list[int], options: Options
) -> tuple[Encoder, list[np.ndarray], list[str]]:
    """The encoder, the cells of the columns that it keeps, and how each column was read."""
    codes = set(map(table.find, options.category_columns))
    if unused := codes - set(columns):
        name = table.names[min(unused)]
        raise ValueError(f"{argument('category_columns')} names {name!r}, which is no feature")

    def fit(at: int) -> tuple[Column | None, np.ndarray]:
        kind = "categories" if at in codes else kind_of(table.columns[at])
        cells = read_cells(table, at, kind, options.decimal)
        return Column.fit(table.names[at], kind, cells), cells

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        fitted, names = list(pool.map(fit, columns)), [table.names[at] for at in columns]
    if not (kept := [column for column, _ in fitted if column]):
        why = "; " + LEFT_OUT.format(listing(names)) if names else ""
        raise ValueError(f"{table.origin} has no columns of features beside the node ids{why}")
    width = sum(len(column.feature_names) for column in kept)
    encoder = Encoder(width, kept, bool(table.header), table_width=len(table.columns))
    how = _describe(table.origin, names, [column for column, _ in fitted])
    return encoder, [cells for column, cells in fitted if column], how


def _columns(
    table: Table, options: Options, excluded: list[str], encoder: Encoder | None
) -> tuple[int, list[int]]:
    """The column of ids, and those of features."""
    names, columns = table.names, []
    if encoder and encoder.named and table.header:
        counts, places = Counter(names), {name: at for at, name in enumerate(names)}
        folded = {name.casefold() for name in names}
        for name in (column.name for column in encoder.columns):
            if name.casefold() not in folded:
                raise ValueError(f"{table.origin} has no column {name!r}, which the model needs")
            columns.append(places[name] if counts[name] == 1 else table.find(name))
    elif encoder:
        _check_unnamed(encoder, options)
        if not (encoder.named or table.header) and encoder.table_width == len(names):
            columns = [table.find(column.name) for column in encoder.columns]  # named by number
    if options.feature_id is None:
        key = id_column(table, argument("feature_id", "COLUMN"), tuple(columns))
    else:
        key = table.find(options.feature_id)
    if not columns:
        # After the ids, a column that is called "index" is a measurement.
        index = [at for at in table.named(INDEX) if at < key or names[at].casefold() != "index"]
        skipped = {key, *map(table.find, options.ignore_columns), *index}
        folded = {name.casefold() for name in excluded}
        skipped |= {at for at, name in enumerate(names) if name.casefold() in folded}
        columns = [at for at in range(len(names)) if at not in skipped]
        for name, count in Counter(names[at] for at in columns).items():
            if count > 1:
                raise ValueError(f"{table.origin} has {count} columns named {name!r}")
    return key, columns


def _describe(origin: str, names: list[str], columns: list[Column | None]) -> list[str]:
    """One line for each way in which columns were read."""
    groups: dict[str, list[str]] = {}
    for name, column in zip(names, columns, strict=True):
        how = f"read {{}} as {column}" if column else LEFT_OUT
        groups.setdefault(how, []).append(name)
    return [f"{origin}: {how.format(listing(group, 8))}" for how, group in groups.items()]


def _check_known(origin: str, encoder: Encoder, cells: list[np.ndarray]) -> None:
    """Refuse a column that was renamed in its values, or lost, since the training."""
    for column, values in zip(encoder.columns, cells, strict=True):
        if (share := column.unknown_share(values)) > MOST_UNKNOWN:
            known = f"none of {listing(column.words)}" if column.words else "empty"
            raise ValueError(
                f"{origin}: {share:.0%} of the column {column.name!r} is {known}, unlike in "
                f"training; correct it, or pass {argument('as_typed', True)} to predict without it"
            )


def _other_width(expected: int, found: int) -> ValueError:
    return ValueError(f"the model was trained with {expected:,} features, but {found:,} were read")


def _check_unnamed(encoder: Encoder, options: Options) -> None:
    if encoder.named and "features" not in options.no_header:
        raise ValueError(
            "the model's feature columns have names, and these have none; name them, or pass "
            f"{argument('no_header', 'features')} if they are in the order of training"
        )


def features_from_matrix(
    matrix: Matrix, ids: pa.Array, options: Options, encoder: Encoder | None
) -> FeatureRows:
    """One row for each of `ids`."""
    values, names = matrix.values, matrix.column_names
    if values.ndim != 2 or not values.shape[1] or values.dtype.kind not in "biuf":
        raise ValueError(
            f"{matrix.origin}: features must be numbers of shape [nodes, features], "
            f"got {values.dtype} of shape {values.shape}"
        )
    with np.errstate(over="ignore"):
        values = (sp.csr_array(values) if sp.issparse(values) else values).astype(np.float32)
    fitting = names.tolist() if names is not None and names.shape == values.shape[1:] else None
    found = Encoder.of_numbers(values.shape[1], fitting)
    if encoder and encoder.width != found.width:
        raise _other_width(encoder.width, found.width)
    if encoder and not found.named:
        _check_unnamed(encoder, options)
    elif encoder and encoder.named:
        for name, expected in zip(found.feature_names, encoder.feature_names, strict=True):
            if name.casefold() != expected.casefold():
                raise ValueError(f"the features have {name!r} where the model expects {expected!r}")
    note = f"{matrix.origin}: {values.shape[1]:,} features for each of {len(ids):,} nodes, in order"
    vouched = list(map(str, options.keep_columns))
    return FeatureRows(matrix.origin, ids, values, encoder or found, [note], vouched=vouched)


def for_nodes(features: FeatureRows, nodes: pa.Array, fitting: bool) -> FeatureRows:
    """The rows in the order of `nodes`. Those that the table does not list get empty cells."""
    rows, encoder, notes = pc.index_in(nodes, features.ids), features.encoder, []
    absent = rows.is_null().to_numpy(zero_copy_only=False)
    examples = f"{listing(nodes.filter(absent), 3)} ({rows.null_count:,} in all)"
    if absent.any() and features.given is None:
        raise ValueError(f"{features.origin} has no row for some nodes of the labels: {examples}")
    values = features.values[rows.fill_null(len(features.ids)).to_numpy()]
    if absent.any():
        notes = [f"{features.origin}: nodes without a row get empty cells: {examples}"]
        if fitting:
            encoder = replace(encoder, width=encoder.width + 1, flags_absent=True)
            if sp.issparse(values):
                values = sp.hstack([values, sp.csr_array(absent[:, None])], "csr")
            else:
                values = np.c_[values, absent]
    if not (finite := np.isfinite(abs(values).sum(axis=1, dtype=np.float64))).all():
        node = nodes[finite.argmin()].as_py()
        raise ValueError(f"{features.origin}: node {node!r} has a missing or infinite feature")
    return replace(features, ids=nodes, values=values, encoder=encoder, notes=notes)
