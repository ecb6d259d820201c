"""Models that a release saved predict what they predicted then."""

import pandas as pd
import pytest

from fastppr.cli import main


@pytest.mark.parametrize("name", ["trained", "spread"])
def test_saved_models(folder, name, tmp_path):
    features = ["--features", str(folder / "features.csv")] if name == "trained" else []
    files = ["--edges", str(folder / "edges.csv"), "--predictions", str(tmp_path / "out.csv")]
    assert main(["predict", str(folder / f"{name}.model"), *files, *features]) == 0
    got, wanted = (
        pd.read_csv(path, index_col="node").sort_index()
        for path in (tmp_path / "out.csv", folder / f"{name}.csv")
    )
    assert got.label.to_dict() == wanted.label.to_dict()
    assert got.confidence.to_dict() == pytest.approx(wanted.confidence.to_dict(), abs=2e-4)
