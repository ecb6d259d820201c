"""Hyperparameters, and each model's defaults. Free of torch, so the command line starts fast."""

import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

__all__ = ["Settings", "settings_for"]

# How each model departs from the defaults of `Settings`, which are APPNP's.
MODELS: dict[str, dict[str, Any]] = {
    "appnp": {},
    "ppnp": {},
    "pprgo": {},
    "mlp": {"edge_dropout": 0.0},
    "gcn": {"weight_decay": 0.02},
    "vanilla-gcn": {
        "hidden": 16,
        "edge_dropout": 0.0,
        "weight_decay": 5e-4,
        "stopping": "loss",
        "max_epochs": 200,
        "patience": 10,
    },
    "gat": {
        "hidden": 8,
        "heads": 8,
        "dropout": 0.6,
        "edge_dropout": 0.6,
        "weight_decay": 1e-3,
        "decay": "all",
    },
    "ngcn": {
        "hidden": 16,
        "heads": 4,
        "K": 4,
        "edge_dropout": 0.0,
        "weight_decay": 1e-5,
        "decay": "all",
    },
    "jk": {"edge_dropout": 0.0, "weight_decay": 1e-3, "decay": "all"},
}

# A user's own graph has two more, which are not single networks.
AUTO, PROPAGATION = "auto", "label-propagation"
OWN_MODELS = (AUTO, PROPAGATION, *MODELS)

# The settings that only some models read, and those models.
READ_BY = {
    "K": ("appnp", "pprgo", "ngcn"),
    "alpha": ("appnp", "ppnp", "pprgo"),
    "top_k": ("pprgo",),
    "eps": ("pprgo",),
    "batch_size": ("pprgo",),
    "heads": ("gat", "ngcn"),
    "layers": tuple(model for model in MODELS if model != "ngcn"),
    "edge_dropout": tuple(model for model in MODELS if model != "mlp"),
}

# What each setting means, for the command line's help.
MEANINGS = {
    "K": "propagation steps; for ngcn, the longest walk",
    "alpha": "teleport probability",
    "hidden": "hidden units (for each head in gat and ngcn)",
    "layers": "layers; for jk, convolutions",
    "heads": "heads of gat and ngcn",
    "dropout": "dropout on features and hidden units",
    "edge_dropout": "dropout on edges, attention weights or PageRank scores",
    "learning_rate": "Adam's step size",
    "weight_decay": "λ in the loss term (λ/2)·ΣW²",
    "decay": "which weight matrices that term covers",
    "stopping": "stop early by accuracy and loss, by loss alone, or never",
    "max_epochs": "the most epochs to run",
    "patience": "epochs without progress before stopping",
    "top_k": "PageRank neighbours of each labelled node in pprgo",
    "eps": "accuracy of pprgo's PageRank scores",
    "batch_size": "labelled nodes in each update of pprgo",
}

# The settings that release 0.1.0 lacked, each with the value that its stored runs stand for. The
# key of a run leaves out a setting that has this value, so these values must never change.
LATER_SETTINGS: dict[str, Any] = {"top_k": 32, "eps": 1e-4, "batch_size": 512}

CHOICES = {
    "model": tuple(MODELS),
    "decay": ("first", "all"),
    "stopping": ("paper", "loss", "none"),
}
PSEUDO_LABELS = ("co-training", "self-training", "union", "intersection")
_LEAST = {"hidden": 1, "layers": 1, "heads": 1, "K": 0, "max_epochs": 1, "patience": 1}
_LEAST |= {"top_k": 1, "batch_size": 1}


@dataclass(frozen=True)
class Settings:
    """A model and how to train it. `settings_for` gives any model's defaults.

    `decay` says which weight matrices enter the loss as (weight_decay / 2)·ΣW²: the first
    layer's, or all. `stopping` is "paper" (watch accuracy and loss; restore the most accurate
    epoch), "loss" (watch and restore by the loss) or "none" (run `max_epochs` epochs).

    >>> Settings(alpha=0.2).K
    10
    """

    model: str = "appnp"
    hidden: int = 64
    layers: int = 2
    heads: int = 1
    K: int = 10
    alpha: float = 0.1
    dropout: float = 0.5
    edge_dropout: float = 0.5
    learning_rate: float = 0.01
    weight_decay: float = 0.005
    decay: str = "first"
    stopping: str = "paper"
    max_epochs: int = 10_000
    patience: int = 100
    top_k: int = 32
    eps: float = 1e-4
    batch_size: int = 512

    def __post_init__(self) -> None:
        def require(name: str, holds: bool, expected: str) -> None:
            if not holds:
                raise ValueError(f"{name} must be {expected}, got {getattr(self, name)!r}")

        for field in fields(self):  # NumPy's scalars, as a grid search gives, cannot go into JSON
            value = getattr(self, field.name)
            if isinstance(value, numbers.Real):
                plain = int(value) if isinstance(value, numbers.Integral) else float(value)
                object.__setattr__(self, field.name, plain)
        for name, choices in CHOICES.items():
            require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            require(name, isinstance(value, int) and value >= least, f"an integer ≥ {least}")
        for name in ("dropout", "edge_dropout"):
            require(name, 0 <= getattr(self, name) < 1, "in [0, 1)")
        require("alpha", 0 <= self.alpha <= 1, "in [0, 1]")
        for name in ("learning_rate", "eps"):
            require(name, 0 < getattr(self, name) < math.inf, "positive and finite")
        require("weight_decay", 0 <= self.weight_decay < math.inf, "finite and not negative")


def settings_for(model: str = "appnp", dataset: str | None = None, **overrides: Any) -> Settings:
    """The paper's settings for `model` on the named dataset, changed by `overrides`.

    An override that would have no effect is refused.

    >>> settings_for("gcn", hidden=32).weight_decay
    0.02
    >>> settings_for("gcn", alpha=0.2)
    Traceback (most recent call last):
    ValueError: alpha is for appnp, ppnp, pprgo, not for gcn
    """
    settings = Settings(model=model, **MODELS.get(model, {}))
    if dataset == "ms_academic":
        settings = replace(settings, alpha=0.2)
    settings = replace(settings, **share_out(overrides, [model])[model])
    if settings.stopping == "none" and "patience" in overrides:
        raise ValueError("patience has no effect without early stopping")
    if settings.layers == 1 and model != "jk":
        for name in ("hidden", "heads"):
            if name in overrides:
                raise ValueError(f"{name} has no effect on a network of one layer")
    return settings


def share_out(overrides: Mapping[str, Any], models: Collection[str]) -> dict[str, dict[str, Any]]:
    """For each model, the overrides that it reads. One that no model reads is refused.

    >>> share_out({"K": 5, "hidden": 8}, ["appnp", "gcn"])
    {'appnp': {'K': 5, 'hidden': 8}, 'gcn': {'hidden': 8}}
    """
    shares: dict[str, dict[str, Any]] = {model: {} for model in models}
    for name, value in overrides.items():
        readers = [model for model in models if model in READ_BY.get(name, models)]
        if not readers:
            raise ValueError(
                f"{name} is for {', '.join(READ_BY[name])}, not for {', '.join(models)}"
            )
        for model in readers:
            shares[model][name] = value
    return shares
