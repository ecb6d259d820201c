"""`fastppr rank`: write each seed's best nodes by personalized PageRank."""

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fastppr.cli import reading

if TYPE_CHECKING:
    from fastppr.functional.pagerank_rows import Request
    from fastppr.own.table_writer import Batch
    from fastppr.reading.cells import Cells

DEFAULT_EPS = 1e-5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--edges", required=True, metavar="FILE", help="the graph, in any form that train reads")
    add("--top", required=True, type=int, metavar="K", help="the most nodes to list for a seed")
    add("--out", required=True, metavar="FILE", help="seed, rank, node, score: CSV or Parquet")
    add("--seeds", metavar="FILE", help="a node id on each line (default: every node)")
    add("--among", metavar="FILE", help="list only these nodes, an id on each line")
    add(
        "--exclude-neighbours",
        "--exclude-neighbors",
        action="store_true",
        help="list neither a seed nor its neighbours",
    )
    add("--directed", action="store_true", default=None, help="follow edges one way only")
    add("--alpha", type=float, default=0.15, help="the chance of a restart (default: 0.15)")
    accuracy = parser.add_mutually_exclusive_group()
    accuracy.add_argument(
        "--eps", type=float, help=f"smaller is more accurate, but slower (default: {DEFAULT_EPS:g})"
    )
    accuracy.add_argument(
        "--exact", action="store_true", help="solve the whole graph for each seed"
    )
    reading.add_arguments(parser, without=reading.FOR_LABELS + reading.FOR_FEATURES)


def run(args: argparse.Namespace) -> None:
    if args.top < 1:
        raise ValueError(f"--top must be at least 1, got {args.top}")
    if {*(args.header or ()), *(args.no_header or ())} - {"edges", "ids"}:
        raise ValueError("for rank, --header and --no-header take only edges and ids")
    import numpy as np

    from fastppr._files import check_writable
    from fastppr.own.outputs import check_output
    from fastppr.own.table_writer import check_table_name, write_table
    from fastppr.reading import Options, join
    from fastppr.reading.cells import as_given
    from fastppr.reading.roles import find_nodes

    check_table_name(args.out)
    check_output(args.out, [args.edges, args.seeds, args.among])
    check_writable(args.out)
    options = Options(**reading.given(args))
    own = join({"edges": args.edges}, options)
    print(*own.notes, sep="\n", file=sys.stderr)
    assert own.node_names is not None
    names = as_given(own.node_names, own.typed_ids)

    def nodes_in(path: str | None) -> np.ndarray | None:
        if path is None:
            return None
        nodes, notes = find_nodes(path, names.text, options)
        print(*notes, sep="\n", file=sys.stderr)
        return nodes

    seeds, among = nodes_in(args.seeds), nodes_in(args.among)
    from fastppr._pagerank.queries import QueryReader  # torch loads only once the files are read
    from fastppr.functional.pagerank_rows import Request, Walk, as_graph

    reader, k = QueryReader(own.num_nodes, None), min(args.top, own.num_nodes)
    queries = reader.queries(seeds, None)
    factors = None if among is None else reader.among(np.unique(among))
    eps = DEFAULT_EPS if args.eps is None else args.eps
    walk = Walk(as_graph(own.adjacency), args.alpha, None if args.exact else eps)
    request = Request(walk, queries, k, False, None, factors, args.exclude_neighbours)
    lines = write_table(args.out, _batches(request, names))
    print(f"wrote {lines:,} scores for {len(queries):,} seeds to {args.out}")


def _batches(request: "Request", names: "Cells") -> Iterator["Batch"]:
    """Each is written as it is computed, so that memory does not grow with the seeds."""
    import numpy as np

    from fastppr._pagerank.queries import join_ranges
    from fastppr.own.table_writer import Names

    for batch, rows in request.in_batches(progress=True):
        yield {
            "seed": Names(names, request.queries.nodes[batch].repeat(rows.lengths)),
            "rank": join_ranges(np.ones_like(rows.lengths), rows.lengths + 1)[1],
            "node": Names(names, rows.nodes),
            "score": rows.scores,
        }
