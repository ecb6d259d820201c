"""The candidates for each choice of model, in the order in which they are tried."""

from dataclasses import replace

import numpy as np

from fastppr.own.choice import Choice
from fastppr.own.learn.candidate import Candidate
from fastppr.own.learn.descent import Descent, Named
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.propagation import STEPS, Propagation
from fastppr.own.learn.ridge import Ridge
from fastppr.settings import AUTO, PROPAGATION, settings_for

ALPHAS = (0.5, 0.1, 0.02)
MOST_LABELS_TO_SOLVE = 1000  # Solving exactly takes one pass over the graph for every 64 labels.
FEWEST_LABELS_AS_INPUT = 30  # From fewer, a network cannot learn what a neighbour's label means.
MOST_EPOCHS = 2000  # An easy problem matches its best accuracy forever, so patience never runs out.
LIGHTER_DECAY = 0.02


def candidates(inputs: Inputs, choice: Choice, known: np.ndarray) -> list[Candidate]:
    """`known` holds the ids of all nodes that a candidate will ever be trained or stopped on."""
    given = choice.hyperparameters
    if choice.model == AUTO:
        return _automatic(inputs, known)
    if choice.model == PROPAGATION:
        alphas = [given["alpha"]] if "alpha" in given else ALPHAS
        return [Propagation(alpha, given.get("K", STEPS)) for alpha in alphas]
    settings = settings_for(choice.model, **given)
    if "max_epochs" not in given:
        settings = replace(settings, max_epochs=min(settings.max_epochs, MOST_EPOCHS))
    if "weight_decay" in given or not settings.weight_decay:
        return [Named(settings, inputs)]
    # The paper's decay suits 20 labels a class. With many more, it can hide whole classes.
    lighter = replace(settings, weight_decay=settings.weight_decay * LIGHTER_DECAY)
    return [Named(lighter, inputs), Named(settings, inputs)]


def _automatic(inputs: Inputs, known: np.ndarray) -> list[Candidate]:
    spreading: list[Candidate] = [Propagation(alpha) for alpha in ALPHAS]
    part = inputs.near(known)
    hops = []
    if len(known) >= FEWEST_LABELS_AS_INPUT:
        hops.append(Descent("hops kept apart, with labels as input", "hops", 0.3, *part))
    if not inputs.width:
        return [*spreading, *hops]
    light = Descent("APPNP, lightly regularised", "appnp", 0.04, *part)
    heavy = Descent("APPNP, heavily regularised", "appnp", 0.5, *part)
    means = "linear on neighbour means"
    if len(known) > MOST_LABELS_TO_SOLVE:
        return [*spreading, *hops, Descent(means, "neighbour means", 1.0, *part), heavy, light]
    return [
        *spreading,
        Ridge("linear on PageRank means", "smoothed", 0.5, inputs, known),
        Ridge(means, "neighbour means", 0.5, inputs, known),
        light,
        replace(heavy, penalty=0.1, feature_dropout=0.5 if heavy.inputs.sparse else 0.0),
        *hops,
    ]
