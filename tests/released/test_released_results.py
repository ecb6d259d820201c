"""A benchmark folder that release 0.1.0 filled is resumed, and none of its runs is repeated."""

import json
import shutil
from pathlib import Path

from fastppr.cli import main

FOLDER = Path(__file__).parent / "0.1.0" / "results"


def test_stored_runs_are_found_again(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "results")
    options = "--datasets demo --models appnp --runs 2 --max-epochs 20 --no-timing"
    assert main(["benchmark", *options.split(), "--out", str(folder)]) == 0

    def runs(root):
        return {path.name: path.read_bytes() for path in root.glob("runs/*")}

    assert runs(folder) == runs(FOLDER)
    (row,) = json.loads((folder / "benchmark.json").read_text())["rows"]
    assert (row["runs"], row["accuracy"]["mean"]) == (2, 0.346)
