"""Runs under the papers' protocols, as tasks for the runner."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from itertools import islice

import numpy as np
from scipy.sparse.csgraph import dijkstra
from tqdm import tqdm

from fastppr import data, models
from fastppr.experiments import workers
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.sharing import Size
from fastppr.experiments.store import Record, digest, revision
from fastppr.experiments.studies import FAR, Recipe
from fastppr.settings import LATER_SETTINGS, Settings
from fastppr.training import Problem, Run, accuracy, evaluate, train_and_test
from fastppr.training.pseudo_labels import enlarge

Trial = tuple[str, Recipe]  # A dataset, by its name or path, and how to train on it.
KEYED_SINCE = "0.1.0"  # The release that fixed the form of these keys. It is part of each.


class Trials:
    """Gives trials to `runner`, and prepares each dataset once for all of them."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._problems: dict[tuple[str, bool], tuple[Problem, str]] = {}
        workers.preload(__name__)

    def dataset(self, source: str, whole_graph: bool = False) -> data.Dataset:
        return self._prepared(source, whole_graph)[0].dataset

    def names(self, sources: Iterable[str], whole_graph: bool = False) -> dict[str, str]:
        """Load each dataset, so that a bad one is refused before any run, and give its name."""
        names = {source: self.dataset(source, whole_graph).name for source in sources}
        if len(set(names.values())) < len(names):
            raise ValueError(f"two datasets would be reported under one name: {', '.join(names)}")
        return names

    def complete(
        self, runs: Mapping[Trial, int], watched: bool = False
    ) -> dict[Trial, list[Record]]:
        """The results of each trial's runs: their scores, and the fields of `training.Fit`.

        A run's number picks its split and its seed, so equal numbers pair the runs of two recipes.
        A run that is `watched` has the machine to itself, and counts its epochs on a terminal.
        """
        tasks = [self._task(*trial, n, watched) for trial in runs for n in range(runs[trial])]
        results = iter(self.runner.complete(tasks))
        return {trial: list(islice(results, count)) for trial, count in runs.items()}

    def _task(self, source: str, recipe: Recipe, number: int, watched: bool) -> Task:
        problem, content = self._prepared(source, recipe.whole_graph)
        key = {
            "fastppr": KEYED_SINCE,
            "dataset": problem.dataset.name,
            "content": content,
            "device": problem.device.type,
            "seed": self.runner.seed,
            "run": number,
            **_described(recipe),
            **revision(recipe.settings.model, recipe.settings.decay),
        }
        name = f"{problem.dataset.name} {recipe.settings.model}"
        run = partial(_run, problem, recipe, number, self.runner.seed + number)
        if watched:
            return Task(name, number, key, partial(_watched, run))
        return Task(name, number, key, run, Size.of(problem.dataset, recipe.settings))

    def _prepared(self, source: str, whole_graph: bool) -> tuple[Problem, str]:
        if (source, whole_graph) not in self._problems:
            dataset = data.load(source, largest_component=not whole_graph)
            problem = Problem(dataset, self.runner.device)
            self._problems[source, whole_graph] = problem, digest(dataset)
        return self._problems[source, whole_graph]


def _described(recipe: Recipe) -> Record:
    """The recipe as a key holds it. A later setting counts only where it has another value."""
    description = asdict(recipe)
    for name, value in LATER_SETTINGS.items():
        if description["settings"][name] == value:
            del description["settings"][name]
    return description


def _watched(run: Callable[..., Record]) -> Record:
    with tqdm(unit=" epochs", leave=False, disable=None) as bar:
        return run(bar.update)


def _run(
    problem: Problem,
    recipe: Recipe,
    number: int,
    seed: int,
    on_epoch: Callable[[], object] | None = None,
) -> Record:
    """Split the nodes, enlarge the training set if the recipe says so, train and test."""
    if recipe.label_rate is None:
        split = data.paper_split(problem.dataset, number, per_class=recipe.per_class)
    else:
        split = data.label_rate_split(problem.dataset, recipe.label_rate, number)
    settings, used, labels = recipe.settings, split, None
    if method := recipe.pseudo_labels:
        used, labels = enlarge(problem, settings, split, method, seed, on_epoch=on_epoch)
    run = train_and_test(problem, settings, used, seed, labels=labels, on_epoch=on_epoch)
    return _scores(problem, settings, split, run) | asdict(run.fit)


def _scores(problem: Problem, settings: Settings, split: data.Split, run: Run) -> dict[str, float]:
    """Every score that a study reads, so that the studies can share runs.

    They go from 0 to 1, and are of the test nodes unless said. One without nodes is left out.

    accuracy, f1
    tuning_accuracy     on the labelled nodes outside the split, which choices may rest on
    accuracy_at_D       on nodes D hops from the nearest training node; the last D is "or more"
    switched_accuracy   of APPNP without its propagation, or of an MLP with it
    """
    labelled = np.flatnonzero(problem.labels >= 0)
    groups = {"tuning_accuracy": np.setdiff1d(labelled, np.concatenate(split))}
    hops = dijkstra(problem.dataset.adjacency, indices=split.train, unweighted=True, min_only=True)
    for distance in range(1, FAR + 1):
        groups[f"accuracy_at_{distance}"] = split.test[hops[split.test].clip(max=FAR) == distance]

    result = {"accuracy": run.accuracy, "f1": run.f1}
    for name, nodes in groups.items():
        if len(nodes):
            result[name] = accuracy(run.predictions[nodes], problem.labels[nodes])
    if isinstance(run.model, models.APPNP):
        switched = run.model.predictor
    elif isinstance(run.model, models.MLP):
        switched = models.APPNP(run.model, settings.K, settings.alpha)
    else:
        return result
    return result | {"switched_accuracy": evaluate(problem, switched, run.fit, split.test).accuracy}
