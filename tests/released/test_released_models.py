"""Models that release 0.1.0 saved predict what they predicted then."""

from pathlib import Path

import pandas as pd
import pytest

from fastppr.cli import main

FOLDER = Path(__file__).parent / "0.1.0"


@pytest.mark.parametrize("name", ["trained", "spread"])
def test_saved_models(name, tmp_path):
    features = ["--features", str(FOLDER / "features.csv")] if name == "trained" else []
    files = ["--edges", str(FOLDER / "edges.csv"), "--predictions", str(tmp_path / "out.csv")]
    assert main(["predict", str(FOLDER / f"{name}.model"), *files, *features]) == 0
    got, wanted = (
        pd.read_csv(path, index_col="node").sort_index()
        for path in (tmp_path / "out.csv", FOLDER / f"{name}.csv")
    )
    assert got.label.to_dict() == wanted.label.to_dict()
    assert got.confidence.to_dict() == pytest.approx(wanted.confidence.to_dict(), abs=2e-4)
