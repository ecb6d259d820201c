"""Training on a user's graph and predicting with the result.

`learn` is imported late, so that a fault in the files is reported before torch has loaded.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fastppr._arguments import argument
from fastppr.own import holdout
from fastppr.own.choice import choose
from fastppr.own.holdout import HeldOut
from fastppr.own.known import fingerprints, known_labels
from fastppr.own.member import Compared
from fastppr.own.model import Model
from fastppr.own.outputs import Predictions
from fastppr.own.scaling import Scaling
from fastppr.reading import Options, OwnGraph, join, load
from fastppr.settings import MODELS, PROPAGATION, Settings

MAX_CLASSES = 10_000  # More would need too much memory, which grows as nodes × classes.
INSTEAD = {  # These flags of the command are no keywords in Python.
    "runs": "call fit once for each seed",
    "save": "call result.model.save(path)",
    "predictions": "call result.predictions.write(path)",
    "probabilities": "pass it to the predictions' to_pandas or write",
}


@dataclass(frozen=True, eq=False)
class Result:
    """A trained model, its predictions, their scores, and the candidates that were compared.

    >>> result = train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"})
    >>> result.predictions.label.tolist()
    ['red', 'red', 'blue', 'blue']
    """

    model: Model
    predictions: Predictions
    held_out: HeldOut | None  # None if no label was held out.
    compared: Sequence[Compared] = ()


def train(edges: Any, labels: Any = None, features: Any = None, **keywords: Any) -> Result:
    """`load`, then `fit`. Each keyword is a field of `Options`, or an argument of `fit`.

    >>> edges = [("ann", "bob"), ("bob", "cy"), ("dee", "eve")]
    >>> train(edges, {"ann": "red", "eve": "blue"}).predictions.to_pandas()[["node", "label"]]
      node label
    0   cy   red
    1  ann   red
    2  bob   red
    3  dee  blue
    4  eve  blue
    """
    _check_keywords(keywords, Options, fit, Settings)
    options = {f.name: keywords.pop(f.name) for f in fields(Options) if f.name in keywords}
    return fit(load(edges, labels, features, **options), **keywords)


def _check_keywords(keywords: dict[str, Any], *takers: Callable[..., Any]) -> None:
    """Refuse a keyword that none of `takers` has, and say what the user may have meant."""
    known = [name for taker in takers for name in signature(taker).parameters]
    if unknown := keywords.keys() - known:
        name = min(unknown)
        close = [f"did you mean {match}?" for match in get_close_matches(name, known, 1, 0.7)]
        advice = [INSTEAD[name]] if name in INSTEAD else close
        raise TypeError("; ".join([f"{name} is not a keyword here", *advice]))


def fit(
    graph: OwnGraph,
    *,
    model: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    time_limit: float | None = None,
    progress: bool | None = False,
    on_epoch: Callable[[], object] | None = None,
    **hyperparameters: Any,
) -> Result:
    """Train a model on a loaded graph, test it on held-out labels, and label every node.

    Args:
        model: "auto", "label-propagation" or a model of `fastppr.settings.MODELS`. The default is
            auto, or with `hyperparameters` APPNP, or label propagation if there are no features.
        seed: Chooses the held-out labels, the folds, the first weights and the dropout.
        time_limit: The seconds that auto may spend.
        progress: Whether to show a progress bar. None shows one on a terminal.
        on_epoch: Called after each epoch of training.
        hyperparameters: Fields of `fastppr.settings.Settings`.

    >>> graph = load([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"})
    >>> fit(graph, model="label-propagation").predictions.label.tolist()
    ['red', 'red', 'blue', 'blue']
    """
    _check_keywords(hyperparameters, fit, Settings)
    labels, names, ids = graph.labels, graph.class_names, graph.node_names
    if labels is None or names is None or ids is None:
        raise ValueError(f"{graph.name} is a graph without labels; pass {argument('labels')}")
    if not 2 <= len(names) <= MAX_CLASSES:
        raise ValueError(f"the labels must have 2 to {MAX_CLASSES:,} classes, got {len(names):,}")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2^63 - 1, got {seed}")
    choice = choose(model, hyperparameters, time_limit, graph.features is not None)
    from fastppr.own.learn.inputs import Inputs
    from fastppr.own.learn.scoring import probabilities
    from fastppr.own.learn.search import Search, seeded

    scaling = features = None
    if graph.features is not None and choice.model != PROPAGATION:
        scaling = Scaling.of(graph.features, graph.encoder.measured if graph.encoder else None)
        features = scaling(graph.features)
    inputs = Inputs(graph.adjacency, features, len(names), device)
    test, visible, folds, final = _divide(graph, labels, seed)
    with seeded(seed, inputs.device, progress) as bar:
        search = Search(inputs, choice, np.flatnonzero(labels >= 0), seed, bar, on_epoch)
        members = search.compare(visible, folds)
        if graph.split is None:
            tested = probabilities(inputs, members, visible)[test]
        if graph.split is None or not len(graph.split.stopping):
            members = search.extend(final)
    chances = probabilities(inputs, members, final)
    if graph.split is None:
        chances[test] = tested

    commonest = int(np.bincount(visible[visible >= 0]).argmax())
    held_out = holdout.score(chances[test], labels[test], commonest)
    encoder = graph.encoder if scaling else None
    trained = Model(choice.method, names.tolist(), graph.directed, members, {}, encoder, scaling)
    if choice.model in MODELS:
        final = np.full_like(final, -1)
    else:
        known = np.flatnonzero(final >= 0)
        given = dict(zip(ids[known], final[known].tolist(), strict=True))
        marks = None if features is None else fingerprints(features[known])
        trained = replace(trained, labels=given, fingerprints=marks)
    trained = replace(trained, inputs=graph.inputs, label_type=graph.label_type)
    notes = [str(scaling)] if scaling else []
    notes += search.notes + _unreached(trained, graph, final)
    predictions = _predictions(trained, graph, chances, holdout.without(final, test), notes)
    marked = replace(predictions, held_out=np.isin(np.arange(len(ids)), test))
    return Result(trained, marked, held_out, search.compared)


def _divide(
    graph: OwnGraph, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """The test nodes, the labels for the search, its folds, and the labels for the final model."""
    if graph.split is None:
        test = holdout.hold_out(labels, seed)
        visible = holdout.without(labels, test)
        return test, visible, holdout.validation_folds(visible, seed), labels
    train, validation, test = graph.split
    visible = holdout.without(labels, test)
    folds = [validation] if len(validation) else holdout.validation_folds(visible, seed)
    return test, visible, folds, holdout.only(labels, train)


def predict(
    model: Model | str | os.PathLike[str],
    edges: Any,
    features: Any = None,
    *,
    device: str = "cpu",
    **options: Any,
) -> Predictions:
    """Label every node of a graph, whose edges are directed if the model's were.

    >>> model = train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"}).model
    >>> predict(model, [("a", "new"), ("d", "old")]).label.tolist()
    ['red', 'blue', 'red', 'blue']
    """
    _check_keywords(options, predict, Options)
    notes = []
    if not isinstance(model, Model):
        path, model = model, Model.load(model)
        notes.append(f"{path}: a model of {model.method}, with {len(model.classes):,} classes")
    if features is not None and not model.scaling:
        raise ValueError(f"the model was trained without features; drop {argument('features')}")
    given = {"edges": edges, "features": features} if model.scaling else {"edges": edges}
    graph = join(given, Options(directed=model.directed, **options), model.encoder)
    from fastppr.own.learn.inputs import Inputs
    from fastppr.own.learn.scoring import probabilities

    scaled = model.scaling(graph.features) if model.scaling else None
    labels, on_labels = known_labels(model, graph, scaled)
    notes += on_labels + _unreached(model, graph, labels)
    inputs = Inputs(graph.adjacency, scaled, len(model.classes), device)
    chances = probabilities(inputs, model.members, labels)
    return _predictions(model, graph, chances, labels, notes)


def _unreached(model: Model, graph: OwnGraph, labels: np.ndarray) -> list[str]:
    """A note on the nodes that a model without features knows nothing about."""
    if model.scaling:
        return []
    known = np.flatnonzero(labels >= 0)
    count = np.isinf(dijkstra(graph.adjacency, indices=known, unweighted=True, min_only=True)).sum()
    return [f"{count:,} nodes are reached by no label, so theirs is a guess"] if count else []


def _predictions(
    model: Model, graph: OwnGraph, chances: np.ndarray, labels: np.ndarray, notes: list[str]
) -> Predictions:
    """The nodes whose `labels` the model was shown keep them, with probability 1."""
    assert graph.node_names is not None
    known = np.flatnonzero(labels >= 0)
    chances[known] = 0
    chances[known, labels[known]] = 1
    return Predictions(
        graph.node_names,
        np.array(model.classes, object)[chances.argmax(1)],
        chances.max(1),
        [*graph.notes, *notes],
        [*graph.inputs, *model.inputs],
        model.classes,
        chances,
        typed_ids=graph.typed_ids,
        label_type=model.label_type,
    )
