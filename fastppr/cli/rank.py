"""`fastppr rank`: write each seed's best nodes by personalized PageRank."""

import argparse
import sys
from functools import partial

import fastppr
from fastppr.cli import reading


def _eps(text: str) -> float | str:
    return text if text == "auto" else float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--edges", required=True, metavar="FILE", help="the graph, in any form that train reads")
    add("--top", required=True, type=int, metavar="K", help="the most nodes to list for a seed")
    add("--out", required=True, metavar="FILE", help="seed, rank, node, score: CSV or Parquet")
    asked = parser.add_mutually_exclusive_group().add_argument
    asked("--seeds", metavar="FILE", help="a node id on each line (default: every node)")
    asked("--queries", metavar="FILE", help="sets of seeds: query, node and perhaps weight")
    add("--skip-unknown", action="store_true", help="count and skip ids that the graph lacks")
    sides = ("source", "target")
    add("--seed-side", choices=sides, help="of a bipartite graph (default: source)")
    add("--result-side", choices=sides, help="of a bipartite graph (default: target)")
    add("--among", metavar="FILE", help="list only these nodes, an id on each line")
    add(
        "--exclude-neighbours",
        "--exclude-neighbors",
        action=argparse.BooleanOptionalAction,
        help="list neither a seed nor its neighbours (the default for a bipartite graph)",
    )
    add("--exclude-seeds", action="store_true", help="do not list a query's own nodes")
    add(
        "--degree-power",
        type=float,
        default=0.0,
        metavar="P",
        help="from 0 to 1: divide scores by this power of the degree, against popular nodes",
    )
    add("--directed", action="store_true", default=None, help="follow edges one way only")
    add("--alpha", type=float, default=0.15, help="the chance of a restart (default: 0.15)")
    accuracy = parser.add_mutually_exclusive_group()
    accuracy.add_argument(
        "--eps",
        type=_eps,
        default="auto",
        help="smaller is more accurate but slower (default: auto, for 95%% of the exact top K)",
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
    from fastppr.own.table_writer import Batch, Names, check_table_name, write_table
    from fastppr.reading import Options, join
    from fastppr.reading.node_lists import NodeFinder

    check_table_name(args.out)
    check_output(args.out, [args.edges, args.seeds, args.queries, args.among])
    check_writable(args.out)
    options, say = Options(**reading.given(args)), partial(print, file=sys.stderr)
    own = join({"edges": args.edges}, options)
    say(*own.notes, sep="\n")
    if not own.sides and (args.seed_side or args.result_side):
        raise ValueError("--seed-side and --result-side need --bipartite")
    if own.sides and args.directed:
        raise ValueError("with --directed, no walk could leave a target of a bipartite graph")
    starts = NodeFinder(own, args.seed_side or "source", options, args.skip_unknown, say)
    results = NodeFinder(own, args.result_side or "target", options, args.skip_unknown, say)

    if args.queries:
        heading, seeds = "query", None
        names, reset = starts.queries(args.queries)
        rows = np.arange(len(names))
    else:
        heading, seeds, reset = "seed", starts.listed(args.seeds), None
        names, rows = starts.ids, seeds - starts.first
    among = np.zeros(own.num_nodes, bool)
    among[results.listed(args.among)] = True
    neighbours = bool(own.sides) if args.exclude_neighbours is None else args.exclude_neighbours
    graph = own.adjacency
    if not graph.data.all():  # a matrix would lose its edges of weight 0, which make neighbours
        entries = graph.tocoo()
        graph = fastppr.Graph(
            np.stack(entries.coords), own.num_nodes, entries.data, normalize="none"
        )
    batches = fastppr.pagerank_batches(  # torch loads only now, once the files are read
        graph,
        seeds,
        args.top,
        args.alpha,
        None if args.exact else args.eps,
        reset=reset,
        among=None if among.all() else among,
        exclude="neighbours" if neighbours else None,
        exclude_seeds=args.exclude_seeds,
        degree_power=args.degree_power,
        report=say,
    )

    def with_names(batch: dict[str, np.ndarray]) -> Batch:
        return {
            heading: Names(names, rows[batch["query"]]),
            "rank": batch["rank"],
            "node": Names(results.ids, batch["node"] - results.first),
            "score": batch["score"],
        }

    lines = write_table(args.out, map(with_names, batches))
    asked = f"{len(rows):,} {'queries' if args.queries else 'seeds'}"
    print(f"wrote {lines:,} scores for {asked} to {args.out}")
