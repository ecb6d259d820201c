"""A benchmark folder that a release filled is resumed, and none of its runs is repeated."""

import json
import shutil

from fastppr.cli import main


def test_stored_runs_are_found_again(folder, tmp_path):
    copy = shutil.copytree(folder / "results", tmp_path / "results")
    options = "--datasets demo --models appnp --runs 2 --max-epochs 20 --no-timing"
    assert main(["benchmark", *options.split(), "--out", str(copy)]) == 0

    def runs(root):
        return {path.name: path.read_bytes() for path in root.glob("runs/*")}

    assert runs(copy) == runs(folder / "results")
    (row,) = json.loads((copy / "benchmark.json").read_text())["rows"]
    assert (row["runs"], row["accuracy"]["mean"]) == (2, 0.346)
