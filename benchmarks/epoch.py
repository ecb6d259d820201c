"""An epoch, update plus evaluation, of our models against the same models in PyG.

    python -m benchmarks.epoch [--datasets cora_ml pubmed] [--models appnp gcn gat] [--device cuda]

Both sides run in our training loop, so PyG also has fused Adam and only the models differ. PyG gets
sparse features and a cached graph. On a GPU our epoch is captured, as it is in training.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch

from fastppr import data, models, training
from fastppr.experiments import pyg_models
from fastppr.settings import Settings, settings_for
from fastppr.training.epoch import Epoch
from fastppr.training.schedule import captured_if_possible

from .measure import Table, race

WARM_UP_EPOCHS = 5  # past caching, reordering and capture


def warm_epoch(
    dataset: data.Dataset, settings: Settings, build: Any, inputs: Any, device: str
) -> Callable[[], Any]:
    torch.manual_seed(0)
    model = build(settings, dataset.num_features, dataset.num_classes).to(device)
    train, stopping, _ = data.paper_split(dataset)
    nodes = (torch.as_tensor(ids, device=device) for ids in (dataset.labels, train, stopping))
    epoch = captured_if_possible(Epoch(model, inputs, *nodes, settings), model, inputs)
    for _ in range(WARM_UP_EPOCHS):
        epoch()
    return epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", nargs="+", default=["cora_ml", "pubmed"])
    parser.add_argument("--models", nargs="+", choices=["appnp", "gcn", "gat"], default=["appnp"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=15, help="turns that each side takes")
    args = parser.parse_args()

    print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} threads")
    table = Table("dataset", "model", "fastppr, ms", "PyG, ms", "ratio ×")
    for dataset in map(data.load, args.datasets):
        sides = {
            "ours": (models.build, training.model_inputs(dataset, args.device)),
            "pyg": (pyg_models.build, pyg_models.inputs(dataset, args.device)),
        }
        for model in args.models:
            settings = settings_for(model, dataset.name)
            epochs = {k: warm_epoch(dataset, settings, *v, args.device) for k, v in sides.items()}
            ms = race(epochs, args.rounds)
            table.add(dataset.name, model, ms["ours"], ms["pyg"], ms["pyg"] / ms["ours"])


if __name__ == "__main__":
    main()
