"""An epoch, update plus evaluation, of our models against the same models in PyG.

    python -m benchmarks.epoch [--datasets cora_ml pubmed] [--models appnp gcn gat] [--device cuda]

Both sides run in our training loop and are timed as `fastppr benchmark` times them, but they take
turns. PyG gets sparse features and a cached graph. On a GPU our epoch is captured, as in training.
"""

import argparse

import torch

from fastppr import data
from fastppr.experiments import cost
from fastppr.settings import settings_for

from .measure import Table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", nargs="+", default=["cora_ml", "pubmed"])
    parser.add_argument("--models", nargs="+", choices=cost.PYG_MODELS, default=["appnp"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    args = parser.parse_args()

    print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} threads")
    table = Table("dataset", "model", "fastppr, ms", "PyG, ms", "ratio ×")
    for dataset in map(data.load, args.datasets):
        for model in args.models:
            settings = settings_for(model, dataset.name)
            turns = [
                cost.measure(dataset, settings, args.device, pyg=pyg)["ms_per_epoch"]
                for pyg in (False, True) * args.rounds
            ]
            ours, theirs = min(turns[::2]), min(turns[1::2])
            table.add(dataset.name, model, ours, theirs, theirs / ours)


if __name__ == "__main__":
    main()
