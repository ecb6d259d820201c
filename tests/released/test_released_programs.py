"""Pickles and programs that release 0.1.0 wrote open, and give the results that they gave then."""

from pathlib import Path

import pytest
import torch

import fastppr.nn

FOLDER = Path(__file__).parent / "0.1.0"


@pytest.fixture(scope="module")
def inputs():
    return torch.load(FOLDER / "inputs.pt", weights_only=True)


@pytest.fixture(scope="module")
def modules():
    return torch.load(FOLDER / "modules.pt", weights_only=False)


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
        lambda: torch.jit.load(FOLDER / "scripted.pt"),
        lambda: torch.export.load(FOLDER / "exported.pt2").module(),
    ],
    ids=["scripted", "exported"],
)
def test_programs(inputs, load):
    x = inputs["x"].clone().requires_grad_()
    z = load()(x, inputs["edges"])
    torch.testing.assert_close(z, inputs["expected"]["layer"])
    wanted = fastppr.nn.APPNP(3, 0.2)(x, inputs["edges"])
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (z, wanted)))
