"""Training on "cuda" as users do it: on a real GPU if there is one, or else on the pretend one."""

import copy

import pytest
import torch

from fastppr import data, models, training
from fastppr._core.device import Replayed
from fastppr.graph import Graph, operator_of
from fastppr.settings import MODELS, settings_for

CAPTURABLE = [
    name for name in MODELS if getattr(models.build(settings_for(name), 2, 2), "capturable", 0)
]
EPOCHS = Replayed.WARM_UPS + 2


@pytest.fixture(scope="module")
def small():
    return data.load("demo").subgraph(torch.arange(0, 2500, 16).numpy())


def fitted(model, inputs, dataset, settings):
    torch.manual_seed(1)
    training.fit(model, inputs, dataset.labels, range(40), range(40, 80), settings)
    return training.predict(model, inputs).cpu()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_trains_on_a_gpu_as_on_the_cpu(machine, small, name):
    """The pretend GPU draws from the CPU's generator, so even the dropout masks agree."""
    settings = settings_for(name, max_epochs=EPOCHS, hidden=4)
    on_cpu = models.build(settings, small.num_features, small.num_classes)
    on_gpu = copy.deepcopy(on_cpu).to("cuda")
    got = fitted(on_gpu, training.model_inputs(small, "cuda"), small, settings)
    assert machine.replays == (EPOCHS - Replayed.WARM_UPS) * (name in CAPTURABLE)
    wanted = fitted(on_cpu, training.model_inputs(small), small, settings)
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4)


def test_a_block_of_epochs_waits_once(machine, small):
    inputs, waits = training.model_inputs(small, "cuda"), []
    for epochs in (EPOCHS, 16, 17):
        settings = settings_for("mlp", max_epochs=epochs, hidden=4)
        model = models.build(settings, small.num_features, small.num_classes).to("cuda")
        machine.reset_counts()
        fitted(model, inputs, small, settings)
        waits.append(len(machine.waits))
    assert waits == [waits[0], waits[0], waits[0] + 1]


def test_a_graph_is_reordered_before_its_epoch_is_captured(gpu):
    ring = torch.randperm(9000, device="cuda")
    graph, x = Graph(torch.stack([ring, ring.roll(1)])), torch.rand(9000, 2, device="cuda")
    settings = settings_for("gcn", max_epochs=1, hidden=2, stopping="none")
    training.fit(
        models.build(settings, 2, 2).to("cuda"), (x, graph), ring % 2, [0, 1], None, settings
    )
    assert operator_of(graph).structure.sequence is not None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cora_ml_reaches_the_accuracy_of_the_cpu(data_dir):
    dataset, settings = data.load("cora_ml"), settings_for("appnp", max_epochs=1000)
    split = data.paper_split(dataset)
    on_cpu, on_gpu = (
        sum(training.train_and_test(problem, settings, split, seed).accuracy for seed in range(3))
        / 3
        for problem in (training.Problem(dataset, device) for device in ("cpu", "cuda"))
    )
    assert on_gpu > on_cpu - 0.02
