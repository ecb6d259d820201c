import json
from dataclasses import replace

import pytest
from scipy.stats import ttest_rel

from fastppr.cli import main
from fastppr.cli.study import SUMMARIES
from fastppr.experiments import markdown as tables
from fastppr.experiments import studies

PNG = b"\x89PNG"


def benchmark(out, *flags):
    return ["benchmark", "--datasets", "demo", "--out", str(out), "--epochs", "8", *flags]


def rows_of(path):
    return json.loads(path.read_text(encoding="utf-8"))["rows"]


def test_benchmark_reports_scores_and_pairs_the_shared_runs(tmp_path, capsys):
    flags = ["--models", "appnp", "mlp", "--runs", "3", "appnp=4", "-K", "3", "--no-timing"]
    assert main(benchmark(tmp_path, *flags)) == 0
    appnp, mlp = rows_of(tmp_path / "benchmark.json")
    ours, theirs = ([run["accuracy"] for run in row["results"]] for row in (appnp, mlp))
    assert (len(ours), len(theirs)) == (4, 3)
    assert (appnp["settings"]["K"], mlp["settings"]["K"]) == (3, 10)
    assert appnp["accuracy"]["mean"] == pytest.approx(sum(ours) / 4)
    assert mlp["p_values"]["appnp"] == pytest.approx(ttest_rel(ours[:3], theirs).pvalue)
    markdown = (tmp_path / "benchmark.md").read_text(encoding="utf-8")
    assert f"{100 * appnp['accuracy']['mean']:.2f} ± " in markdown
    assert markdown in capsys.readouterr().out
    assert (tmp_path / "benchmark.png").read_bytes().startswith(PNG)


def test_the_papers_figure_stands_only_beside_its_own_settings(tmp_path, data_dir):
    command = ["benchmark", "--datasets", "citeseer", "--models", "vanilla-gcn", "--runs", "1"]
    for flags, expected in (([], 73.51), (["--epochs", "2"], None)):
        assert main([*command, "--no-timing", "--out", str(tmp_path), *flags]) == 0
        assert rows_of(tmp_path / "benchmark.json")[0]["published_percent"] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runs", "jk=3"], "--runs names jk"),
        (["--runs", "3", "4"], "two counts"),
        (["--alpha", "2"], "alpha must be"),
        (["--models", "gcn", "--heads", "2"], "heads is for gat, ngcn, not for gcn"),
        (["--datasets", "demo", "nonesuch"], "unknown dataset 'nonesuch'"),
        (["--device", "abacus"], "device 'abacus'"),
    ],
)
def test_bad_flags_are_refused_before_any_run(tmp_path, capsys, flags, message):
    assert main(benchmark(tmp_path / "out", *flags)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def brief_training(monkeypatch):
    real = studies.settings_for
    monkeypatch.setattr(
        studies, "settings_for", lambda *a, **k: replace(real(*a, **k), max_epochs=3)
    )


def test_every_study_writes_its_table_and_plot(tmp_path, brief_training):
    assert main(["study", "all", "--datasets", "demo", "--runs", "1", "--out", str(tmp_path)]) == 0
    for name in SUMMARIES:
        markdown = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
        rows = rows_of(tmp_path / f"{name}.json")
        assert rows and all(f"{100 * row['mean']:.2f}" in markdown for row in rows)
        assert (tmp_path / f"{name}.png").read_bytes().startswith(PNG)


def test_studies_reuse_the_benchmarks_runs(tmp_path, capsys, brief_training):
    flags = ["--models", "appnp", "gcn", "--runs", "1", "--epochs", "3", "--no-timing"]
    assert main(benchmark(tmp_path, *flags)) == 0
    assert main(f"study distance --datasets demo --runs 1 --out {tmp_path}".split()) == 0
    assert "2 of 2 runs are already done" in capsys.readouterr().err
    appnp, gcn = (row["results"][0] for row in rows_of(tmp_path / "benchmark.json"))
    lead = appnp["accuracy_at_2"] - gcn["accuracy_at_2"]
    assert rows_of(tmp_path / "distance.json")[1]["mean"] == pytest.approx(lead)


def test_a_deep_gcn_over_smooths_and_appnp_does_not(tmp_path):
    assert main(["study", "smoothing", "--out", str(tmp_path)]) == 0
    share = {(row["series"], row["x"]): row["mean"] for row in rows_of(tmp_path / "smoothing.json")}
    assert share["GCN", 30] < 0.1 * share["GCN", 1]
    assert share["APPNP", 30] == pytest.approx(share["APPNP", 10], rel=0.1)


def test_smoothing_refuses_a_device_that_it_would_not_use(tmp_path, capsys):
    assert main(["study", "smoothing", "--out", str(tmp_path), "--device", "cuda"]) == 2
    assert "always runs on the CPU" in capsys.readouterr().err


def test_a_single_run_is_reported_without_an_interval(tmp_path):
    assert main(benchmark(tmp_path, "--models", "mlp", "--runs", "1", "--no-timing")) == 0
    (row,) = rows_of(tmp_path / "benchmark.json")
    assert (row["accuracy"]["low"], row["accuracy"]["high"]) == (None, None)
    assert "±" not in (tmp_path / "benchmark.md").read_text(encoding="utf-8")


def test_table_cells_stay_text():
    text = tables.table("a|b <i> _x_", {"two\nlines": {"cora_ml": "1", "empty": ""}}).lstrip()
    assert text.splitlines()[0] == r"| a\|b \<i\> \_x\_ | cora_ml |"
    assert len(text.splitlines()) == 3
