import json
import subprocess
import sys

import numpy as np
import pytest

from fastppr.cli import main


def test_json_output_is_one_object_and_progress_goes_elsewhere(capsys):
    assert main(["train", "demo", "--runs", "2", "--max-epochs", "30", "-K", "5", "--json"]) == 0
    out, err = capsys.readouterr()
    report = json.loads(out)
    accuracies = [run["accuracy"] for run in report["results"]]
    assert 0.6 < report["accuracy"] == pytest.approx(np.mean(accuracies))
    margin = 12.7062 * abs(accuracies[0] - accuracies[1]) / 2  # Student's t for two runs
    interval = np.clip(report["accuracy"] + np.array([-margin, margin]), 0, 1)
    assert report["accuracy_interval"] == pytest.approx(interval, abs=1e-5)
    assert report["ms_per_epoch"] > 0 and report["settings"]["K"] == 5
    assert "2/2 demo appnp run 2: accuracy" in err


@pytest.mark.parametrize(
    ("flags", "note"),
    [
        ("--max-epochs 3", "--max-epochs 3 ended the run"),
        ("--max-epochs 3 --runs 2", "--max-epochs 3 ended 2 of 2 runs"),
        ("--max-epochs 3 --stopping none", None),
        ("--patience 1 --lr 1", None),
    ],
)
def test_a_run_that_the_cap_ended_says_so(capsys, flags, note):
    assert main(["train", "demo", *flags.split()]) == 0
    err = capsys.readouterr().err
    assert note in err if note else "--max-epochs" not in err


def test_the_last_line_has_the_mean_and_its_interval(capsys):
    assert main(["train", "demo", "--model", "vanilla-gcn", "--runs", "2", "--epochs", "3"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("vanilla-gcn on demo: test accuracy") and "95% interval" in out


def test_appnp_reaches_the_papers_accuracy_on_cora_ml(data_dir, capsys):
    assert main(["train", str(data_dir / "cora_ml.npz"), "--json"]) == 0
    assert 0.82 < json.loads(capsys.readouterr().out)["accuracy"] < 0.88


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nonesuch"], "unknown dataset 'nonesuch'"),
        (["nonesuch.npz"], "No such file"),
        (["demo", "--alpha", "2"], "alpha must be in [0, 1], got 2.0"),
        (["demo", "--device", "cuda:99"], "device 'cuda:99' is not available"),
        (["edges.csv"], "give an edge list as --edges"),
        (["demo", "--model", "gcn", "--alpha", "0.2"], "alpha is for appnp, ppnp"),
        (["demo", "--stopping", "none", "--patience", "5"], "patience has no effect"),
        (["demo", "--layers", "1", "--hidden", "5"], "hidden has no effect"),
        (["demo", "--hidden", str(10**15)], "allocate"),
        (["demo", "--layers", str(10**20)], "cannot fit"),
        (["demo", "--seed", "-1"], "seed must be"),
        (["demo", "--lr", "1e30"], "lower the learning rate"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(capsys, arguments, message):
    assert main(["train", *arguments, "--json"]) == 2
    out, err = capsys.readouterr()
    assert out == "" and message in err.splitlines()[-1]


def test_info_reports_the_build(capsys):
    assert main(["info", "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert isinstance(info["cuda_architectures"], list) and info["threading"]
    assert main(["info"]) == 0
    assert info["instruction_set"] in capsys.readouterr().out


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fastppr", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--alpha" in result.stdout and "fastppr.settings" in imported
    assert not imported & {"torch", "numpy", "scipy"}


def test_threads_are_set_or_refused(capsys):
    assert main(["info", "--json", "--threads", "3"]) == 0
    assert json.loads(capsys.readouterr().out)["threads"] == 3
    with pytest.raises(SystemExit):
        main(["train", "demo", "--threads", "0"])
    assert "from 1 to 1024, got '0'" in capsys.readouterr().err
