"""The edges of a list or of an adjacency matrix."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from fastppr.reading.ids import read_id_column, row_ids
from fastppr.reading.numbers import is_number, read_numbers
from fastppr.reading.options import Options
from fastppr.reading.table import MANY, Matrix, Table, counts_up, to_column

FLAG = "--edge-columns SOURCE,TARGET[,WEIGHT]"


@dataclass(frozen=True)
class Edges:
    origin: str
    nodes: pa.Array  # distinct ids
    ends: np.ndarray  # [2, E] positions in `nodes`: source; target
    weights: np.ndarray | None
    notes: list[str]
    from_matrix: bool = False  # then `nodes` follows the rows, and no other node exists


def edges_from_table(table: Table, options: Options) -> Edges:
    columns = [table.find(column) for column in options.edge_columns] or _columns(table)
    if len(set(columns)) < len(columns):
        raise ValueError("--edge-columns names one column twice")
    with ThreadPoolExecutor(2) as pool:  # hashing the ids is the largest part of loading
        halves = list(pool.map(lambda at: read_id_column(table, at, options), columns[:2]))
    if table.lines is not None and len(table) >= MANY and not options.edge_columns:
        for at, half in zip(columns, halves, strict=False):
            if len(half.dictionary) == 1 and not options.as_typed:
                raise table.fault(0, at, f"is in every row; if it is a node, pass {FLAG}")
    encoded = pa.chunked_array(halves).unify_dictionaries()
    ends = np.stack([chunk.indices for chunk in encoded.chunks])
    weights = None
    if len(columns) == 3:
        remedy = f"if the column holds no weights, pass {FLAG}"
        weights = read_numbers(table, columns[2], options.decimal, remedy)
        table.refuse(~(weights >= 0), columns[2], f"is not a weight of 0 or more; {remedy}")
    notes = table.describe(dict(zip(("source", "target", "weight"), columns, strict=False)))
    return Edges(table.origin, encoded.chunks[-1].dictionary, ends, weights, notes)


def _columns(table: Table) -> list[int]:
    """By the documented names, or else by position where only two columns can be meant."""
    width = len(table.columns)
    if width == 1:
        raise ValueError(f"{table.origin} has one column, and an edge needs two; see --separator")
    if width == 3 and table.header in (None, ["0", "1", "2"]):
        _check_third_column(table)
        return [0, 1, 2]
    source, target = table.named("source"), table.named("target")
    strengths = [at for at in table.named("strength") if any(map(is_number, table.sample(at)))]
    weight = table.named("weight") or (strengths if width > 2 else [])
    ends = sorted(set(range(width)) - {*weight, *table.named("index")})
    if len(source) == len(target) == 1:
        ends = source + target
    if len(ends) != 2 or len(weight) > 1:
        raise table.unclear("source, target and weight", FLAG)
    return (ends[::-1] if ends[0] in target or ends[1] in source else ends) + weight


def _check_third_column(table: Table) -> None:
    """Three columns without names are source, target and weight, unless they can be otherwise."""
    first, second, third = map(table.sample, range(3))
    words = [not any(map(is_number, values)) for values in (first, second, third)]
    top = [table.text(at)[0].as_py() for at in range(3)]
    if words[2] or (words[1] and not words[0]):
        cause = "1,3 if the middle column names a relation, or 1,2 or 1,2,3 if it is the target"
    elif all(re.fullmatch(r"(19|20)\d\d(\d{4})?|\d{9,}(\.\d*)?", value) for value in third):
        cause = "1,2 if the third column holds times, or 1,2,3 if it holds weights"
    elif len(third) > 1 and counts_up(first) and all(map(str.isdecimal, third)):
        cause = "2,3 if the first column numbers the rows, or 1,2,3 if it is the source"
    elif top[0] == top[1] and top[2] == str(len(table) - 1) and len(table) > MANY:
        cause = "1,2,3, and --header edges if this line gives the size of a MatrixMarket matrix"
    else:
        return
    raise ValueError(f"{table.where(0)} can be read in two ways; pass --edge-columns {cause}")


def edges_from_matrix(matrix: Matrix, options: Options) -> Edges:
    values, origin, shape = matrix.values, matrix.origin, matrix.values.shape
    if not sp.issparse(values) and matrix.first_id == 0 and len(shape) == 2 and values.size:
        if shape in ((2, 2), (3, 3)) or (shape == (2, 3) and values.dtype.kind not in "iu"):
            raise ValueError(
                f"{origin}: an array of shape {shape} can be read in more than one way; "
                "pass a list of pairs or a sparse matrix"
            )
        if shape[0] != shape[1] and (shape[0] == 2 or shape[1] in (2, 3)):
            columns = [to_column(column) for column in (values if shape[0] == 2 else values.T)]
            header = ["source", "target", "weight"][: len(columns)]
            return edges_from_table(Table(origin, header, columns), options)
    if len(shape) != 2 or shape[0] != shape[1] or values.dtype.kind not in "biuf":
        raise ValueError(f"{origin}: a matrix must be square and real, got {values.dtype} {shape}")
    nodes, entries = row_ids(matrix), sp.coo_array(values)
    ends = np.stack([entries.row, entries.col])
    if not (valid := (entries.data >= 0) & (entries.data <= np.finfo(np.float32).max)).all():
        at = valid.argmin()
        raise ValueError(
            f"{origin}: the edge from {nodes[ends[0, at]]} to {nodes[ends[1, at]]} has the "
            f"weight {entries.data[at]:g}; weights must be finite and not negative"
        )
    weights = None if (entries.data == 1).all() else entries.data.astype(np.float32)
    naming = f"numbered from {matrix.first_id}" if matrix.ids is None else "that have names"
    note = f"{origin}: an adjacency matrix, with nodes {naming}"
    return Edges(origin, nodes, ends, weights, [note], from_matrix=True)
