"""Pickles and programs that a release wrote open, and give the results that they gave then."""

from pathlib import Path

import pytest
import torch

import fastppr.nn


@pytest.fixture(scope="module")
def inputs(folder):
    return torch.load(folder / "inputs.pt", weights_only=True)


@pytest.fixture(scope="module")
def modules(folder):
    return torch.load(folder / "modules.pt", weights_only=False)


def test_a_graph_and_sparse_features(inputs):
    assert torch.equal(inputs["graph"].edges.long(), inputs["edges"])
    z = fastppr.appnp(inputs["x"], inputs["graph"], 3, 0.2)
    matrix = fastppr.reference.adjacency(inputs["edges"], 30, inputs["graph"].edge_weight)
    assert inputs["graph"].edge_weight.std() > 0
    torch.testing.assert_close(z, fastppr.reference.appnp(inputs["x"], matrix.float(), 3, 0.2))
    torch.testing.assert_close(fastppr.sparse_linear(inputs["sparse"], torch.eye(6)), inputs["x"])


@pytest.mark.parametrize("features", ["x", "sparse"])
@pytest.mark.parametrize("name", ["appnp", "ppnp", "gcn", "gat"])
def test_pickled_models(inputs, modules, name, features):
    logits = modules["models"][name].eval()(inputs[features], inputs["graph"])
    torch.testing.assert_close(logits, inputs["expected"][name])


@pytest.mark.parametrize("name", ["nn", "pyg"])
def test_pickled_layers(inputs, modules, name):
    z = modules["layers"][name](inputs["x"], inputs["edges"])
    torch.testing.assert_close(z, inputs["expected"]["layer"])


@pytest.mark.parametrize(
    "load",
    [
        lambda folder: torch.jit.load(folder / "scripted.pt"),
        pytest.param(
            lambda folder: torch.export.load(folder / "exported.pt2").module(),
            marks=pytest.mark.skipif(torch.__version__ < "2.11", reason="torch's format is newer"),
        ),
    ],
    ids=["scripted", "exported"],
)
def test_programs(folder, inputs, load):
    x = inputs["x"].clone().requires_grad_()
    z = load(folder)(x, inputs["edges"])
    torch.testing.assert_close(z, inputs["expected"]["layer"])
    wanted = fastppr.nn.APPNP(3, 0.2)(x, inputs["edges"])
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (z, wanted)))


def test_named_graphs_and_densely_held_features():
    inputs = torch.load(Path(__file__).parent / "0.2.0" / "inputs.pt", weights_only=True)
    scores, names = fastppr.top_pagerank(inputs["named"], ["n3"], 5)
    assert names == [["n3", "n1", "n22", "n12", "n9"]]
    torch.testing.assert_close(scores, inputs["expected"]["ranked"][0])
    assert torch.equal(inputs["dense"].to_dense(), inputs["x"])
