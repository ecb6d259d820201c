"""`fastppr train --edges ...`, and the flags that it shares with `fastppr predict`."""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastppr.cli import options

FORMAT_VERSION = 1


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


# Flag: metavar, type, help. Those of READING are fields of `fastppr.own.Options`.
FILES = {
    "edges": ("FILE", str, "edge list (CSV, TSV, whitespace, Parquet), MatrixMarket or npz"),
    "labels": ("FILE", str, "node ids and their labels; only some nodes need one"),
    "features": ("FILE", str, "node ids and numbers, or an npy array with node i in row i"),
    "predictions": ("FILE", str, "write node, label and confidence here, as CSV"),
    "save": ("FILE", str, "write the model here, for `fastppr predict`"),
    "directed": (None, bool, "let labels flow from source to target only"),
}
READING = {
    "edge_columns": ("SOURCE,TARGET[,WEIGHT]", _names, "by name, or by number from 1"),
    "label_columns": ("ID,LABEL", _names, "likewise"),
    "feature_id": ("COLUMN", str, "the column of node ids among the features"),
    "ignore_columns": ("COLUMN,...", _names, "columns that are not features"),
    "unlabelled": ("LABEL,...", _names, "labels that mean 'not known', besides an empty one"),
    "as_typed": (None, bool, "accept names that differ only as 'red' and 'Red' do"),
    "header": ("ROLE,...", _names, "which of edges, labels and features have a header"),
    "no_header": ("ROLE,...", _names, "which of them have none"),
    "separator": ("NAME", str, "comma, semicolon, tab, pipe or space"),
    "comment": ("TEXT", str, "what a comment line starts with; '' for none (default: # and %%)"),
}


def add_arguments(parser: argparse.ArgumentParser, without: Iterable[str] = ()) -> None:
    files = parser.add_argument_group("your own files")
    reading = parser.add_argument_group(
        "reading your own files", "Needed only where a message asks for one."
    )
    for group, flags in ((files, FILES), (reading, READING)):
        for name, (metavar, kind, meaning) in flags.items():
            kinds: dict[Any, dict[str, Any]] = {
                bool: {"action": "store_true", "default": None},
                _names: {"action": "extend", "type": _names, "metavar": metavar},
                str: {"metavar": metavar},
            }
            if name not in without:
                group.add_argument(options.flag(name), help=meaning, **kinds[kind])


def _given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def requested(args: argparse.Namespace) -> bool:
    """Whether `fastppr train` was given the user's own files."""
    given = _given(args, [*FILES, *READING])
    if given and args.edges is None:
        raise ValueError(f"{options.flag(next(iter(given)))} needs --edges")
    return bool(given)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    return _given(args, [*READING, "directed"])


def check_outputs(args: argparse.Namespace, inputs: list[str | None]) -> None:
    """Fail before the work, not after it."""
    from fastppr.files import check_writable
    from fastppr.own.outputs import check_output

    outputs = _given(args, ["predictions", "save"]).values()
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise ValueError("--predictions and --save name the same file")
    for path in outputs:
        check_output(path, inputs)
        check_writable(path)


def say(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def run(args: argparse.Namespace) -> None:
    if args.dataset is not None:
        raise ValueError(f"pass either the dataset {args.dataset} or --edges, not both")
    protocol = _given(args, ["labels_per_class", "label_rate", "pseudo_labels"])
    for name in [*protocol, *["runs"] * (args.runs != 1)]:
        raise ValueError(f"{options.flag(name)} is for named datasets, not for --edges")
    from tqdm import tqdm

    from fastppr import own

    check_outputs(args, [args.edges, args.labels, args.features])
    graph = own.load(args.edges, args.labels, args.features, **reading_options(args))
    say(graph.notes)
    settings = options.overrides(args) | _given(args, ["model"])
    quiet = True if graph.features is None else None
    with tqdm(desc="training", unit=" epochs", leave=False, disable=quiet) as bar:
        result = own.fit(graph, seed=args.seed, device=args.device, on_epoch=bar.update, **settings)
    say(result.predictions.notes[len(graph.notes) :])
    if args.predictions is not None:
        result.predictions.write(args.predictions)
    if args.save is not None:
        result.model.save(args.save)

    report = {
        "format_version": FORMAT_VERSION,
        "model": result.model.method,
        "nodes": graph.num_nodes,
        "features": graph.num_features,
        "classes": result.model.classes,
        "directed": graph.directed,
        "seed": args.seed,
        "accuracy": result.held_out and result.held_out.accuracy,
        "held_out": result.held_out and asdict(result.held_out),
        "notes": result.predictions.notes,
    }
    summary = result.held_out or "accuracy not measured: every class has one label only"
    print(json.dumps(report) if args.json else f"{result.model.method}: {summary}")
