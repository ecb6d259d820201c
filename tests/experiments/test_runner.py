import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from fastppr import data, training
from fastppr.cli import main
from fastppr.experiments.progress import Progress
from fastppr.experiments.runner import Runner, Task
from fastppr.experiments.studies import Recipe
from fastppr.experiments.trials import Trials
from fastppr.settings import settings_for


def trials(count, dataset="demo", model="appnp", **overrides):
    recipe = Recipe(settings_for(model, max_epochs=5, **overrides))
    return {(dataset, recipe): count}


def accuracies(results):
    return [result["accuracy"] for runs in results.values() for result in runs]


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

    monkeypatch.setattr("fastppr.experiments.trials.train_and_test", logged)
    return log


def test_an_interrupted_experiment_resumes_to_the_same_results(tmp_path, trained):
    trained.limit = 2
    with pytest.raises(KeyboardInterrupt):
        Trials(Runner(tmp_path / "resumed")).complete(trials(3))
    trained.limit = None
    resumed = Trials(Runner(tmp_path / "resumed")).complete(trials(3))
    assert len(trained) == 3
    assert accuracies(resumed) == accuracies(Trials(Runner(tmp_path / "whole")).complete(trials(3)))


def test_other_settings_or_seeds_are_never_served_old_runs(tmp_path, trained):
    Trials(Runner(tmp_path)).complete(trials(1))
    Trials(Runner(tmp_path)).complete(trials(1, alpha=0.3))
    Trials(Runner(tmp_path, seed=1)).complete(trials(1))
    assert len(trained) == 3
    Trials(Runner(tmp_path)).complete(trials(1) | trials(1, alpha=0.3))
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
        Trials(Runner(tmp_path)).complete(trials(1, str(path)))
        assert len(trained) == expected


@pytest.mark.parametrize("content", ["", "[1]", '{"format_version": 1}', "\xff"])
def test_a_damaged_run_is_named_and_left_in_place(tmp_path, content):
    Trials(Runner(tmp_path)).complete(trials(1))
    (path,) = (tmp_path / "runs").iterdir()
    assert json.loads(path.read_text())["format_version"] == 1
    path.write_bytes(content.encode("latin-1"))
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        Trials(Runner(tmp_path)).complete(trials(1))
    assert path.read_bytes() == content.encode("latin-1")


def test_scores_by_distance_and_without_propagation(tmp_path, trained):
    runner = Trials(Runner(tmp_path))
    [(result,)] = runner.complete(trials(1)).values()
    problem, (run,) = training.Problem(runner.dataset("demo")), trained
    split = data.paper_split(problem.dataset)
    right = run.predictions == problem.labels
    neighbours = problem.dataset.adjacency[split.train].sum(axis=0) > 0
    assert result["accuracy_at_1"] == right[split.test[neighbours[split.test]]].mean()
    assert result["tuning_accuracy"] == np.delete(right, np.concatenate(split)).mean()
    alone = training.predict(run.model.predictor, problem.inputs).argmax(1).numpy()
    assert result["switched_accuracy"] == (alone == problem.labels)[split.test].mean()


def test_time_left_weighs_each_run_by_others_of_its_name_and_by_its_share(capsys):
    progress = Progress(["fast"] * 4 + ["slow"] * 2, finished=1)
    progress.advance("fast", 0, {"accuracy": 1}, 1.0)
    progress.advance("slow", 0, {"accuracy": 0.5, "at_once": 2}, 120.0)
    assert "3/7 slow run 1: accuracy 50.00% in 120.0 s; about 01:03 left" in capsys.readouterr().err


def test_a_run_that_another_process_has_since_stored_is_not_repeated(tmp_path):
    def first():
        Runner(tmp_path).complete([Task("other", 1, {"n": 1}, lambda: {"by": "other"})])
        return {}

    tasks = [Task("this", 0, {"n": 0}, first), Task("this", 1, {"n": 1}, lambda: {"by": "this"})]
    assert Runner(tmp_path).complete(tasks) == [{}, {"by": "other"}]


def test_a_new_release_finds_the_runs_of_an_old_one(tmp_path):
    Trials(Runner(tmp_path)).complete(trials(1))
    (path,) = (tmp_path / "runs").iterdir()
    key = json.loads(path.read_text())["key"]
    assert key["fastppr"] == "0.1.0" and len(key["settings"]) == 14


# Written by release 0.2.0. Never write it again: every later release must find these runs.
OWN = Path(__file__).parent / "own_0_2"


@pytest.mark.parametrize(
    ("flags", "repeated"),
    [
        ("--models gat --epochs 5", False),
        ("--models label-propagation", True),
        ("--models gat --epochs 5 --decay first", True),
        ("--models auto", True),
    ],
)
def test_own_runs_of_0_2_0_are_found_unless_training_has_changed(
    tmp_path, monkeypatch, flags, repeated
):
    monkeypatch.chdir(shutil.copytree(OWN, tmp_path / "copy"))
    files = "--edges edges.csv --labels labels.csv --features features.csv --out ."
    assert main(["benchmark", *files.split(), *flags.split(), "--runs", "1"]) == 0
    assert len(list(Path("runs").iterdir())) == 4 + repeated


def test_only_the_models_whose_first_matrix_has_changed_get_new_keys(tmp_path):
    for model in ("gcn", "gat", "ngcn"):
        Trials(Runner(tmp_path)).complete(trials(1, model=model, decay="first"))
    keys = [json.loads(path.read_text())["key"] for path in (tmp_path / "runs").iterdir()]
    revisions = {key["settings"]["model"]: key.get("revision") for key in keys}
    assert revisions == {"gcn": None, "gat": 1, "ngcn": 1}
