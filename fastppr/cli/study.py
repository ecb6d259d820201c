"""`fastppr study`: the studies of Predict then Propagate and Deeper Insights."""

import argparse
import sys

from fastppr.cli import options
from fastppr.cli.benchmark import add_shared
from fastppr.experiments.studies import STUDIES

SUMMARIES = {name: study.summary for name, study in STUDIES.items()} | {
    "smoothing": "over-smoothing on the karate club, GCN beside APPNP"
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "studies:\n" + "\n".join(f"  {k:<13}{v}" for k, v in SUMMARIES.items())
    parser.add_argument(
        "names", nargs="+", choices=[*SUMMARIES, "all"], metavar="STUDY", help="see below, or all"
    )
    add_shared(parser, "each study's own")
    parser.add_argument(
        "--runs", type=options.positive, default=5, metavar="N", help="for each point (default 5)"
    )


def run(args: argparse.Namespace) -> None:
    if set(args.names) == {"smoothing"}:
        if args.datasets:
            raise ValueError("smoothing always uses the karate club, and takes no --datasets")
        if args.device != "cpu":
            raise ValueError(f"smoothing always runs on the CPU, not on device '{args.device}'")

    from fastppr.experiments import smoothing, study
    from fastppr.experiments.runner import Runner
    from fastppr.experiments.trials import Trials

    runner = Runner(args.out, args.device, args.seed)
    trials = Trials(runner)
    for name in SUMMARIES if "all" in args.names else args.names:
        if name == "smoothing":
            print(smoothing.run(runner, args.runs))
        else:
            print(study.run(trials, name, args.datasets, args.runs))
        print(f"wrote {runner.folder / name}.json, .md and .png", file=sys.stderr)
