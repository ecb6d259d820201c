"""`fastppr rank`: write each seed's best nodes by personalized PageRank."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from fastppr.cli import reading

if TYPE_CHECKING:
    from fastppr.functional.pagerank_rows import Request

DEFAULT_EPS = 1e-5
LABEL_FLAGS = ("label_columns", "split_column", "unlabelled")
FEATURE_FLAGS = ("feature_id", "ignore_columns", "category_columns")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--edges", required=True, metavar="FILE", help="the graph, in any form that train reads")
    add("--top", required=True, type=int, metavar="K", help="the most nodes to list for a seed")
    add("--out", required=True, metavar="FILE", help="CSV with seed, rank, node and score")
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
    reading.add_arguments(parser, without=LABEL_FLAGS + FEATURE_FLAGS)


def run(args: argparse.Namespace) -> None:
    if args.top < 1:
        raise ValueError(f"--top must be at least 1, got {args.top}")
    if {*(args.header or ()), *(args.no_header or ())} - {"edges"}:
        raise ValueError("for rank, --header and --no-header take only edges")
    import numpy as np

    from fastppr._core.node_names import NodeNames
    from fastppr._files import check_writable
    from fastppr._pagerank.queries import QueryReader
    from fastppr.functional.pagerank_rows import Request, Walk, as_graph
    from fastppr.own.outputs import check_csv_name, check_output
    from fastppr.reading import read_edges, read_ids

    check_csv_name(args.out)
    check_output(args.out, [path for path in (args.edges, args.seeds, args.among) if path])
    check_writable(args.out)
    options = reading.given(args)
    own = read_edges(args.edges, **options)
    check_output(args.out, own.inputs)
    for note in own.notes:
        print(note, file=sys.stderr)
    assert own.node_names is not None
    graph, names = as_graph(own.adjacency), NodeNames(own.node_names)
    reader = QueryReader(graph.num_nodes, None)

    def nodes_in(path: str) -> Any:
        return names.ids(path, read_ids(path, **options))

    seeds = reader.queries(None if args.seeds is None else nodes_in(args.seeds), None)
    among = None if args.among is None else reader.among(np.unique(nodes_in(args.among)))
    eps = None if args.exact else DEFAULT_EPS if args.eps is None else args.eps
    walk, k = Walk(graph, args.alpha, eps), min(args.top, graph.num_nodes)
    request = Request(walk, seeds, k, False, None, among, args.exclude_neighbours)
    lines = _write(args.out, request, names.names)
    print(f"wrote {lines:,} scores for {len(seeds):,} seeds to {args.out}")


def _write(path: str, request: "Request", names: tuple[Any, ...]) -> int:
    """Writes each batch as it is computed, so that memory does not grow with the seeds."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    from fastppr._files import atomic_path
    from fastppr._pagerank.queries import join_ranges
    from fastppr.own.outputs import as_text

    cells, lines = pa.array(map(as_text, names), pa.large_string()), 0
    columns = {"seed": cells.type, "rank": pa.int64(), "node": cells.type, "score": pa.float32()}
    schema = pa.schema(columns)
    with (
        atomic_path(path) as target,
        pa.output_stream(target) as file,
        csv.CSVWriter(file, schema) as writer,
    ):
        for batch, rows in request.in_batches(progress=True):
            seeds = cells.take(request.queries.nodes[batch].repeat(rows.lengths))
            ranks = join_ranges(np.ones_like(rows.lengths), rows.lengths + 1)[1]
            writer.write(
                pa.record_batch([seeds, ranks, cells.take(rows.nodes), rows.scores], schema)
            )
            lines += len(ranks)
    return lines
