"""Files that list nodes of a graph: seeds, candidates, and queries of several seeds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from fastppr._arguments import argument
from fastppr.reading import headings
from fastppr.reading.cells import Cells, as_given
from fastppr.reading.ids import read_ids
from fastppr.reading.joining import OwnGraph
from fastppr.reading.keywords import Options
from fastppr.reading.numbers import read_numbers
from fastppr.reading.roles import open_role
from fastppr.reading.table import Table, listing


class NodeFinder:
    """Finds ids among a graph's nodes or, if it is bipartite, among those of one side.

    `ids` are those nodes, and `first` is the position of the first. `say` gets each note.
    """

    def __init__(
        self,
        graph: OwnGraph,
        side: str,
        options: Options,
        skip_unknown: bool,
        say: Callable[[str], object],
    ) -> None:
        assert graph.node_names is not None
        if graph.sides:
            self.ids, self._what = graph.sides[side == "target"], f"a {side} of the graph"
        else:
            self.ids, self._what = (
                as_given(graph.node_names, graph.typed_ids),
                "a node of the graph",
            )
        self.first = graph.num_nodes - len(self.ids) if side == "target" else 0
        self._count, self._options = graph.num_nodes, options
        self._skip_unknown, self._say = skip_unknown, say

    def listed(self, given: Any) -> np.ndarray:
        """The positions of the ids in a list of one column, or with None, of all the nodes."""
        if given is None:
            return np.arange(len(self.ids)) + self.first
        table = open_role(given, "ids", self._options)
        if (
            not isinstance(table, Table)
            or len(table.columns) - len(table.named(headings.INDEX)) > 1
        ):
            raise ValueError(f"{table.origin} must list one node id on each line")
        column = len(table.columns) - 1
        self._say("\n".join(table.describe({"id": column})))
        places = self._places(table, column)
        return places[places >= 0]

    def queries(self, given: Any) -> tuple[Cells, sp.csr_array]:
        """The queries' names as they first appear, and their weights [queries, nodes]."""
        table = open_role(given, "ids", self._options)
        if not isinstance(table, Table) or (columns := _query_columns(table)) is None:
            raise ValueError(f"{table.origin} must have the columns query, node and perhaps weight")
        self._say("\n".join(table.describe(columns)))
        places = self._places(table, columns["node"])
        owners = read_ids(table, columns["query"], replace(self._options, as_typed=True))
        names, rows = owners.text.dictionary, owners.text.indices.to_numpy()
        weights = np.ones(len(table), bool)  # so that a repeated row counts once
        if "weight" in columns:
            weights = read_numbers(table, columns["weight"], self._options.decimal, "correct it")
            valid = (weights >= 0) & (weights < np.inf)
            table.refuse(~valid, columns["weight"], "is not a weight of 0 or more")
        table.refuse(
            np.bincount(rows, weights)[rows] == 0, columns["query"], "has only weights of 0"
        )
        known = (places >= 0) & (weights > 0)
        shape = (len(names), self._count)
        matrix = sp.csr_array((weights[known], (rows[known], places[known])), shape)
        if not (kept := np.diff(matrix.indptr) > 0).all():
            lost = f"{listing(names.filter(~kept), 3)} ({np.count_nonzero(~kept):,} in all)"
            self._say(f"{table.origin}: skipped queries with no known node: {lost}")
        names = names.filter(kept).to_numpy(zero_copy_only=False)
        return as_given(names, [owners.given]), matrix[kept]

    def _places(self, table: Table, column: int) -> np.ndarray:
        """For each row, or -1 where it is skipped."""
        unsure = table.lines is not None and "ids" not in self._options.header
        if unsure and table.header and pc.index(self.ids.text, table.header[column]).as_py() >= 0:
            raise ValueError(
                f"{table.origin}: {table.header[column]!r} could be a header or a node; "
                f"pass {argument('header', 'ids')} or {argument('no_header', 'ids')}"
            )
        ids = read_ids(
            table, column, replace(self._options, as_typed=True)
        ).text.dictionary_decode()
        places = pc.index_in(ids, self.ids.text)
        if places.null_count == len(table):
            table.refuse(
                places.is_null(), column, f"is not {self._what}, nor is any other id there"
            )
        if not self._skip_unknown:
            remedy = f"{argument('skip_unknown', True)} leaves such ids out"
            table.refuse(places.is_null(), column, f"is not {self._what}; {remedy}")
        elif places.null_count:
            counts, examples = (
                f"{places.null_count:,} of {len(table):,}",
                ids.filter(places.is_null()),
            )
            self._say(f"{table.origin}: skipped {counts} ids as unknown: {listing(examples, 3)}")
        return pc.add(places, self.first).fill_null(-1).to_numpy()


def _query_columns(table: Table) -> dict[str, int] | None:
    """Each column is found by its name. Those that lack one are the remaining ones, in order."""
    patterns = {
        "query": "query(id|name)?",
        "node": "node(id|name)?|seeds?",
        "weight": f"{headings.WEIGHT}|{headings.STRENGTH}",
    }
    named = {role: found for role, pattern in patterns.items() if (found := table.named(pattern))}
    taken = {at for found in named.values() for at in found} | set(table.named(headings.INDEX))
    rest = [at for at in range(len(table.columns)) if at not in taken]
    missing = [role for role in ("query", "node") if role not in named]
    missing += ["weight"] if not table.header and len(rest) == 3 else []
    if any(len(found) > 1 for found in named.values()) or (missing and len(missing) != len(rest)):
        return None
    return {role: at for role, (at,) in named.items()} | dict(zip(missing, rest, strict=False))
