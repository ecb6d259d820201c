import pandas as pd
import pytest
from own_examples import EDGES, LABELS, features

from fastppr.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command beside e.csv, l.csv and f.csv, and returns its code, output and errors."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(EDGES, columns=["source", "target"]).to_csv("e.csv", index=False)
    pd.DataFrame(LABELS.items(), columns=["node", "label"]).to_csv("l.csv", index=False)
    features().to_csv("f.csv")

    def run(command):
        code = main(command.split())
        return code, *capsys.readouterr()

    return run
