"""`fastppr train`: runs of one model on one dataset under the paper's protocol."""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

from fastppr.cli import options, own
from fastppr.experiments.studies import Recipe
from fastppr.settings import PSEUDO_LABELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        nargs="?",
        help="cora_ml (default), citeseer, pubmed, ms_academic, cora, "
        "demo (generated; needs no download) or an .npz file",
    )
    parser.add_argument(
        "--runs", type=options.positive, default=1, help="runs, each on its own split (default 1)"
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        help="seeds weights, dropout and any held-out labels (default 0)",
    )
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    own.add_arguments(parser)
    labels = parser.add_argument_group("training labels")
    amount = labels.add_mutually_exclusive_group()
    amount.add_argument(
        "--labels-per-class", type=options.positive, metavar="N", help="default 20, as in the paper"
    )
    amount.add_argument(
        "--label-rate",
        type=float,
        metavar="X",
        help="label this share (0 to 1) of the whole graph, and train for 200 epochs without "
        "early stopping, as in Deeper Insights",
    )
    labels.add_argument(
        "--pseudo-labels", choices=PSEUDO_LABELS, help="enlarge the training set by this method"
    )
    options.add_hyperparameters(parser)


def run(args: argparse.Namespace) -> None:
    if own.requested(args):
        return own.run(args)
    model, overrides = args.model or "appnp", options.overrides(args)
    options.check_for_datasets([model], overrides)
    if Path(args.dataset or "").suffix.lower() not in ("", ".npz"):
        raise ValueError(f"{args.dataset} is not an .npz file; give an edge list as --edges FILE")

    from fastppr.experiments import repeat
    from fastppr.experiments.runner import Runner

    report = repeat.run(
        Runner(None, args.device, args.seed),
        args.dataset or "cora_ml",
        model,
        args.runs,
        per_class=args.labels_per_class or Recipe.per_class,
        label_rate=args.label_rate,
        pseudo_labels=args.pseudo_labels,
        **overrides,
    )
    _say_if_cut_short(report)
    print(json.dumps(report) if args.json else _summary(report))


def _say_if_cut_short(report: dict[str, Any]) -> None:
    cap, runs = report["settings"]["max_epochs"], report["runs"]
    capped = sum(result["epochs"] == cap for result in report["results"])
    if capped and report["settings"]["stopping"] != "none":
        which = "the run" if runs == 1 else f"{capped} of {runs} runs"
        own.say([f"--max-epochs {cap} ended {which}, and more epochs may give a better model"])


def _summary(report: dict[str, Any]) -> str:
    spread = "one run; use --runs for an interval"
    if report["accuracy_interval"]:
        low, high = report["accuracy_interval"]
        spread = f"95% interval {low:.2%} to {high:.2%}, {report['runs']} runs"
    epochs = fmean(result["epochs"] for result in report["results"])
    return (
        f"{report['model']} on {report['dataset']}: test accuracy {report['accuracy']:.2%} "
        f"({spread}), F1 {report['f1']:.2%}, {epochs:,.0f} epochs, "
        f"{report['ms_per_epoch']:.2f} ms an epoch"
    )
