"""Trains APPNP with DistributedDataParallel; each rank holds some nodes' features and labels.

torchrun --standalone --nproc-per-node 3 examples/appnp_ddp.py
"""

import gc
import os

import torch
import torch.distributed as dist
import torch.distributed.nn  # imported later, by DDP, it would keep the process group alive
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel

import fastppr


def train(device: torch.device) -> torch.Tensor:
    """Returns this rank's share of the test accuracy."""
    rank, ranks = dist.get_rank(), dist.get_world_size()

    dataset = fastppr.data.load("demo")
    split = fastppr.data.paper_split(dataset)
    graph = fastppr.Graph(dataset.adjacency).to(device)
    mine = torch.arange(dataset.num_nodes).tensor_split(ranks)[rank]
    x = torch.tensor(dataset.features[mine.numpy()].toarray(), device=device)
    y = torch.tensor(dataset.labels[mine.numpy()], device=device)
    labelled = torch.isin(mine, torch.tensor(split.train)).to(device)
    test = torch.isin(mine, torch.tensor(split.test)).to(device)

    torch.manual_seed(0)
    layers = (
        torch.nn.Linear(x.shape[1], 64),
        torch.nn.ReLU(),
        torch.nn.Linear(64, dataset.num_classes),
    )
    predictor = DistributedDataParallel(torch.nn.Sequential(*layers).to(device))
    optimizer = torch.optim.Adam(predictor.parameters(), lr=0.01, weight_decay=5e-4)

    for _ in range(100):
        optimizer.zero_grad()
        logits = fastppr.distributed.appnp(predictor(x), graph, K=10, alpha=0.1, dropout=0.5)
        # DDP averages the ranks' gradients, so this makes the mean over all training nodes.
        loss = (
            F.cross_entropy(logits[labelled], y[labelled], reduction="sum")
            * ranks
            / len(split.train)
        )
        loss.backward()
        optimizer.step()

    with torch.no_grad():
        logits = fastppr.distributed.appnp(predictor(x), graph, K=10, alpha=0.1)
    return (logits.argmax(1) == y)[test].sum() / len(split.test)


on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
if on_gpus:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpus else "gloo")
accuracy = train(device)
gc.collect()  # DDP must let go of the process group, or its threads outlive the interpreter
dist.all_reduce(accuracy)
if dist.get_rank() == 0:
    print(f"test accuracy {accuracy:.3f}")
dist.destroy_process_group()
