"""`fastppr rank`: write each seed's best nodes by personalized PageRank."""

import argparse
import sys

import fastppr
from fastppr.cli import reading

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
    from fastppr.own.table_writer import Names, check_table_name, write_table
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
    seeds = np.arange(own.num_nodes) if seeds is None else seeds
    batches = fastppr.pagerank_batches(  # torch loads only now, once the files are read
        own.adjacency,
        seeds,
        args.top,
        args.alpha,
        None if args.exact else DEFAULT_EPS if args.eps is None else args.eps,
        among=None if among is None else np.unique(among),
        exclude="neighbours" if args.exclude_neighbours else None,
    )
    tables = (
        {
            "seed": Names(names, seeds[batch["query"]]),
            "rank": batch["rank"],
            "node": Names(names, batch["node"]),
            "score": batch["score"],
        }
        for batch in batches
    )
    print(f"wrote {write_table(args.out, tables):,} scores for {len(seeds):,} seeds to {args.out}")
