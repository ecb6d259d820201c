"""The scripts in examples/ run, learn, and differ by the two lines that the docs promise."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torch_geometric.datasets
from torch_geometric.data import Data

from fastppr import SparseFeatures

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(EXAMPLES / f"appnp_{name}.py"))


class Generated(list):
    """Stands in for Planetoid: three classes, each with its own words and its own edges."""

    num_classes = 3

    def __init__(self, root, name, transform):
        y, nodes = torch.arange(150) % 3, torch.arange(150)
        x = (torch.rand(150, 60) < 0.02 + 0.2 * (torch.arange(60) % 3 == y[:, None])).float()
        edges = torch.stack([nodes, nodes.roll(3)])
        self.append(transform(Data(x, edges, y=y, train_mask=nodes < 30, test_mask=nodes >= 30)))


def test_the_scripts_differ_in_two_lines():
    before, after = (
        set((EXAMPLES / f"appnp_{name}.py").read_text().splitlines())
        for name in ("before", "after")
    )
    assert before - after == {"from torch_geometric.nn import APPNP"}
    assert after - before == {
        "from fastppr.nn import APPNP, SparseFeatures",
        "data.x = SparseFeatures(data.x)",
    }


@pytest.mark.parametrize("name", ["before", "after"])
def test_the_scripts_learn_a_generated_graph(name, monkeypatch):
    monkeypatch.setattr(torch_geometric.datasets, "Planetoid", Generated)
    names = run(name, monkeypatch, "--epochs", "30")
    assert names["accuracy"] > 0.9
    assert isinstance(names["data"].x, SparseFeatures) == (name == "after")


def test_the_fast_script_learns_cora(data_dir, tmp_path, monkeypatch):
    if not (data_dir / "planetoid").exists():
        pytest.skip("needs Planetoid's raw files in FASTPPR_DATA/planetoid")
    shutil.copytree(data_dir / "planetoid", tmp_path / "Cora" / "raw")
    assert run("after", monkeypatch, "--root", str(tmp_path), "--epochs", "100")["accuracy"] > 0.8
