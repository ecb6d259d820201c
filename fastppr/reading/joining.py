"""Edges, labels and features, joined by node id."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.data import Dataset, Split
from fastppr.reading.cells import Cells, as_given
from fastppr.reading.edges import Edges, ids_overlap, kept_apart
from fastppr.reading.encoder import Encoder
from fastppr.reading.ids import check_spelling
from fastppr.reading.keywords import CLASSIFICATION, MULTILABEL, REGRESSION, Options
from fastppr.reading.leaks import refuse_copies
from fastppr.reading.node_features import FeatureRows, for_nodes
from fastppr.reading.node_labels import Labels
from fastppr.reading.roles import is_path, read_roles
from fastppr.reading.table import counts_up, listing

MAX_CLASSES = 10_000  # More would need too much memory, which grows as nodes × classes.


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
    split: Split | None = None  # from `split_column`, or from the masks of a PyG `Data`
    typed_ids: Sequence[Cells] = ()  # the ids of each source that did not have them as text
    sides: Sequence[Cells] = ()  # if bipartite, the ids of the sources and then of the targets
    typed_classes: pa.ChunkedArray | None = None  # `class_names` in the type that they came in
    task: str = CLASSIFICATION
    # For the other tasks, `labels` holds row numbers of this: a value, or a mark for each class.
    targets: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<{self.name}: {self.num_nodes:,} nodes and {self.num_features:,} features>"


def load(edges: Any, labels: Any = None, features: Any = None, **options: Any) -> OwnGraph:
    """Read and join paths, arrays, data frames or a PyG `Data`. See `Options` for `options`.

    >>> load([("ann", "bob"), ("bob", "eve")], {"ann": "red"}).adjacency.shape
    (3, 3)
    """
    return join({"edges": edges, "labels": labels, "features": features}, Options(**options))


def join(given: dict[str, Any], options: Options, encoder: Encoder | None = None) -> OwnGraph:
    """Read the roles in `given`; one that is None may come with the edges.

    With the `encoder` of a saved model, the features are read as they were in training.
    """
    edges, labels, features = read_roles(given, options, encoder)
    parts = [part for part in (labels, features) if part]
    if edges.bipartite and not parts:
        return _of_two_kinds(edges, options)
    if edges.bipartite and ids_overlap(edges.ends):
        raise ValueError(
            f"{edges.origin} has two kinds of node that share ids, so {parts[0].origin} could mean "
            "either; give each kind ids of its own, such as u1 and i1"
        )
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
    advice = f" (pass {argument('directed', True)} to keep their direction)"
    notes.append(_graph_summary(adjacency, edges.weights is not None, options.directed, advice))
    sources = [*edges.given, *(part.given for part in parts if part.given is not None)]
    graph = OwnGraph(
        edges.origin,
        adjacency,
        node_names=ids.to_numpy(zero_copy_only=False),
        directed=options.directed,
        notes=notes,
        task=options.task or CLASSIFICATION,
        inputs=[Path(path).resolve() for path in given.values() if is_path(path)],
        typed_ids=[source for source in sources if not source.came_as_text],
    )
    if labels:
        graph = _with_labels(graph, labels, ids)
    if not features:
        return graph
    rows = for_nodes(features, ids, fitting=encoder is None)
    if labels and graph.labels is not None and encoder is None:
        name = labels.columns[0] if labels.columns else ""
        refuse_copies(rows, graph.labels, name, graph.targets)
    encoder = rows.encoder
    names = np.array(encoder.feature_names, object) if encoder.named else None
    notes = [*graph.notes, *rows.notes, f"{encoder.width:,} features"]
    return replace(graph, features=rows.values, feature_names=names, encoder=encoder, notes=notes)


def _of_two_kinds(edges: Edges, options: Options) -> OwnGraph:
    """The sources come first, and an id may be among both them and the targets."""
    ends, *used = kept_apart(edges.ends)
    ids = [edges.nodes.take(positions) for positions in used]
    if not (options.as_typed or edges.from_matrix):
        for side in ids:
            check_spelling(side, f"{edges.origin}: some ids")
    orders = [_natural_order(side) for side in ids]
    order = np.concatenate([orders[0], orders[1] + len(ids[0])])
    # Edges of weight 0 stay, so that an item that was rated 0 is not taken for a new one.
    adjacency = _added_up(replace(edges, ends=ends), order).astype(np.float32, copy=False)
    if not options.directed:
        block = adjacency[: len(ids[0]), len(ids[0]) :]
        adjacency = sp.block_array([[None, block], [block.T, None]], format="csr")
    names = pa.concat_arrays(ids).take(order).to_numpy(zero_copy_only=False)
    typed = zip(np.split(names, [len(ids[0])]), (edges.given[0], edges.given[-1]), strict=True)
    sides = [as_given(side, [given]) for side, given in typed]
    kinds = f"two kinds of node: {len(ids[0]):,} sources and {len(ids[1]):,} targets"
    notes = [
        *edges.notes,
        kinds,
        _graph_summary(adjacency, edges.weights is not None, options.directed, ""),
    ]
    return OwnGraph(
        edges.origin,
        adjacency,
        node_names=names,
        directed=options.directed,
        notes=notes,
        sides=sides,
    )


def _isolated(part: Labels | FeatureRows, extra: pa.Array, edges: Edges, options: Options) -> str:
    """Ids outside the edges are isolated nodes, unless they look like a failed join."""
    examples, ids = listing(extra, 3), part.ids.unique()
    labelled, shared = isinstance(part, Labels), len(ids) - len(extra)
    chosen = options.label_columns if labelled else options.feature_id is not None
    choice = argument("label_columns" if labelled else "feature_id")
    mostly_other = not labelled and 2 * shared < min(len(ids), len(edges.nodes))
    if edges.from_matrix or not shared or (not chosen and (mostly_other or _shifted(ids, edges))):
        raise ValueError(
            f"{part.origin} has ids that are not nodes of {edges.origin}: {examples}; the nodes "
            f"are {listing(edges.nodes, 3)}; {choice} chooses the column of ids"
        )
    if extra[-1].as_py().casefold() in ("total", "grand total", "sum") and not options.as_typed:
        remedy = f"remove it, or pass {argument('as_typed', True)}"
        raise ValueError(f"{part.origin} has a row of totals; {remedy}")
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


def _added_up(edges: Edges, order: np.ndarray) -> sp.csr_array:
    """Repeated edges count once, or add their weights."""
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order))
    weights = np.ones(edges.ends.shape[1], bool) if edges.weights is None else edges.weights
    matrix = sp.csr_array((weights, tuple(position[edges.ends])), (len(order), len(order)))
    if np.isinf(matrix.data).any():
        raise ValueError(f"{edges.origin}: the weights of a repeated edge add up beyond float32")
    return matrix


def _adjacency(edges: Edges, order: np.ndarray, directed: bool) -> sp.csr_array:
    """Of two directions the heavier holds."""
    matrix = _added_up(edges, order)
    matrix.eliminate_zeros()
    return (matrix if directed else matrix.maximum(matrix.T)).astype(np.float32, copy=False)


def _graph_summary(matrix: sp.csr_array, weighted: bool, directed: bool, advice: str) -> str:
    edges = matrix.nnz if directed else (matrix.nnz + np.count_nonzero(matrix.diagonal())) // 2
    kind = "directed" if directed else f"undirected{advice}"
    return (
        f"{matrix.shape[0]:,} nodes and {edges:,} distinct edges, "
        f"taken as {'weighted' if weighted else 'unweighted'} and {kind}"
    )


def _with_labels(graph: OwnGraph, labels: Labels, ids: pa.Array) -> OwnGraph:
    known, notes = np.asarray(pc.not_equal(labels.values, "")), list(graph.notes)
    if not known.any():
        raise ValueError(f"{labels.origin} gives no node a label")
    if labels.parts is not None:
        if not (labels.parts[known] == 0).any():
            raise ValueError(f"{labels.origin}: the split marks no labelled node as 'train'")
        if unused := np.count_nonzero(labels.parts[known] < 0):
            notes.append(f"{labels.origin}: labels in no part of the split are unused: {unused:,}")
        known = known & (labels.parts >= 0)
    nodes = pc.index_in(labels.ids.filter(known), ids).to_numpy()
    typed = labels.typed[np.flatnonzero(known)]
    if graph.task == REGRESSION:
        numbers = typed.typed.to_numpy()
        notes.append(f"{len(numbers):,} known values, from {numbers.min():g} to {numbers.max():g}")
        graph = _with_targets(graph, nodes, 0, numbers, np.array(["value"], object))
    else:
        values = labels.values.filter(known)
        distinct = values.unique()
        distinct = distinct.take(_natural_order(distinct))
        if len(distinct) > MAX_CLASSES:
            raise ValueError(f"there may be {MAX_CLASSES:,} classes, got {len(distinct):,}")
        names, classes = distinct.to_numpy(zero_copy_only=False), pc.index_in(values, distinct)
        marks = np.ones(len(nodes), bool) if labels.marks is None else labels.marks[known]
        pairs = np.unique((nodes.astype(np.int64) * len(names) + classes.to_numpy())[marks])
        sizes = np.bincount(pairs % len(names), minlength=len(names))
        notes.append(_class_summary(len(np.unique(nodes)), names, sizes))
        graph = replace(graph, typed_classes=typed[pc.index_in(distinct, values).to_numpy()].typed)
        if graph.task == MULTILABEL:
            graph = _with_targets(graph, nodes, classes, marks, names)
        else:
            numbered = np.full(len(ids), -1, np.int64)
            numbered[nodes] = classes
            graph = replace(graph, labels=numbered, class_names=names)
    split = None
    if labels.parts is not None:
        parts = np.full(len(ids), -1)
        parts[nodes] = labels.parts[known]
        split = Split(*(np.flatnonzero(parts == part) for part in range(3)))
    return replace(graph, split=split, notes=notes)


def _with_targets(
    graph: OwnGraph, nodes: np.ndarray, columns: Any, values: np.ndarray, names: np.ndarray
) -> OwnGraph:
    labelled, rows = np.unique(nodes, return_inverse=True)
    labels = np.full(graph.num_nodes, -1, np.int64)
    targets = np.zeros((len(labelled), len(names)), values.dtype)
    labels[nodes], targets[rows, columns] = rows, values
    return replace(graph, labels=labels, targets=targets, class_names=names)


def _class_summary(count: int, names: np.ndarray, sizes: np.ndarray) -> str:
    shown = [f"{names[at]!r} ({sizes[at]:,})" for at in np.argsort(-sizes, kind="stable")[:20]]
    note = f"{count:,} labelled nodes in {len(names):,} classes: {', '.join(shown)}"
    return note + (", ..." if len(names) > len(shown) else "")
