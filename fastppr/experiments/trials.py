"""Runs under the papers' protocols, as tasks for the runner."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial

from tqdm import tqdm

from fastppr import data, training
from fastppr.experiments import workers
from fastppr.experiments.recipe import Recipe, Trial
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.scores import scores
from fastppr.experiments.sharing import Size
from fastppr.experiments.store import Record, digest, revision
from fastppr.settings import LATER_SETTINGS
from fastppr.training.pseudo_labels import enlarge

KEYED_SINCE = "0.1.0"  # The release that fixed the form of these keys. It is part of each.


class Trials:
    """Gives trials to `runner`, and prepares each dataset once for all of them."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._problems: dict[tuple[str, bool], tuple[training.Problem, str]] = {}
        workers.preload(__name__)

    def dataset(self, source: str, whole_graph: bool = False) -> data.Dataset:
        return self._prepared(source, whole_graph)[0].dataset

    def names(self, sources: Iterable[str], whole_graph: bool = False) -> dict[str, str]:
        """Load each dataset, so that a bad one is refused before any run, and give its name."""
        names = {source: self.dataset(source, whole_graph).name for source in sources}
        if len(set(names.values())) < len(names):
            raise ValueError(f"two datasets would be reported under one name: {', '.join(names)}")
        return names

    def complete(self, trials: Iterable[Trial], watched: bool = False) -> dict[Trial, Record]:
        """The result of each trial: its `scores`, and the fields of `training.Fit`.

        A run that is `watched` has the machine to itself, and counts its epochs on a terminal.
        """
        distinct = list(dict.fromkeys(trials))
        results = self.runner.complete([self._task(trial, watched) for trial in distinct])
        return dict(zip(distinct, results, strict=True))

    def _task(self, trial: Trial, watched: bool) -> Task:
        source, recipe, number = trial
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

    def _prepared(self, source: str, whole_graph: bool) -> tuple[training.Problem, str]:
        if (source, whole_graph) not in self._problems:
            dataset = data.load(source, largest_component=not whole_graph)
            problem = training.Problem(dataset, self.runner.device)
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
    problem: training.Problem,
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
    run = training.train_and_test(problem, settings, used, seed, labels=labels, on_epoch=on_epoch)
    return scores(problem, settings, split, run) | asdict(run.fit)
