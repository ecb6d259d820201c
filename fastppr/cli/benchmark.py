"""`fastppr benchmark`: models compared under the paper's protocol, or on the user's files."""

import argparse
import sys
from pathlib import Path

from fastppr.cli import options, own
from fastppr.settings import AUTO, OWN_MODELS, PROPAGATION

QUICK: dict = {"datasets": ["cora_ml", "citeseer"], "models": ["appnp", "gcn", "gat"], "runs": 5}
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
        choices=OWN_MODELS,
        metavar="MODEL",
        help=f"any of {', '.join(OWN_MODELS)}; the others are tested against the first "
        "(default appnp gcn gat, and with --edges also auto)",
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
    own.add_arguments(parser, without=["predictions", "probabilities", "explain", "save"])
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
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        help="seeds weights, dropout and any held-out labels (default 0)",
    )
    options.add_device(parser)


def _count(text: str) -> tuple[str, int]:
    model, _, count = text.rpartition("=")
    return model, options.positive(count)


def _runs(args: argparse.Namespace, usual_models: list[str], usual_runs: int) -> dict[str, int]:
    """The number of runs of each model."""
    models, counts = args.models or usual_models, dict(args.runs)
    if len(counts) < len(args.runs):
        raise ValueError("--runs gives two counts for the same models")
    usual = counts.pop("", usual_runs)
    if strays := [model for model in counts if model not in models]:
        raise ValueError(f"--runs names {strays[0]}, but the models are {', '.join(models)}")
    return {model: counts.get(model, usual) for model in models}


def run(args: argparse.Namespace) -> None:
    print(_on_own_files(args) if own.requested(args) else _on_datasets(args))
    print(f"wrote {Path(args.out) / 'benchmark'}.json, .md and .png", file=sys.stderr)


def _on_datasets(args: argparse.Namespace) -> str:
    defaults: dict = PAPER if args.paper else QUICK
    runs, overrides = _runs(args, defaults["models"], defaults["runs"]), options.overrides(args)
    options.check_for_datasets(list(runs), overrides)

    from fastppr.experiments import benchmark
    from fastppr.experiments.runner import Runner

    runner = Runner(args.out, args.device, args.seed)
    datasets = args.datasets or defaults["datasets"]
    return benchmark.run(runner, datasets, runs, timing=not args.no_timing, **overrides)


def _on_own_files(args: argparse.Namespace) -> str:
    if args.datasets or args.paper:
        raise ValueError(f"pass either {'--paper' if args.paper else '--datasets'} or --edges")
    graph = own.load(args)
    models = [PROPAGATION, AUTO] if graph.features is None else [*QUICK["models"], AUTO]
    runs, overrides = _runs(args, models, QUICK["runs"]), options.overrides(args)

    from fastppr.experiments.runner import Runner
    from fastppr.own import comparison

    runner = Runner(args.out, args.device, args.seed)
    timing, limit = not args.no_timing, args.time_limit
    return comparison.run(graph, runner, runs, timing=timing, time_limit=limit, **overrides)
