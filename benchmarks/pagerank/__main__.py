"""Run `python -m benchmarks.pagerank --help` for the parts."""

import argparse
import importlib

from . import graphs

LARGE = "pubmed wordnet gowalla cnr_2000 cnr_2000:directed"
PARTS = {  # the module of each function, and its usual graphs
    "local": ("local", "pubmed ms_academic amazon_photo wordnet gowalla cnr_2000"),
    "default": ("jobs", "wordnet cnr_2000 gowalla tolokers"),
    "diffusion": ("jobs", "cora amazon_photo"),
    "exact": ("exact", LARGE),
    "changing": ("exact", "wordnet tolokers gowalla"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pagerank")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("graphs", nargs="*", help="names of files in FASTPPR_DATA")
    parser.add_argument("--unseen", type=int, metavar="SEED", help="generate graphs instead")
    args = parser.parse_args()
    module, usual = PARTS[args.part]
    real = graphs.real(args.graphs or usual.split())
    run = getattr(importlib.import_module(f".{module}", __package__), args.part)
    run(real if args.unseen is None else graphs.unseen(args.unseen))


if __name__ == "__main__":
    main()
