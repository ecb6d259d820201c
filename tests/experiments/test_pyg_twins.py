import pytest
import torch

from fastppr import data, models, training
from fastppr.settings import settings_for

pytest.importorskip("torch_geometric")
from fastppr.experiments import pyg_models


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("name", ["appnp", "gcn", "gat"])
def test_a_twin_with_our_weights_gives_our_logits(name, layers):
    dataset, settings = data.load("demo"), settings_for(name, layers=layers)
    shape = dataset.num_features, dataset.num_classes
    torch.manual_seed(0)
    ours, twin = models.build(settings, *shape), pyg_models.build(settings, *shape)
    assert sum(map(torch.numel, ours.parameters())) == sum(map(torch.numel, twin.parameters()))
    for mine, theirs in zip(getattr(ours, "predictor", ours).layers, twin.layers, strict=True):
        getattr(theirs, "lin", theirs).weight.data.copy_(getattr(mine, "linear", mine).weight.T)
        if name == "gat":
            theirs.att_src.data.copy_(mine.source)
            theirs.att_dst.data.copy_(mine.target)
    expected = training.predict(ours, training.model_inputs(dataset))
    torch.testing.assert_close(training.predict(twin, pyg_models.inputs(dataset)), expected)
