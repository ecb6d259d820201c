"""Edges, labels and features, joined by node id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr.data import Dataset, Split
from fastppr.reading.edges import Edges
from fastppr.reading.encoder import Encoder
from fastppr.reading.features import FeatureRows, for_nodes
from fastppr.reading.ids import check_spelling, read_id_column
from fastppr.reading.inputs import is_path, open_input, read_inputs
from fastppr.reading.labels import Labels
from fastppr.reading.leaks import copied_column
from fastppr.reading.options import Options
from fastppr.reading.table import Table, counts_up, listing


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
    edges, labels, features = read_inputs(given, options, encoder)
    parts = [part for part in (labels, features) if part]
    ids, notes = edges.nodes, [note for part in (edges, *parts) for note in part.notes]
    extras = [part.ids.filter(pc.invert(pc.is_in(part.ids, ids))).unique() for part in parts]
    if any(map(len, extras)):
        ids = pa.concat_arrays([ids, pa.concat_arrays(extras).unique()])
    if not options.as_typed and not edges.from_matrix:
        origins = dict.fromkeys(part.origin for part in (edges, *parts))
        check_spelling(ids, f"{', '.join(origins)}: some ids")
    lone = [_isolated(p, e, edges, options) for p, e in zip(parts, extras, strict=True) if len(e)]
    notes += dict.fromkeys(lone)  # one table may be both parts
    order = _natural_order(ids)
    ids, adjacency = ids.take(order), _adjacency(edges, order, options.directed)
    notes.append(_graph_summary(adjacency, edges.weights is not None, options.directed))
    files = [Path(path).resolve() for path in given.values() if is_path(path)]
    graph = OwnGraph(edges.origin, adjacency, node_names=ids.to_numpy(zero_copy_only=False))
    graph = replace(graph, directed=options.directed, notes=notes, inputs=files)
    if labels:
        graph = _with_labels(graph, labels, ids)
    if features:
        graph = _with_features(graph, for_nodes(features, ids, fitting=encoder is None))
    if labels and features and graph.encoder and not options.as_typed:
        label = labels.columns[0] if labels.columns else ""
        if name := copied_column(graph, graph.encoder, label):
            raise ValueError(
                f"{features.origin}: column {name!r} repeats the labels; leave it out, as "
                "--ignore-columns does in a table, or pass --as-typed if it is a real feature"
            )
    return graph


def _isolated(part: Labels | FeatureRows, extra: pa.Array, edges: Edges, options: Options) -> str:
    """Ids outside the edges are isolated nodes, unless they look like a failed join."""
    examples, ids = listing(extra, 3), part.ids.unique()
    labelled, shared = isinstance(part, Labels), len(ids) - len(extra)
    chosen = options.label_columns if labelled else options.feature_id is not None
    flag = "--label-columns" if labelled else "--feature-id"
    mostly_other = not labelled and 2 * shared < min(len(ids), len(edges.nodes))
    if edges.from_matrix or not shared or (not chosen and (mostly_other or _shifted(ids, edges))):
        raise ValueError(
            f"{part.origin} has ids that are not nodes of {edges.origin}: {examples}; the nodes "
            f"are {listing(edges.nodes, 3)}; {flag} chooses the column of ids"
        )
    if extra[-1].as_py().casefold() in ("total", "grand total", "sum") and not options.as_typed:
        raise ValueError(f"{part.origin} has a row of totals; remove it, or pass --as-typed")
    return (
        f"{part.origin}: ids in no edge become isolated nodes: {examples} ({len(extra):,} in all)"
    )


def _shifted(ids: pa.Array, edges: Edges) -> bool:
    """Whether the ids number the rows from 1 while the nodes count from 0, or the reverse."""
    if not counts_up(ids[:100].to_pylist()):
        return False
    zero, last = pc.is_in(["0", str(len(ids))], edges.nodes).to_pylist()
    return last and not zero if ids[0].as_py() == "0" else zero and not last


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


def _with_labels(graph: OwnGraph, labels: Labels, ids: pa.Array) -> OwnGraph:
    known = np.asarray(pc.not_equal(labels.values, ""))
    if not known.any():
        raise ValueError(f"{labels.origin} gives no node a label")
    values, nodes = labels.values.filter(known), pc.index_in(labels.ids.filter(known), ids)
    distinct = values.unique()
    distinct = distinct.take(_natural_order(distinct))
    names, classes = distinct.to_numpy(zero_copy_only=False), np.full(len(ids), -1, np.int64)
    classes[nodes] = pc.index_in(values, distinct)
    sizes = np.bincount(classes[classes >= 0])
    shown = [f"{names[at]!r} ({sizes[at]:,})" for at in np.argsort(-sizes, kind="stable")[:20]]
    note = f"{sizes.sum():,} labelled nodes in {len(names):,} classes: {', '.join(shown)}"
    notes = [*graph.notes, note + (", ..." if len(names) > len(shown) else "")]
    split = None
    if labels.parts is not None:
        parts = np.full(len(ids), -1)
        parts[nodes] = labels.parts[known]
        split = Split(*(np.flatnonzero(parts == part) for part in range(3)))
        if not len(split.train):
            raise ValueError(f"{labels.origin}: the split marks no labelled node as 'train'")
    return replace(graph, labels=classes, class_names=names, split=split, notes=notes)


def _with_features(graph: OwnGraph, rows: FeatureRows) -> OwnGraph:
    encoder = rows.encoder
    names = np.array(encoder.feature_names, object) if encoder.named else None
    notes = [*graph.notes, *rows.notes, f"{encoder.width:,} features"]
    return replace(graph, features=rows.values, feature_names=names, encoder=encoder, notes=notes)
