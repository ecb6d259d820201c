"""The flags that say how a user's files are read. Each is a field of `fastppr.reading.Options`."""

import argparse
from collections.abc import Collection
from typing import Any

from fastppr._arguments import flag


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _several(metavar: str, meaning: str) -> dict[str, Any]:
    return {"action": "extend", "type": _names, "metavar": metavar, "help": meaning}


FLAGS: dict[str, dict[str, Any]] = {
    "edge_columns": _several("SOURCE,TARGET[,WEIGHT]", "by name, or by number from 1"),
    "bipartite": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether sources and targets are two kinds of node, such as users and items",
    },
    "label_columns": _several("ID,LABEL", "by name, or by number from 1"),
    "task": {"metavar": "NAME", "help": "classification (the default), regression or multilabel"},
    "split_column": {
        "metavar": "COLUMN",
        "help": "a column of the labels that says train, validation or test",
    },
    "feature_id": {"metavar": "COLUMN", "help": "the column of node ids among the features"},
    "ignore_columns": _several("COLUMN,...", "columns that are not features"),
    "category_columns": _several("COLUMN,...", "features whose numbers are codes, like postcodes"),
    "keep_columns": _several("COLUMN,...", "real features, although they give the labels away"),
    "unlabelled": _several("LABEL,...", "labels that mean 'not known', besides an empty one"),
    "as_typed": {
        "action": "store_true",
        "default": None,
        "help": "accept ids and labels that look like mistakes, such as 'red' beside 'Red'",
    },
    "header": _several("ROLE,...", "which of edges, labels, features and ids have a header"),
    "no_header": _several("ROLE,...", "which of them have none"),
    "separator": {"metavar": "NAME", "help": "comma, semicolon, tab, pipe or space"},
    "decimal": {"metavar": "MARK", "help": "point or comma"},
    "comment": {
        "metavar": "TEXT",
        "help": "what a comment line starts with; '' for none (default: # and %%)",
    },
    "encoding": _several("[ROLE=]NAME", "of text files, such as cp1252 or utf-16 (default: utf-8)"),
}

FOR_LABELS = ("task", "label_columns", "split_column", "unlabelled")
FOR_FEATURES = ("feature_id", "ignore_columns", "category_columns", "keep_columns")


def add_arguments(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Add the flags, except those whose options are named in `without`."""
    group = parser.add_argument_group(
        "reading your own files", "Most are needed only where a message asks for one."
    )
    for name, settings in FLAGS.items():
        if name not in without:
            group.add_argument(flag(name), **settings)


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that were passed, with `--directed`, as keywords for `Options`."""
    values = {name: getattr(args, name, None) for name in (*FLAGS, "directed")}
    return {name: value for name, value in values.items() if value is not None}
