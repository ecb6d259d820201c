"""`fastppr train`: runs of one model on one dataset under the paper's protocol."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from fastppr.cli import options, own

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
    parser.add_argument("--seed", type=int, default=0, help="seeds weights and dropout (default 0)")
    options.add_device(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    own.add_arguments(parser)
    options.add_hyperparameters(parser)


def run(args: argparse.Namespace) -> None:
    options.settings(args)  # refuse bad values before anything slow
    if own.requested(args):
        return own.run(args)
    report = _train(args)
    print(json.dumps(report) if args.json else _summary(report))


def _train(args: argparse.Namespace) -> dict[str, Any]:
    from tqdm import tqdm

    from fastppr import data, training

    dataset = data.load(args.dataset or "cora_ml")
    settings = options.settings(args, dataset.name)
    problem = training.Problem(dataset, args.device)
    print(
        f"{dataset.name}: {dataset.num_nodes:,} nodes, {dataset.adjacency.nnz // 2:,} edges, "
        f"{dataset.num_features:,} features, {dataset.num_classes} classes",
        file=sys.stderr,
    )
    runs = []
    for number in range(args.runs):
        label = f"run {number + 1}/{args.runs}"
        split = data.paper_split(dataset, number)
        with tqdm(desc=label, unit=" epochs", leave=False, disable=None) as bar:
            result = training.train_and_test(
                problem, settings, split, args.seed + number, on_epoch=bar.update
            )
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
        "runs": len(runs),
    }
    for score in ("accuracy", "f1"):
        mean, *interval = training.bootstrap([run[score] for run in runs])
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
