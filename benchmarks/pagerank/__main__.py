"""Run `python -m benchmarks.pagerank --help` for the parts."""

import argparse
from pathlib import Path

from . import graphs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pagerank")
    parser.add_argument("part", choices=["local", "whole", "exact", "diffusion", "plot"])
    parser.add_argument("graphs", nargs="*", help="names of files in FASTPPR_DATA")
    parser.add_argument("--unseen", type=int, metavar="SEED", help="generate graphs instead")
    parser.add_argument("--out", type=Path, default=Path("docs/plots/pagerank.png"))
    args = parser.parse_args()

    def chosen(*default: str) -> graphs.Graphs:
        if args.unseen is not None:
            return graphs.unseen(args.unseen)
        return graphs.real(args.graphs or default)

    if args.part == "exact":
        from . import exact

        exact.one_query(chosen("pubmed", "wordnet", "gowalla", "cnr_2000", "cnr_2000:directed"))
    elif args.part == "plot":
        from . import plot

        plot.accuracy_against_time(chosen("pubmed", "gowalla", "cnr_2000"), args.out)
    elif args.part == "local":
        from . import local

        local.top_32(
            chosen("pubmed", "ms_academic", "amazon_photo", "wordnet", "gowalla", "cnr_2000")
        )
    else:
        from . import jobs

        if args.part == "whole":
            jobs.every_node(chosen("cnr_2000", "cnr_2000:directed"))
        else:
            jobs.diffusion(chosen("cora", "amazon_photo"))


if __name__ == "__main__":
    main()
