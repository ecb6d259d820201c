"""`fastppr benchmark`: models compared under the protocol of Predict then Propagate."""

import argparse
import sys

from fastppr.cli import options
from fastppr.settings import MODELS, settings_for, share_out

QUICK = {"datasets": ["cora_ml", "citeseer"], "models": ["appnp", "gcn", "gat"], "runs": 5}
PAPER = {
    "datasets": ["citeseer", "cora_ml", "pubmed", "ms_academic"],
    "models": ["appnp", "ppnp", "vanilla-gcn", "gcn", "ngcn", "gat", "jk"],
    "runs": 100,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "cora_ml citeseer")
    parser.add_argument(
        "--models",
        nargs="+",
        choices=MODELS,
        metavar="MODEL",
        help=f"any of {', '.join(MODELS)}; the others are tested against the first "
        "(default appnp gcn gat)",
    )
    parser.add_argument(
        "--runs",
        nargs="+",
        type=_count,
        default=[],
        metavar="[MODEL=]N",
        help="runs of every model (default 5), or of one, as in --runs 10 appnp=100",
    )
    parser.add_argument(
        "--paper",
        action="store_true",
        help="default to the paper's whole table: four datasets, seven models, 100 runs (hours)",
    )
    parser.add_argument("--no-timing", action="store_true", help="measure no time or memory")
    options.add_hyperparameters(parser, model=False)


def add_shared(parser: argparse.ArgumentParser, datasets: str) -> None:
    """The flags that `fastppr study` has too."""
    parser.add_argument(
        "--datasets", nargs="+", metavar="NAME", help=f"names or .npz files (default {datasets})"
    )
    parser.add_argument(
        "--out",
        default="fastppr-results",
        metavar="FOLDER",
        help="where reports go and finished runs are kept; repeat a command to resume it "
        "(default fastppr-results)",
    )
    parser.add_argument("--seed", type=int, default=0, help="seeds weights and dropout (default 0)")
    options.add_device(parser)


def _count(text: str) -> tuple[str, int]:
    model, _, count = text.rpartition("=")
    return model, options.positive(count)


def run(args: argparse.Namespace) -> None:
    defaults: dict = PAPER if args.paper else QUICK
    models, counts = args.models or defaults["models"], dict(args.runs)
    if len(counts) < len(args.runs):
        raise ValueError("--runs gives two counts for the same models")
    usual = counts.pop("", defaults["runs"])
    if strays := [model for model in counts if model not in models]:
        raise ValueError(f"--runs names {strays[0]}, but the models are {', '.join(models)}")
    overrides = options.overrides(args)
    for model, changes in share_out(overrides, models).items():
        settings_for(model, **changes)  # refuse bad values before anything slow

    from fastppr.experiments import benchmark
    from fastppr.experiments.runner import Runner

    runner = Runner(args.out, args.device, args.seed)
    runs = {model: counts.get(model, usual) for model in models}
    datasets = args.datasets or defaults["datasets"]
    print(benchmark.run(runner, datasets, runs, timing=not args.no_timing, **overrides))
    print(f"wrote {runner.folder / 'benchmark'}.json, .md and .png", file=sys.stderr)
