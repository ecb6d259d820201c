"""Flags that several commands share."""

import argparse
from typing import Any

from fastppr.settings import CHOICES, READ_BY, Settings, settings_for

_HYPERPARAMETERS = {
    "K": "propagation steps; for ngcn, the longest walk",
    "alpha": "teleport probability",
    "hidden": "hidden units (for each head in gat and ngcn)",
    "layers": "layers; for jk, convolutions",
    "heads": "heads of gat and ngcn",
    "dropout": "dropout on features and hidden units",
    "edge_dropout": "dropout on edges, attention weights or the PPR matrix",
    "learning_rate": "Adam's step size",
    "weight_decay": "λ in the loss term (λ/2)·ΣW²",
    "decay": "which weight matrices that term covers",
    "stopping": "stop early by accuracy and loss, by loss alone, or never",
    "max_epochs": "the most epochs to run",
    "patience": "epochs without progress before stopping",
}
_ALIASES = {"K": ["-K"], "learning_rate": ["--lr"], "max_epochs": ["--epochs"]}


def positive(text: str) -> int:
    """An argparse type for counts."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")


def add_hyperparameters(parser: argparse.ArgumentParser, model: bool = True) -> None:
    group = parser.add_argument_group(
        "model", "Each model has its own defaults; those in brackets are APPNP's."
    )
    if model:
        group.add_argument("--model", choices=CHOICES["model"], help="[appnp]")
    for name, meaning in _HYPERPARAMETERS.items():
        default = getattr(Settings, name)
        group.add_argument(
            flag(name),
            *_ALIASES.get(name, []),
            type=type(default),
            choices=CHOICES.get(name),
            metavar={int: "N", float: "X"}.get(type(default)),
            help=f"{meaning} [{default}]",
        )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    """The hyperparameters that were given as flags."""
    given = {name: getattr(args, name) for name in _HYPERPARAMETERS}
    return {name: value for name, value in given.items() if value is not None}


def settings(args: argparse.Namespace, dataset: str | None = None, **defaults: Any) -> Settings:
    """The model's defaults on `dataset`, changed by `defaults` and then by the flags."""
    model, flags = args.model or "appnp", overrides(args)
    for name in flags:
        if model not in READ_BY.get(name, [model]):
            raise ValueError(f"{flag(name)} is for {', '.join(READ_BY[name])}, not for {model}")
    chosen = settings_for(model, dataset, **(defaults | flags))
    if chosen.stopping == "none" and "patience" in flags:
        raise ValueError("--patience has no effect without early stopping")
    return chosen


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
