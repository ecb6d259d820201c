"""The edges, labels and features that the user gave, each read by itself."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastppr._arguments import argument
from fastppr.reading.edges import Edges, edges_from_table
from fastppr.reading.encoder import Encoder
from fastppr.reading.formats import dataset_parts, open_file
from fastppr.reading.frames import as_table
from fastppr.reading.headings import LABEL, means
from fastppr.reading.keywords import ROLES, Options
from fastppr.reading.matrices import Matrix, as_matrix, edges_from_matrix, pyg_parts
from fastppr.reading.node_features import FeatureRows, features_from_matrix, features_from_table
from fastppr.reading.node_labels import Labels, labels_from_matrix, labels_from_table, with_masks
from fastppr.reading.table import Table


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def open_role(given: Any, role: str, options: Options) -> Table | Matrix:
    opened = open_file(Path(given), role, options) if is_path(given) else as_table(given, role)
    opened = as_matrix(given, role) if opened is None else opened
    if isinstance(opened, Table) and not len(opened):
        raise ValueError(f"{opened.origin} has no rows")
    if isinstance(opened, Table) and opened.header and role in options.no_header:
        named = f"{opened.origin} has named columns"
        raise ValueError(f"{argument('no_header', role)} is for text, but {named}")
    return opened


def read_roles(
    given: dict[str, Any], options: Options, encoder: Encoder | None
) -> tuple[Edges, Labels | None, FeatureRows | None]:
    graph, opened = given["edges"], dict[str, Table | Matrix]()
    parts = dataset_parts(Path(graph)) if is_path(graph) else pyg_parts(graph)
    for role, value in given.items():
        if role in parts and (value is None or _same(value, graph)):
            opened[role] = parts[role]
        elif value is not None or role == "edges":
            opened[role] = open_role(value, role, options)
    for role in ROLES:
        if (chosen := options.chosen(role)) and not isinstance(opened.get(role), Table):
            why = f"{opened[role].origin} is an array" if role in opened else f"there are no {role}"
            raise ValueError(f"{argument(chosen[0][0])} needs a table of {role}, but {why}")

    listed, labelled, described = opened["edges"], opened.get("labels"), opened.get("features")
    if isinstance(listed, Table):
        edges = edges_from_table(listed, options)
    else:
        edges = edges_from_matrix(listed, options)
    labels = features = None
    if isinstance(labelled, Table):
        labels = labels_from_table(labelled, options)
    elif labelled is not None:
        labels = labels_from_matrix(labelled, _nodes_of(labelled, edges), options)
    masks = [part for name, part in parts.items() if name.endswith("_mask")]
    if labels and masks and labels.parts is None:
        labels = with_masks(labels, masks, edges.nodes)
    if isinstance(described, Table):
        # A table of features often holds the labels and the split too. They are no features.
        excluded = list(labels.columns) if labels else []
        if excluded and not (
            _same(given["labels"], given["features"]) or means(excluded[0], LABEL)
        ):
            del excluded[0]  # in another table, a name such as y may mean something else
        features = features_from_table(described, options, excluded, encoder)
    elif described is not None:
        features = features_from_matrix(described, _nodes_of(described, edges), options, encoder)
    elif encoder:
        trained = f"the model was trained with {encoder.width:,} features"
        raise ValueError(f"{trained}; pass {argument('features')}")
    return edges, labels, features


def _same(first: Any, second: Any) -> bool:
    if is_path(first) and is_path(second):
        return os.path.realpath(first) == os.path.realpath(second)
    return first is second


def _nodes_of(matrix: Matrix, edges: Edges) -> pa.Array:
    """The nodes of an array's rows. All must be there, or the rows could be off by one."""
    ids = matrix.row_ids()
    if edges.from_matrix and len(ids) != len(edges.nodes):
        counts = f"{len(ids):,} rows, but {edges.origin} has {len(edges.nodes):,} nodes"
        raise ValueError(f"{matrix.origin} has {counts}")
    if edges.from_matrix:
        return edges.nodes
    nodes = ids.text.combine_chunks()
    if len(outside := edges.nodes.filter(pc.invert(pc.is_in(edges.nodes, nodes)))):
        raise ValueError(
            f"{matrix.origin} holds no ids, so its rows are the nodes {matrix.first_id} to "
            f"{matrix.first_id + len(ids) - 1}, but {edges.origin} has the node "
            f"{outside[0].as_py()!r}; use a table with a column of ids"
        )
    return nodes
