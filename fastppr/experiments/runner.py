"""Carries out trials, skipping those that are already in the store."""

import hashlib
import os
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fastppr import data, training
from fastppr.experiments.execute import execute
from fastppr.experiments.progress import Progress
from fastppr.experiments.recipe import Recipe, Trial
from fastppr.experiments.scores import scores
from fastppr.experiments.store import Record, Store
from fastppr.settings import LATER_SETTINGS

# The oldest release whose runs this one would repeat, up to rounding. It is part of each run's key,
# so raise it only when a change makes the same recipe mean another experiment.
SAME_RESULTS_SINCE = "0.1.0"


class Runner:
    """Keeps runs under `folder`/runs. Run r trains with the seed `seed` + r."""

    def __init__(self, folder: str | os.PathLike[str], device: str = "cpu", seed: int = 0) -> None:
        training.usable_device(device)
        self.folder, self.device, self.seed = Path(folder), device, seed
        self._store = Store(self.folder / "runs")
        self._problems: dict[tuple[str, bool], tuple[training.Problem, str]] = {}

    def problem(self, dataset: str, whole_graph: bool = False) -> training.Problem:
        return self._prepared(dataset, whole_graph)[0]

    def names(self, datasets: Iterable[str], whole_graph: bool = False) -> dict[str, str]:
        """Load each dataset, so that a bad one is refused before any run, and give its name."""
        names = {source: self.problem(source, whole_graph).dataset.name for source in datasets}
        if len(set(names.values())) < len(names):
            raise ValueError(f"two datasets would be reported under one name: {', '.join(names)}")
        return names

    def complete(self, trials: Iterable[Trial]) -> dict[Trial, Record]:
        """The result of each trial: its `scores`, and the fields of `training.Fit`.

        Low run numbers go first, so that an interrupted experiment has some runs of everything.
        """
        ordered = sorted(dict.fromkeys(trials), key=lambda trial: trial.run)
        stored = {trial: self._store.get(self._key(trial)) for trial in ordered}
        results = {trial: result for trial, result in stored.items() if result is not None}
        missing = [trial for trial in ordered if trial not in results]
        self.folder.mkdir(parents=True, exist_ok=True)
        with Progress(missing, finished=len(results)) as progress:
            for trial in missing:
                start, key = time.perf_counter(), self._key(trial)
                result = self._store.get(key)  # another process may have got here first
                if result is None:
                    result = self._execute(trial)
                    self._store.put(key, result)
                results[trial] = result
                progress.advance(trial, time.perf_counter() - start)
        return results

    def _execute(self, trial: Trial) -> Record:
        problem = self.problem(trial.dataset, trial.recipe.whole_graph)
        split, run = execute(problem, trial.recipe, trial.run, self.seed)
        return scores(problem, trial.recipe.settings, split, run) | asdict(run.fit)

    def _key(self, trial: Trial) -> Record:
        problem, content = self._prepared(trial.dataset, trial.recipe.whole_graph)
        return {
            "fastppr": SAME_RESULTS_SINCE,
            "dataset": problem.dataset.name,
            "content": content,
            "device": problem.device.type,
            "seed": self.seed,
            "run": trial.run,
            **_described(trial.recipe),
        }

    def _prepared(self, name: str, whole_graph: bool) -> tuple[training.Problem, str]:
        if (name, whole_graph) not in self._problems:
            dataset = data.load(name, largest_component=not whole_graph)
            problem = training.Problem(dataset, self.device)
            self._problems[name, whole_graph] = problem, digest(dataset)
        return self._problems[name, whole_graph]


def _described(recipe: Recipe) -> Record:
    """The recipe as a key holds it. A later setting counts only where it has another value."""
    description = asdict(recipe)
    for name, value in LATER_SETTINGS.items():
        if description["settings"][name] == value:
            del description["settings"][name]
    return description


def digest(dataset: data.Dataset, *more: np.ndarray) -> str:
    """Tells a changed dataset, or `more` vectors, from those that earlier runs used."""
    found = hashlib.sha256(np.asarray(dataset.labels, np.int64).tobytes())
    for matrix in (dataset.adjacency, dataset.features, *(vector[None] for vector in more)):
        if matrix is not None:
            csr = sp.csr_array(matrix).sorted_indices()
            for array in (csr.shape, csr.indptr, csr.indices, csr.data):
                found.update(np.asarray(array, np.float64).tobytes())
    return found.hexdigest()[:24]
