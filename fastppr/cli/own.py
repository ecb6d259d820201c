"""`fastppr train --edges ...`, and the flags that it shares with `predict` and `benchmark`."""

import argparse
import json
import sys
from collections.abc import Collection, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastppr.cli import options, reading

if TYPE_CHECKING:
    from fastppr.own import HeldOut, OwnGraph, Predictions

FORMAT_VERSION = 1


def _file(meaning: str) -> dict[str, Any]:
    return {"metavar": "FILE", "help": meaning}


def _switch(meaning: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": meaning}


FLAGS = {
    "edges": _file("an edge list (CSV, TSV, whitespace, Parquet, Excel), MatrixMarket or npz"),
    "labels": _file("node ids and their labels; only some nodes need one"),
    "features": _file("a table with a row for each node id, or an array with node i in row i"),
    "directed": _switch("let labels flow from source to target only"),
    "predictions": _file("write each node's label and its probability here, as CSV"),
    "probabilities": _switch("add a column for each class to the predictions"),
    "save": _file("write the model here, for `fastppr predict`"),
    "time_limit": {"type": float, "metavar": "SECONDS", "help": "what the model auto may spend"},
}


def add_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    group = parser.add_argument_group("your own files")
    for name, settings in FLAGS.items():
        if name not in without:
            group.add_argument(options.flag(name), **settings)
    reading.add_arguments(parser, without)


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def requested(args: argparse.Namespace) -> bool:
    """Whether the command was given the user's own files."""
    given = _given(args, [*FLAGS, *reading.FLAGS])
    if given and args.edges is None:
        raise ValueError(f"{options.flag(next(iter(given)))} needs --edges")
    return bool(given)


def check_outputs(args: argparse.Namespace, inputs: list[str | None]) -> None:
    """Fail before the work, not after it."""
    from fastppr._files import check_writable
    from fastppr.own.outputs import check_csv_name, check_output

    outputs = _given(args, ["predictions", "save"]).values()
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise ValueError("--predictions and --save name the same file")
    if args.probabilities and args.predictions is None:
        raise ValueError("--probabilities needs --predictions")
    for path in outputs:
        check_output(path, inputs)
        check_writable(path)
    if args.predictions is not None:
        check_csv_name(args.predictions)


def say(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def load(args: argparse.Namespace) -> "OwnGraph":
    """Read the files, and say what was read."""
    from fastppr.reading import load

    graph = load(args.edges, args.labels, args.features, **reading.given(args))
    say(graph.notes)
    return graph


def write(args: argparse.Namespace, predictions: "Predictions") -> None:
    predictions.write(args.predictions, bool(args.probabilities))


def run(args: argparse.Namespace) -> None:
    if args.dataset is not None:
        raise ValueError(f"pass either the dataset {args.dataset} or --edges, not both")
    for name in _given(args, ["labels_per_class", "label_rate", "pseudo_labels"]):
        raise ValueError(f"{options.flag(name)} is for named datasets, not for --edges")
    from fastppr.own import fit
    from fastppr.own.choice import choose

    settings = options.overrides(args)
    choose(args.model, settings, args.time_limit, True)  # Refuse bad values before reading.
    check_outputs(args, [args.edges, args.labels, args.features])
    graph = load(args)
    if args.runs > 1 and graph.split and not len(graph.split.test):
        raise ValueError("--runs needs labels to test on, but the split has none")
    settings |= _given(args, ["model", "time_limit", "device"])
    result = fit(graph, seed=args.seed, progress=None, **settings)
    say(result.predictions.notes[len(graph.notes) :])
    if args.predictions is not None:
        write(args, result.predictions)
    if args.save is not None:
        result.model.save(args.save)

    scores = [result.held_out] if result.held_out else []
    for number in range(1, args.runs if scores else 0):
        say([f"run {number}/{args.runs}: {scores[-1]}"])
        scores += filter(
            None, [fit(graph, seed=args.seed + number, progress=None, **settings).held_out]
        )
    if len(scores) > 1:
        say([f"run {args.runs}/{args.runs}: {scores[-1]}"])
    report = {
        "format_version": FORMAT_VERSION,
        "model": result.model.method,
        "nodes": graph.num_nodes,
        "features": graph.num_features,
        "classes": result.model.classes,
        "directed": graph.directed,
        "seed": args.seed,
        "runs": len(scores) or 1,
        **_means(scores),
        "held_out": result.held_out and asdict(result.held_out),
        "results": [asdict(held_out) for held_out in scores],
        "compared": [asdict(compared) for compared in result.compared],
        "notes": result.predictions.notes,
    }
    print(json.dumps(report) if args.json else f"{report['model']}: {_summary(report, scores)}")


def _means(scores: list["HeldOut"]) -> dict[str, Any]:
    """Each score's mean over the runs and, if there are several, its 95% interval."""
    from fastppr.training import mean_interval

    means: dict[str, Any] = {}
    for name in ("accuracy", "f1", "auc"):
        values = [getattr(held_out, name) for held_out in scores]
        means |= {name: None, f"{name}_interval": None}
        if values and None not in values:
            means[name], low, high = mean_interval(values)
            if len(values) > 1:
                means[f"{name}_interval"] = [max(low, 0.0), min(high, 1.0)]
    return means


def _summary(report: dict[str, Any], scores: list["HeldOut"]) -> str:
    if not scores:
        return "accuracy not measured: no label could be held out"
    if len(scores) == 1:
        return str(scores[0])
    low, high = report["accuracy_interval"]
    return (
        f"mean accuracy {report['accuracy']:.1%} in {len(scores)} runs "
        f"(95% interval {low:.1%} to {high:.1%}); F1 {report['f1']:.1%}"
        + ("" if report["auc"] is None else f"; AUC {report['auc']:.3f}")
    )
