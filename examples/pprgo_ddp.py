"""PPRGo on several processes, each of which trains on its own share of the labelled nodes.

    torchrun --standalone --nproc-per-node 2 examples/pprgo_ddp.py [--dataset demo] [--epochs 200]

A rank reads only the neighbourhoods of its own nodes, so the ranks exchange nothing but gradients.
With memory-mapped features, the ranks of one machine would also share one copy of those.
"""

import argparse

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import fastppr
from fastppr import data, models, training
from fastppr.settings import settings_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="demo")
    parser.add_argument("--epochs", type=int, default=200)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    dataset = data.load(args.dataset)
    inputs = dataset.features, fastppr.Graph(dataset.adjacency)
    split = data.paper_split(dataset)

    # Every update waits for all ranks, so the shares must be equally large. The first nodes are
    # used twice where the count does not divide evenly.
    size = -(-len(split.train) // ranks)
    share = split.train.take(range(rank, size * ranks, ranks), mode="wrap")

    torch.manual_seed(rank)  # The dropout masks differ, but all start from rank 0's weights.
    network = models.MLP(dataset.num_features, dataset.num_classes)
    model = models.PPRGo(DistributedDataParallel(network), batch_size=32)
    # All ranks have the same weights and the same stopping nodes, so they stop together.
    settings = settings_for("pprgo", weight_decay=5e-4, max_epochs=args.epochs)
    fitted = training.fit(model, inputs, dataset.labels, share, split.stopping, settings)

    predictions = training.predict(models.PPRGo(network), inputs).argmax(1).numpy()
    accuracy = training.accuracy(predictions[split.test], dataset.labels[split.test])
    for turn in range(ranks):
        if turn == rank:
            print(
                f"rank {rank} trained on {len(share)} nodes: best epoch {fitted.best_epoch}, "
                f"test accuracy {accuracy:.2%}",
                flush=True,
            )
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
