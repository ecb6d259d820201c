"""Which model the user asked for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fastppr._arguments import argument
from fastppr.settings import (
    AUTO,
    OWN_MODELS,
    PROPAGATION,
    READ_BY,
    Settings,
    settings_for,
    share_out,
)

PROPAGATION_READS = {"K", "alpha"}


@dataclass(frozen=True)
class Choice:
    """One of `OWN_MODELS`, with the hyperparameters that were given and the seconds allowed."""

    model: str
    hyperparameters: dict[str, Any]
    time_limit: float | None = None

    @property
    def method(self) -> str:
        """The model's name in reports."""
        return "label propagation" if self.model == PROPAGATION else self.model


def choose(
    model: str | None, given: dict[str, Any], time_limit: float | None, has_features: bool
) -> Choice:
    """Refuse whatever would be ignored.

    `auto` takes no hyperparameters, so giving some without a model asks for APPNP or, without
    features, for label propagation.
    """
    checked = Settings(**given)
    given = {name: getattr(checked, name) for name in given}
    if model is None:
        tunable = "appnp" if has_features else PROPAGATION
        model = tunable if given else AUTO
    if model not in OWN_MODELS:
        raise ValueError(f"model must be one of {', '.join(OWN_MODELS)}, got {model!r}")
    if model == AUTO:
        if given:
            raise ValueError(f"auto chooses its own settings; to set {min(given)}, name a model")
    elif model == PROPAGATION:
        if unused := given.keys() - PROPAGATION_READS:
            needs = "another model" if has_features else argument("features")
            raise ValueError(f"{min(unused)} needs {needs}; label propagation takes K and alpha")
    elif has_features:
        settings_for(model, **given)
    else:
        needs = argument("features")
        raise ValueError(f"{model} needs {needs}; without them use auto or {PROPAGATION}")
    if time_limit is not None and model != AUTO:
        raise ValueError(f"{argument('time_limit')} is for auto, not for {model}")
    if time_limit is not None and not time_limit > 0:
        wanted = "a positive number of seconds"
        raise ValueError(f"{argument('time_limit')} must be {wanted}, got {time_limit}")
    return Choice(model, given, time_limit)


def choose_each(
    models: Collection[str], given: dict[str, Any], time_limit: float | None, has_features: bool
) -> list[Choice]:
    """Each model gets the settings that it reads. One that no model reads is refused."""
    networks = [model for model in models if model not in (AUTO, PROPAGATION)]
    shares: dict[str, dict[str, Any]] = {model: {} for model in models}
    for name, value in given.items():
        spreads = PROPAGATION in models and name in PROPAGATION_READS
        if spreads:
            shares[PROPAGATION][name] = value
        elif not networks:
            raise ValueError(f"{name} is not a setting of {' or '.join(models)}")
        if not spreads or set(networks) & set(READ_BY[name]):
            for model, share in share_out({name: value}, networks).items():
                shares[model] |= share
    return [
        choose(model, share, None if AUTO in models and model != AUTO else time_limit, has_features)
        for model, share in shares.items()
    ]
