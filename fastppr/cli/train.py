"""`fastppr train`: runs of one model on one dataset under the paper's protocol."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastppr.cli import options, own
from fastppr.experiments.recipe import Recipe
from fastppr.settings import PSEUDO_LABELS

FORMAT_VERSION = 1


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
    options.settings(args)  # refuse bad values before anything slow
    if Path(args.dataset or "").suffix.lower() not in ("", ".npz"):
        raise ValueError(f"{args.dataset} is not an .npz file; give an edge list as --edges FILE")
    report = _train(args)
    print(json.dumps(report) if args.json else _summary(report))


def _train(args: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    from fastppr import data, training
    from fastppr.experiments.execute import execute

    by_rate = args.label_rate is not None
    dataset = data.load(args.dataset or "cora_ml", largest_component=not by_rate)
    fixed_length = {"stopping": "none", "max_epochs": 200} if by_rate else {}
    settings = options.settings(args, dataset.name, **fixed_length)
    per_class = args.labels_per_class or Recipe.per_class
    recipe = Recipe(settings, per_class, args.label_rate, args.pseudo_labels, whole_graph=by_rate)
    problem = training.Problem(dataset, args.device)
    print(
        f"{dataset.name}: {dataset.num_nodes:,} nodes, {dataset.adjacency.nnz // 2:,} edges, "
        f"{dataset.num_features:,} features, {dataset.num_classes} classes",
        file=sys.stderr,
    )
    runs = []
    for number in range(args.runs):
        label = f"run {number + 1}/{args.runs}"
        with tqdm(desc=label, unit=" epochs", leave=False, disable=None) as bar:
            _, result = execute(problem, recipe, number, args.seed, bar.update)
        runs.append({"accuracy": result.accuracy, "f1": result.f1, **asdict(result.fit)})
        print(
            f"{label}: accuracy {result.accuracy:.2%} after {result.fit.epochs:,} epochs "
            f"in {result.fit.seconds:.1f} s",
            file=sys.stderr,
        )

    report = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.name,
        "model": settings.model,
        "device": args.device,
        "seed": args.seed,
        "label_rate": args.label_rate,
        "labels_per_class": None if by_rate else per_class,
        "pseudo_labels": args.pseudo_labels,
        "runs": len(runs),
    }
    for score in ("accuracy", "f1"):
        mean, low, high = training.mean_interval([run[score] for run in runs])
        interval = [max(low, 0.0), min(high, 1.0)]
        report |= {score: mean, f"{score}_interval": interval if len(runs) > 1 else None}
    seconds, epochs = (sum(run[key] for run in runs) for key in ("seconds", "epochs"))
    return report | {
        "ms_per_epoch": 1000 * seconds / epochs,
        "settings": asdict(settings),
        "results": runs,
    }


def _summary(report: dict[str, Any]) -> str:
    spread = "one run; use --runs for an interval"
    if report["accuracy_interval"]:
        low, high = report["accuracy_interval"]
        spread = f"95% interval {low:.2%} to {high:.2%}, {report['runs']} runs"
    return (
        f"{report['model']} on {report['dataset']}: test accuracy {report['accuracy']:.2%} "
        f"({spread}), F1 {report['f1']:.2%}, {report['ms_per_epoch']:.2f} ms an epoch"
    )
