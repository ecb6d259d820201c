"""The candidates for each choice of model, in the order in which they are tried."""

from dataclasses import replace

import numpy as np

from fastppr.own.choice import Choice
from fastppr.own.learn.candidate import Candidate
from fastppr.own.learn.descent import Descent, Named
from fastppr.own.learn.inputs import Inputs
from fastppr.own.learn.propagation import STEPS, Propagation
from fastppr.own.learn.ridge import Ridge
from fastppr.own.learn.tables import Tabular
from fastppr.own.member import Compared
from fastppr.reading.keywords import CLASSIFICATION, MULTILABEL
from fastppr.settings import AUTO, PROPAGATION, settings_for

ALPHAS = (0.5, 0.1, 0.02)
MOST_LABELS_TO_SOLVE = 1000  # Solving exactly takes one pass over the graph for every 64 labels.
FEWEST_LABELS_AS_INPUT = 30  # From fewer, a network cannot learn what a neighbour's label means.
MOST_EPOCHS = 2000  # An easy problem matches its best accuracy forever, so patience never runs out.
LIGHTER_DECAY = 0.02
FEWEST_LABELS_TO_BOOST = 500
MOST_BOOSTED_CLASSES, MOST_FOREST_CLASSES = 10, 50  # Each class adds to the trees' time and size.
MOST_PAIRS = 2e6  # of a node and a label, for the trees that take one pair at a time
LITTLE_SKILL, CLEAR_LEAD, KEEPING_UP = 0.3, 0.02, 0.8
MOST_DEEP_WORK = 2e6  # In edges, with a node counted as 30. This takes about a minute.
HOPS, FOREST = "hops kept apart, with labels as input", "random trees"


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
    part, many = inputs.near(known), len(known) > MOST_LABELS_TO_SOLVE
    hops, tables = [], []
    if len(known) >= FEWEST_LABELS_AS_INPUT:
        hops.append(Descent(HOPS, "hops", 0.3, *part))
        tables = _tables(inputs, len(known) >= FEWEST_LABELS_TO_BOOST)
    if not inputs.width:
        return [*spreading, *hops, *tables]
    light = Descent("APPNP, lightly regularised", "appnp", 0.04, *part)
    heavy = Descent("APPNP, heavily regularised", "appnp", 0.5, *part)
    means = "linear on neighbour means"
    if many:
        linear = Descent(means, "neighbour means", 1.0, *part)
        deep = Descent("deep residual network, with labels as input", "deep", 0.01, *part)
        return [*spreading, *hops, linear, heavy, light, *tables, *[deep] * inputs.narrow]
    return [
        *spreading,
        Ridge("linear on PageRank means", "smoothed", 0.5, inputs, known),
        Ridge(means, "neighbour means", 0.5, inputs, known),
        light,
        replace(heavy, penalty=0.1, feature_dropout=0.5 if heavy.inputs.sparse else 0.0),
        *hops,
        *tables,
    ]


def _tables(inputs: Inputs, many: bool) -> list[Tabular]:
    """With many labels, most of them also read those. One does not, for nodes far from labels."""
    reading = ", with labels as input" * many
    tables = [Tabular(f"linear on summaries{reading}", "linear", inputs, many)]
    if inputs.classes <= MOST_FOREST_CLASSES:
        tables.append(Tabular(f"{FOREST}{reading}", "forest", inputs, many))
        if many and inputs.width:
            tables.append(Tabular(FOREST, "forest", inputs))
    boosted = inputs.classes <= (MOST_BOOSTED_CLASSES if inputs.narrow else 2)
    if inputs.task.name == MULTILABEL:
        shared = Tabular("boosted trees that all labels share", "shared trees", inputs, True)
        tables += [shared] * (inputs.nodes * inputs.classes <= MOST_PAIRS)
    elif many and boosted:
        tables.append(Tabular(f"boosted trees{reading}", "boosted trees", inputs, True))
    return tables


def shows_promise(candidate: Candidate, compared: list[Compared], folds: int) -> bool:
    """Whether a costly candidate is worth its time, after those that were `compared`."""
    skills = {other.name: other.skill or 0.0 for other in compared}
    if isinstance(candidate, Tabular):
        # The forests so far show whether further trees can keep up.
        forests = [skill for name, skill in skills.items() if name.startswith(FOREST)]
        if forests and max(forests) < max(CLEAR_LEAD, KEEPING_UP * max(skills.values())):
            return False
        words_suffice = candidate.inputs.task.name == CLASSIFICATION and not candidate.inputs.narrow
        return not words_suffice or max(skills.values()) < LITTLE_SKILL
    if isinstance(candidate, Descent) and candidate.kind == "deep":
        # Depth helps where the shallow network of its sort matches the tables and beats the rest.
        inputs, hops = candidate.inputs, skills.pop(HOPS, 0)
        tables = [skills.pop(table.name, 0) for table in _tables(inputs, True)]
        leads = hops > max(max(skills.values()) + CLEAR_LEAD, max(tables, default=0) - CLEAR_LEAD)
        return leads and folds * (inputs.adjacency.nnz + 30 * inputs.nodes) <= MOST_DEEP_WORK
    return True
