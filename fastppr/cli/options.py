"""Flags that several commands share."""

import argparse
from typing import Any

from fastppr._arguments import flag
from fastppr.settings import (
    CHOICES,
    MEANINGS,
    MODELS,
    OWN_MODELS,
    Settings,
    settings_for,
    share_out,
)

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
        group.add_argument("--model", choices=OWN_MODELS, help="[appnp; auto with --edges]")
    for name, meaning in MEANINGS.items():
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
    given = {name: getattr(args, name) for name in MEANINGS}
    return {name: value for name, value in given.items() if value is not None}


def check_for_datasets(models: list[str], overrides: dict[str, Any]) -> None:
    """Refuse bad values before anything slow. The paper's protocol trains single networks only."""
    for model in models:
        if model not in MODELS:
            raise ValueError(f"{model} is for your own files; pass them, or an .npz, as --edges")
    for model, changes in share_out(overrides, models).items():
        settings_for(model, **changes)
