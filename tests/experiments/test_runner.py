import json

import numpy as np
import pytest

from fastppr import data, training
from fastppr.experiments.progress import Progress
from fastppr.experiments.recipe import Recipe, Trial
from fastppr.experiments.runner import Runner
from fastppr.settings import settings_for


def trials(count, dataset="demo", model="appnp", **overrides):
    recipe = Recipe(settings_for(model, max_epochs=5, **overrides))
    return [Trial(dataset, recipe, run) for run in range(count)]


def accuracies(results):
    return [result["accuracy"] for result in results.values()]


@pytest.fixture
def trained(monkeypatch):
    """The runs that were really trained. Setting `limit` interrupts the one after that many."""

    class Log(list):
        limit = None

    log, real = Log(), training.train_and_test

    def logged(*args, **kwargs):
        if len(log) == log.limit:
            raise KeyboardInterrupt
        log.append(real(*args, **kwargs))
        return log[-1]

    monkeypatch.setattr(training, "train_and_test", logged)
    return log


def test_an_interrupted_experiment_resumes_to_the_same_results(tmp_path, trained):
    trained.limit = 2
    with pytest.raises(KeyboardInterrupt):
        Runner(tmp_path / "resumed").complete(trials(3))
    trained.limit = None
    resumed = Runner(tmp_path / "resumed").complete(trials(3))
    assert len(trained) == 3
    assert accuracies(resumed) == accuracies(Runner(tmp_path / "whole").complete(trials(3)))


def test_other_settings_or_seeds_are_never_served_old_runs(tmp_path, trained):
    Runner(tmp_path).complete(trials(1))
    Runner(tmp_path).complete(trials(1, alpha=0.3))
    Runner(tmp_path, seed=1).complete(trials(1))
    assert len(trained) == 3
    Runner(tmp_path).complete(trials(1) + trials(1, alpha=0.3))
    assert len(trained) == 3


def test_a_changed_file_of_the_same_name_is_trained_again(tmp_path, trained):
    demo, path = data.load("demo"), tmp_path / "mine.npz"
    matrices = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in (("adj", demo.adjacency), ("attr", demo.features))
        for part in ("data", "indices", "indptr", "shape")
    }
    for labels, expected in ((demo.labels, 1), (demo.labels, 1), (np.roll(demo.labels, 1), 2)):
        np.savez(path, labels=labels, **matrices)
        Runner(tmp_path).complete(trials(1, str(path)))
        assert len(trained) == expected


@pytest.mark.parametrize("content", ["", "[1]", '{"format_version": 1}', "\xff"])
def test_a_damaged_run_is_named_and_left_in_place(tmp_path, content):
    Runner(tmp_path).complete(trials(1))
    (path,) = (tmp_path / "runs").iterdir()
    assert json.loads(path.read_text())["format_version"] == 1
    path.write_bytes(content.encode("latin-1"))
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        Runner(tmp_path).complete(trials(1))
    assert path.read_bytes() == content.encode("latin-1")


def test_scores_by_distance_and_without_propagation(tmp_path, trained):
    runner = Runner(tmp_path)
    (result,) = runner.complete(trials(1)).values()
    problem, (run,) = runner.problem("demo"), trained
    split = data.paper_split(problem.dataset)
    right = run.predictions == problem.labels
    neighbours = problem.dataset.adjacency[split.train].sum(axis=0) > 0
    assert result["accuracy_at_1"] == right[split.test[neighbours[split.test]]].mean()
    assert result["tuning_accuracy"] == np.delete(right, np.concatenate(split)).mean()
    alone = training.predict(run.model.predictor, problem.inputs).argmax(1).numpy()
    assert result["switched_accuracy"] == (alone == problem.labels)[split.test].mean()


def test_time_left_weighs_each_recipe_by_its_own_runs(capsys):
    fast, slow = trials(4), trials(2, model="gat")
    with Progress(fast + slow, finished=1) as progress:
        progress.advance(fast[0], 1.0)
        progress.advance(slow[0], 60.0)
    assert "3/7 demo gat run 1 took 60.0 s; about 01:03 left" in capsys.readouterr().err


def test_a_new_release_finds_the_runs_of_an_old_one(tmp_path):
    Runner(tmp_path).complete(trials(1))
    (path,) = (tmp_path / "runs").iterdir()
    key = json.loads(path.read_text())["key"]
    assert key["fastppr"] == "0.1.0" and len(key["settings"]) == 14
