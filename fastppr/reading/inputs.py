"""The edges, labels and features that the user gave, each read by itself."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastppr.reading.edges import Edges, edges_from_matrix, edges_from_table
from fastppr.reading.encoder import Encoder
from fastppr.reading.features import FeatureRows, features_from_matrix, features_from_table
from fastppr.reading.files import dataset_parts, open_file
from fastppr.reading.ids import row_ids
from fastppr.reading.labels import Labels, labels_from_matrix, labels_from_table
from fastppr.reading.objects import convert, pyg_parts
from fastppr.reading.options import ROLES, Options
from fastppr.reading.table import Matrix, Table, means

COLUMN_FLAGS = {
    "edge_columns": "edges",
    **dict.fromkeys(("label_columns", "split_column"), "labels"),
    **dict.fromkeys(("feature_id", "ignore_columns", "category_columns"), "features"),
}


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def open_input(given: Any, role: str, options: Options) -> Table | Matrix:
    opened = open_file(Path(given), role, options) if is_path(given) else convert(given, role)
    if isinstance(opened, Table) and not len(opened):
        raise ValueError(f"{opened.origin} has no rows")
    if isinstance(opened, Table) and opened.header and role in options.no_header:
        raise ValueError(f"--no-header {role} is for text, but {opened.origin} has named columns")
    return opened


def _open_all(given: dict[str, Any], options: Options) -> dict[str, Table | Matrix]:
    graph, opened = given["edges"], dict[str, Table | Matrix]()
    parts = dataset_parts(Path(graph)) if is_path(graph) else pyg_parts(graph)
    for role, value in given.items():
        if role in parts and (value is None or _same(value, graph)):
            opened[role] = parts[role]
        elif value is not None or role == "edges":
            opened[role] = open_input(value, role, options)
    for name, role in COLUMN_FLAGS.items():
        if getattr(options, name) not in (None, (), []) and not isinstance(opened.get(role), Table):
            why = f"{opened[role].origin} is an array" if role in opened else f"there are no {role}"
            raise ValueError(f"--{name.replace('_', '-')} needs a table of {role}, but {why}")
    return opened


def read_inputs(
    given: dict[str, Any], options: Options, encoder: Encoder | None
) -> tuple[Edges, Labels | None, FeatureRows | None]:
    listed, labelled, described = map(_open_all(given, options).get, ROLES)
    assert listed is not None
    if isinstance(listed, Table):
        edges = edges_from_table(listed, options)
    else:
        edges = edges_from_matrix(listed, options)
    labels = features = None
    if isinstance(labelled, Table):
        labels = labels_from_table(labelled, options)
    elif labelled is not None:
        labels = labels_from_matrix(labelled, _nodes_of(labelled, edges), options)
    if isinstance(described, Table):
        # A table of features often holds the labels and the split too. They are no features.
        shared = _same(given.get("labels"), given["features"])
        names = enumerate(labels.columns if labels else ())
        excluded = [name.casefold() for at, name in names if shared or at or means(name, "label")]
        features = features_from_table(described, options, excluded, encoder)
    elif described is not None:
        features = features_from_matrix(described, _nodes_of(described, edges), options, encoder)
    elif encoder:
        raise ValueError(f"the model was trained with {encoder.width:,} features; pass --features")
    return edges, labels, features


def _same(first: Any, second: Any) -> bool:
    if is_path(first) and is_path(second):
        return os.path.realpath(first) == os.path.realpath(second)
    return first is second


def _nodes_of(matrix: Matrix, edges: Edges) -> pa.Array:
    """The nodes of an array's rows. All must be there, or the rows could be off by one."""
    ids = row_ids(matrix)
    if edges.from_matrix and len(ids) != len(edges.nodes):
        counts = f"{len(ids):,} rows, but {edges.origin} has {len(edges.nodes):,} nodes"
        raise ValueError(f"{matrix.origin} has {counts}")
    if edges.from_matrix:
        return edges.nodes
    if len(outside := edges.nodes.filter(pc.invert(pc.is_in(edges.nodes, ids)))):
        raise ValueError(
            f"{matrix.origin} holds no ids, so its rows are the nodes {matrix.first_id} to "
            f"{matrix.first_id + len(ids) - 1}, but {edges.origin} has the node "
            f"{outside[0].as_py()!r}; use a table with a column of ids"
        )
    return ids
