"""Training on a user's graph and predicting with the result.

`learn` is imported late, so that a fault in the files is reported before torch has loaded.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fastppr._arguments import argument
from fastppr.own import evidence, holdout
from fastppr.own.choice import choose
from fastppr.own.known import fingerprints, known_labels, witnesses
from fastppr.own.member import Compared
from fastppr.own.model import Model
from fastppr.own.outputs import Evidence, Predictions
from fastppr.own.scaling import Scaling
from fastppr.own.scores import HeldOut, HeldOutTags, HeldOutValues
from fastppr.reading import Options, OwnGraph, join, load
from fastppr.reading.joining import MAX_CLASSES
from fastppr.reading.keywords import CLASSIFICATION, REGRESSION
from fastppr.reading.table import MANY
from fastppr.settings import MODELS, PROPAGATION, Settings

if TYPE_CHECKING:
    from fastppr.own.learn.tasks import Task

FEWEST_VALUES, MOST_EVIDENCE = 20, 100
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
    held_out: HeldOut | HeldOutValues | HeldOutTags | None  # None if no label was held out.
    compared: Sequence[Compared] = ()

    def __repr__(self) -> str:
        return f"{self.model!r}\n{self.predictions}\n{self.held_out or 'no label was held out'}"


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
    explain: int = 0,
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
        explain: How many labelled nodes to list for each node, as the graph's evidence.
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
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2^63 - 1, got {seed}")
    choice = choose(model, hyperparameters, time_limit, graph.features is not None)
    _check_labels(graph, labels, len(names), choice.model)
    _check_explain(explain)
    from fastppr.own.learn.inputs import Inputs
    from fastppr.own.learn.scoring import predicted
    from fastppr.own.learn.search import Search, seeded
    from fastppr.own.learn.tasks import BY_NAME

    scaling = features = None
    if graph.features is not None and choice.model != PROPAGATION:
        scaling = Scaling.of(graph.features, graph.encoder.measured if graph.encoder else None)
        features = scaling(graph.features)
    test, visible, folds, final = _divide(graph, labels, seed)
    kind, seen = BY_NAME[graph.task], visible[visible >= 0]
    task = kind(names.tolist(), graph.targets, kind.units_of(graph.targets, seen))
    inputs = Inputs(graph.adjacency, features, task, device)
    with seeded(seed, inputs.device, progress) as bar:
        search = Search(inputs, choice, np.flatnonzero(labels >= 0), seed, bar, on_epoch)
        members = search.compare(visible, folds)
        if graph.split is None:
            tested = predicted(inputs, members, search.calibration, visible)[test]
        if graph.split is None or not len(graph.split.stopping):
            members = search.extend(final)
    outcome = predicted(inputs, members, search.calibration, final)
    if graph.split is None:
        outcome[test] = tested

    trained = Model(
        choice.method,
        task.classes,
        graph.directed,
        members,
        encoder=graph.encoder if scaling else None,
        scaling=scaling,
        inputs=graph.inputs,
        typed_classes=graph.typed_classes,
        task=graph.task,
        units=task.units,
        calibration=search.calibration,
    )
    if choice.model not in MODELS:
        known = np.flatnonzero(final >= 0)
        stored = final[known] if graph.targets is None else np.arange(len(known))
        trained = replace(
            trained,
            labels=dict(zip(ids[known], stored.tolist(), strict=True)),
            targets=None if graph.targets is None else graph.targets[final[known]],
            fingerprints=None if features is None else fingerprints(features[known]),
            witnesses=witnesses(graph, known),
        )
    held_out = task.scored(outcome[test], labels[test], seen) if len(test) else None
    notes = [str(scaling)] if scaling else []
    notes.append(f"each candidate on {search.validated:,} validation labels:")
    notes += [f"  {compared}" for compared in search.compared] + _unreached(trained, graph, final)
    predictions = _predictions(trained, graph, task, outcome, labels, notes, test)
    predictions = _explained(predictions, graph, task, final, explain)
    return Result(trained, predictions, held_out, search.compared)


def _check_labels(graph: OwnGraph, labels: np.ndarray, classes: int, model: str) -> None:
    if graph.task != CLASSIFICATION and model in MODELS:
        raise ValueError(f"{model} only classifies; for {graph.task} use auto or {PROPAGATION}")
    if graph.task != REGRESSION and classes < 2:
        raise ValueError(f"the labels must have 2 to {MAX_CLASSES:,} classes, got {classes}")
    count = np.count_nonzero(labels >= 0) - (len(graph.split.test) if graph.split else 0)
    if graph.task == REGRESSION and count < FEWEST_VALUES:
        raise ValueError(f"a 90% interval needs {FEWEST_VALUES} known values, got {count}")
    if graph.task == REGRESSION and graph.split and 0 < len(graph.split.stopping) < MANY:
        raise ValueError(f"a 90% interval needs {MANY} validation values in the split, or none")


def _divide(
    graph: OwnGraph, labels: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """The test nodes, the labels for the search, its folds, and the labels for the final model."""
    classes = labels if graph.task == CLASSIFICATION else labels.clip(max=0)
    test = graph.split.test if graph.split else holdout.hold_out(classes, seed)
    folds = holdout.validation_folds(holdout.without(classes, test), seed)
    if graph.split and len(graph.split.stopping):
        folds = [graph.split.stopping]
    final = holdout.only(labels, graph.split.train) if graph.split else labels
    return test, holdout.without(labels, test), folds, final


def predict(
    model: Model | str | os.PathLike[str],
    edges: Any,
    features: Any = None,
    *,
    labels: Any = None,
    new_ids: bool = False,
    explain: int = 0,
    device: str = "cpu",
    **options: Any,
) -> Predictions:
    """Label every node of a graph, whose edges are directed if the model's were.

    The model's stored labels are used if the graph is evidently the one that they came from. If it
    may be another with some of the same ids, the call stops and asks for one of these:

    Args:
        labels: The labels that hold today, in place of the stored ones.
        new_ids: Says that the ids mean other nodes than in training, so no stored label is used.
        explain: As in `fit`.

    >>> model = train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"}).model
    >>> predict(model, [("a", "b"), ("b", "new")]).label.tolist()
    ['red', 'red', 'red']
    >>> predict(model, [(1, 2), (3, 4)], labels={1: "blue", 4: "red"}).label.tolist()
    ['blue', 'blue', 'red', 'red']
    """
    _check_keywords(options, predict, Options)
    notes = []
    if isinstance(model, Result):
        raise TypeError("model must be a Model or a path, got a Result; pass result.model")
    if not isinstance(model, Model):
        path, model = model, Model.load(model)
        notes.append(f"{path}: {model}")
    if features is not None and not model.scaling:
        raise ValueError(f"the model was trained without features; drop {argument('features')}")
    given = {"edges": edges, "features": features} if model.scaling else {"edges": edges}
    if settled := options.keys() & {"split_column", "task", "directed"}:
        raise ValueError(f"{argument(min(settled))} is for training")
    _check_explain(explain)
    given |= {} if labels is None else {"labels": labels}
    graph = join(given, Options(directed=model.directed, task=model.task, **options), model.encoder)
    from fastppr.own.learn.inputs import Inputs
    from fastppr.own.learn.scoring import predicted
    from fastppr.own.learn.tasks import BY_NAME

    scaled = model.scaling(graph.features) if model.scaling else None
    known, table, on_labels = known_labels(model, graph, scaled, new_ids)
    notes += on_labels + _unreached(model, graph, known)
    task = BY_NAME[model.task](model.classes, table, model.units)
    inputs = Inputs(graph.adjacency, scaled, task, device)
    outcome = predicted(inputs, model.members, model.calibration, known)
    predictions = _predictions(model, graph, task, outcome, known, notes)
    return _explained(predictions, graph, task, known, explain)


def _unreached(model: Model, graph: OwnGraph, labels: np.ndarray) -> list[str]:
    """A note on the nodes that a model without features knows nothing about."""
    if model.scaling:
        return []
    known = np.flatnonzero(labels >= 0)
    count = np.isinf(dijkstra(graph.adjacency, indices=known, unweighted=True, min_only=True)).sum()
    return [f"{count:,} nodes are reached by no label, so theirs is a guess"] if count else []


def _predictions(
    model: Model,
    graph: OwnGraph,
    task: "Task",
    outcome: np.ndarray,
    labels: np.ndarray,
    notes: list[str],
    test: np.ndarray | None = None,
) -> Predictions:
    """Every labelled node keeps its label. The `test` nodes also keep what was scored."""
    assert graph.node_names is not None
    known, answers = labels >= 0, task.guesses(outcome)
    held_out = tested = None
    if test is not None:
        held_out = np.isin(np.arange(len(labels)), test)
        tested = _at(held_out, answers[held_out])
    given = known if held_out is None else known & ~held_out
    if known.any():
        answers[known], outcome[given] = task.names(labels[known]), task.certain(labels[given])
    return Predictions(
        graph.node_names,
        **task.columns(answers, outcome, known),
        notes=[*graph.notes, *notes],
        inputs=[*graph.inputs, *model.inputs],
        classes=model.classes,
        held_out=held_out,
        tested=tested,
        typed_ids=graph.typed_ids,
        typed_classes=model.typed_classes,
    )


def _at(mask: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The `answers` at the places of a mask [N], and None or NaN elsewhere."""
    found = np.full(len(mask), None, answers.dtype)
    found[mask] = answers
    return found


def _check_explain(explain: int) -> None:
    if not isinstance(explain, int | np.integer) or not 0 <= explain <= MOST_EVIDENCE:
        raise ValueError(f"{argument('explain')} must be from 0 to {MOST_EVIDENCE}, got {explain}")


def _explained(
    predictions: Predictions, graph: OwnGraph, task: "Task", labels: np.ndarray, k: int
) -> Predictions:
    """With the k labelled nodes that are nearest to each node."""
    if not k:
        return predictions
    if not (labels >= 0).any():
        raise ValueError(f"{argument('explain')} needs labels; pass {argument('labels')}")
    nodes, shares = evidence.nearest_labelled(graph, labels >= 0, k)
    ranks = [
        Evidence(at, _at(at >= 0, task.names(labels[at[at >= 0]])), share)
        for at, share in zip(nodes.T, shares.T, strict=True)
    ]
    return replace(predictions, evidence=ranks, notes=[*predictions.notes, evidence.NOTE])
