"""`fastppr train --edges ...`, and the flags that it shares with `predict` and `benchmark`."""

import argparse
import json
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastppr._arguments import flag
from fastppr.cli import options, reading

if TYPE_CHECKING:
    from fastppr.own import OwnGraph, Predictions, Result

MOST_CLASSES_SHOWN = 50


def _file(meaning: str) -> dict[str, Any]:
    return {"metavar": "FILE", "help": meaning}


def _switch(meaning: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": meaning}


FLAGS = {
    "edges": _file("an edge list (CSV, TSV, whitespace, Parquet, Excel), MatrixMarket or npz"),
    "labels": _file("node ids and their labels; only some nodes need one"),
    "features": _file("a table with a row for each node id, or an array with node i in row i"),
    "directed": _switch("let labels flow from source to target only"),
    "predictions": _file("write each node's label and its probability here, as CSV or Parquet"),
    "probabilities": _switch("add a column for each class to the predictions"),
    "explain": {
        "type": options.positive,
        "metavar": "K",
        "help": "add the K labelled nodes with the most PageRank from each node",
    },
    "save": _file("write the model here, for `fastppr predict`"),
    "time_limit": {"type": float, "metavar": "SECONDS", "help": "what the model auto may spend"},
}


def add_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    group = parser.add_argument_group("your own files")
    for name, settings in FLAGS.items():
        if name not in without:
            group.add_argument(flag(name), **settings)
    reading.add_arguments(parser, without)


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def requested(args: argparse.Namespace) -> bool:
    """Whether the command was given the user's own files."""
    given = _given(args, [*FLAGS, *reading.FLAGS])
    if given and args.edges is None:
        raise ValueError(f"{flag(next(iter(given)))} needs --edges")
    return bool(given)


def check_outputs(args: argparse.Namespace, inputs: list[str | None]) -> None:
    """Fail before the work, not after it."""
    from fastppr._files import check_writable
    from fastppr.own.outputs import check_output
    from fastppr.own.table_writer import check_table_name

    outputs = _given(args, ["predictions", "save"]).values()
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise ValueError("--predictions and --save name the same file")
    if (extras := _given(args, ["probabilities", "explain"])) and args.predictions is None:
        raise ValueError(f"--{min(extras)} needs --predictions")
    if args.probabilities and getattr(args, "task", None) == "regression":
        raise ValueError("--probabilities is not for regression")
    for path in outputs:
        check_output(path, inputs)
        check_writable(path)
    if args.predictions is not None:
        check_table_name(args.predictions)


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
    if stray := list(_given(args, ["labels_per_class", "label_rate", "pseudo_labels"])):
        raise ValueError(f"{flag(stray[0])} is for named datasets, not for --edges")
    from fastppr.own.choice import choose

    overrides = options.overrides(args)
    choose(args.model, overrides, args.time_limit, True)  # Refuse bad values before reading.
    check_outputs(args, [args.edges, args.labels, args.features])
    graph = load(args)

    from fastppr.experiments.runner import Runner
    from fastppr.own.comparison import repeat

    def keep(result: "Result") -> None:
        say(result.predictions.notes[len(graph.notes) :])
        if args.predictions is not None:
            write(args, result.predictions)
        if args.save is not None:
            result.model.save(args.save)

    keywords = overrides | _given(args, ["model", "time_limit", "explain"])
    first, report = repeat(graph, Runner(None, args.device, args.seed), args.runs, keep, **keywords)
    print(json.dumps(report) if args.json else f"{report['model']}: {_summary(first, report)}")


def _summary(first: "Result", report: dict[str, Any]) -> str:
    if first.held_out is None:
        return "accuracy not measured: no label could be held out"
    if report["runs"] == 1:
        return "\n".join([str(first.held_out), *_by_class(report["held_out"].get("by_class", {}))])
    if "means" in report:
        return f"mean of {report['runs']} runs: {replace(first.held_out, **report['means'])}"
    each, (low, high) = [run["accuracy"] for run in report["results"]], report["label_interval"]
    return (
        f"mean accuracy {report['accuracy']:.1%} in {report['runs']} runs, which range from "
        f"{min(each):.1%} to {max(each):.1%} (95% interval over one run's "
        f"{first.held_out.count:,} labels {low:.1%} to {high:.1%}); macro F1 {report['f1']:.1%}"
        + ("" if report["auc"] is None else f"; AUC {report['auc']:.3f}")
    )


def _by_class(classes: dict[str, dict[str, float]]) -> list[str]:
    lines = [
        f"  {name!r}: precision {of['precision']:.1%}, recall {of['recall']:.1%} of {of['count']:,}"
        for name, of in classes.items()
    ]
    rest = ["  ... --json has every class"] * (len(lines) > MOST_CLASSES_SHOWN)
    return lines[:MOST_CLASSES_SHOWN] + rest
