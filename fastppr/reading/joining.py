"""Edges, labels and features, joined by node id."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr.data import Dataset, Split
from fastppr.reading.edges import Edges, edges_from_matrix, edges_from_table
from fastppr.reading.encoder import Encoder
from fastppr.reading.features import (
    FeatureRows,
    features_from_matrix,
    features_from_table,
    for_nodes,
)
from fastppr.reading.ids import check_spelling, counts_rows, read_id_column, row_ids
from fastppr.reading.inputs import Matrix, is_path, open_bundle, open_input
from fastppr.reading.labels import Labels, labels_from_matrix, labels_from_table
from fastppr.reading.leaks import copied_column
from fastppr.reading.options import Options
from fastppr.reading.table import Table, listing, means

COLUMN_FLAGS = {
    "edges": ("edge_columns",),
    "labels": ("label_columns", "split_column"),
    "features": ("feature_id", "ignore_columns", "category_columns"),
}


@dataclass(frozen=True, eq=False)
class OwnGraph(Dataset):
    """Nodes and classes are sorted by name, so that the order of the rows changes nothing.

    >>> load([("bob", "ann")], {"ann": "red"}).labels.tolist()
    [0, -1]
    """

    directed: bool = False
    notes: Sequence[str] = ()  # what was read and assumed
    inputs: Sequence[Path] = ()  # the files that outputs must not replace
    encoder: Encoder | None = None  # how the features became numbers
    split: Split | None = None  # from `split_column`


def load(edges: Any, labels: Any = None, features: Any = None, **options: Any) -> OwnGraph:
    """Read and join paths, arrays, data frames or a PyG `Data`. See `Options` for `options`.

    >>> load([("ann", "bob"), ("bob", "eve")], {"ann": "red"}).adjacency.shape
    (3, 3)
    """
    return join({"edges": edges, "labels": labels, "features": features}, Options(**options))


def read_edges(edges: Any, **options: Any) -> OwnGraph:
    """The graph alone, even if its file also holds labels and features.

    >>> read_edges([("ann", "bob", 2.5)], directed=True).adjacency.toarray().tolist()
    [[0.0, 2.5], [0.0, 0.0]]
    """
    return join({"edges": edges}, Options(**options))


def read_ids(ids: Any, **options: Any) -> list[str]:
    """The ids in a file or a frame of one column, in order. Its header is `node`, `id` or `seed`.

    >>> read_ids(pa.table({"node": [7, 3]}))
    ['7', '3']
    """
    table = open_input(ids, "ids", Options(**options))
    if not isinstance(table, Table) or len(table.columns) - len(table.named("index")) > 1:
        raise ValueError(f"{table.origin} must list one node id on each line")
    return read_id_column(table, -1, Options(as_typed=True)).to_pylist()


def join(given: dict[str, Any], options: Options, encoder: Encoder | None = None) -> OwnGraph:
    """Read the roles in `given`; one that is None may come with the edges.

    With the `encoder` of a saved model, the features are read as they were in training.

    >>> join({"edges": [(1, 2), (2, 10)]}, Options()).node_names.tolist()
    ['1', '2', '10']
    """
    edges, labels, features = _read(given, options, encoder)
    parts = [part for part in (labels, features) if part]
    ids, notes = edges.nodes, [note for part in (edges, *parts) for note in part.notes]
    extras = [part.ids.filter(pc.invert(pc.is_in(part.ids, ids))).unique() for part in parts]
    if any(map(len, extras)):
        ids = pa.concat_arrays([ids, pa.concat_arrays(extras).unique()])
    if not options.as_typed and not edges.from_matrix:
        origins = dict.fromkeys(part.origin for part in (edges, *parts))
        check_spelling(ids, f"{', '.join(origins)}: some ids")
    notes += [_isolated(p, e, edges, options) for p, e in zip(parts, extras, strict=True) if len(e)]
    order = _natural_order(ids)
    ids, adjacency = ids.take(order), _adjacency(edges, order, options.directed)
    notes.append(_graph_summary(adjacency, edges.weights is not None, options.directed))
    found = _classes(labels, ids, notes) if labels else {}
    if features:
        features = for_nodes(features, ids, fitting=encoder is None)
        notes += [*features.notes, f"{features.encoder.width:,} features"]
        names = np.array(features.encoder.feature_names, object) if features.encoder.named else None
        found |= {"features": features.values, "encoder": features.encoder, "feature_names": names}
    if labels and features and not options.as_typed:
        label = (*labels.columns, "")[0]
        if name := copied_column(features, found["labels"], found["class_names"], label):
            remedy = "leave it out (--ignore-columns does so in a table), or pass --as-typed"
            raise ValueError(f"{features.origin}: column {name!r} repeats the labels; {remedy}")
    files = [Path(path).resolve() for path in given.values() if is_path(path)]
    found |= {"directed": options.directed, "notes": notes, "inputs": files}
    return OwnGraph(edges.origin, adjacency, node_names=ids.to_numpy(False), **found)


def _read(
    given: dict[str, Any], options: Options, encoder: Encoder | None
) -> tuple[Edges, Labels | None, FeatureRows | None]:
    bundle, opened = open_bundle(given["edges"]), dict[str, Table | Matrix]()
    for role, flags in COLUMN_FLAGS.items():
        value = given.get(role)
        if role in bundle and role in given and (value is None or _same(value, given["edges"])):
            opened[role] = bundle[role]
        elif value is not None or role == "edges":
            opened[role] = open_input(value, role, options)
        for flag in (flag for flag in flags if getattr(options, flag) not in (None, (), [])):
            if not isinstance(opened.get(role), Table):
                cause = (
                    f"{opened[role].origin} is an array"
                    if role in opened
                    else f"there are no {role}"
                )
                raise ValueError(f"--{flag.replace('_', '-')} needs a table of {role}, but {cause}")
    listed, labelled, described = map(opened.get, COLUMN_FLAGS)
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


def _isolated(part: Labels | FeatureRows, extra: pa.Array, edges: Edges, options: Options) -> str:
    """Ids outside the edges are isolated nodes, unless they look like a failed join."""
    examples, shared = listing(extra[:4].to_pylist(), 3), len(part.ids.unique()) - len(extra)
    chosen = options.label_columns if isinstance(part, Labels) else options.feature_id
    numbered = not chosen and counts_rows(part.ids[:100].to_pylist()) and len(part.ids) > 1
    shifted = numbered and extra[0] == part.ids[0] and shared < len(edges.nodes)
    if edges.from_matrix or not shared or (shifted and len(extra) == 1 and not options.as_typed):
        flag = "--label-columns" if isinstance(part, Labels) else "--feature-id"
        raise ValueError(
            f"{part.origin} has ids that are not nodes of {edges.origin}: {examples}; the nodes "
            f"are {listing(edges.nodes[:4].to_pylist(), 3)}; {flag} chooses the column of ids"
        )
    if extra[-1].as_py().casefold() in ("total", "grand total", "sum") and not options.as_typed:
        raise ValueError(f"{part.origin} has a row of totals; remove it, or pass --as-typed")
    return f"{part.origin}: {len(extra):,} ids are in no edge and become isolated nodes: {examples}"


def _natural_order(names: pa.Array) -> np.ndarray:
    """Shorter names first, so that 2 comes before 10."""
    keys = pa.table({"length": pc.binary_length(names), "name": names})
    return np.asarray(pc.sort_indices(keys, [("length", "ascending"), ("name", "ascending")]))


def _adjacency(edges: Edges, order: np.ndarray, directed: bool) -> sp.csr_array:
    """Repeated edges count once, or add their weights. Of two directions the heavier holds."""
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    weights = np.ones(edges.ends.shape[1], bool) if edges.weights is None else edges.weights
    matrix = sp.csr_array((weights, tuple(position[edges.ends])), (len(order), len(order)))
    matrix.eliminate_zeros()
    return (matrix if directed else matrix.maximum(matrix.T)).astype(np.float32, copy=False)


def _graph_summary(matrix: sp.csr_array, weighted: bool, directed: bool) -> str:
    edges = matrix.nnz if directed else (matrix.nnz + np.count_nonzero(matrix.diagonal())) // 2
    kind = "directed" if directed else "undirected (pass --directed to keep their direction)"
    return (
        f"{matrix.shape[0]:,} nodes and {edges:,} distinct edges, "
        f"taken as {'weighted' if weighted else 'unweighted'} and {kind}"
    )


def _classes(labels: Labels, ids: pa.Array, notes: list[str]) -> dict[str, Any]:
    """The fields of `OwnGraph` that come from the labels."""
    known = pc.not_equal(labels.values, "").to_numpy(False)
    if not known.any():
        raise ValueError(f"{labels.origin} gives no node a label")
    values, nodes = (
        labels.values.filter(known),
        pc.index_in(labels.ids.filter(known), ids).to_numpy(),
    )
    names = values.unique()
    names = names.take(_natural_order(names))
    classes, split = np.full(len(ids), -1, np.int64), None
    classes[nodes] = pc.index_in(values, names)
    sizes = np.bincount(classes[classes >= 0])
    shown = [
        f"{names[at].as_py()!r} ({sizes[at]:,})" for at in np.argsort(-sizes, kind="stable")[:20]
    ]
    summary = f"{sizes.sum():,} labelled nodes in {len(names):,} classes: {', '.join(shown)}"
    notes.append(summary + (", ..." if len(names) > len(shown) else ""))
    if labels.parts is not None:
        split = Split(*(np.unique(nodes[labels.parts[known] == at]).astype(int) for at in range(3)))
        if not len(split.train):
            raise ValueError(f"{labels.origin}: the split marks no labelled node as 'train'")
    return {"labels": classes, "class_names": names.to_numpy(False), "split": split}
