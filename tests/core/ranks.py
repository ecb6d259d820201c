"""What each of three ranks checks under torchrun; see test_distributed.py."""

import datetime

import pytest
import torch
import torch.distributed as dist
from support import random_edges

import fastppr
from fastppr.distributed import appnp

on_gpus = torch.cuda.device_count() >= 3
dist.init_process_group("nccl" if on_gpus else "gloo", timeout=datetime.timedelta(minutes=10))
rank, ranks = dist.get_rank(), dist.get_world_size()
device = f"cuda:{rank}" if on_gpus else "cpu"
if on_gpus:
    torch.cuda.set_device(device)


def mine(x, rank=rank, ranks=ranks):
    return x.tensor_split(ranks)[rank]


# Uneven splits, fewer columns than ranks, fewer rows than ranks, and no columns.
for n, width, dropout, dtype in (
    (50, 16, 0, torch.float32),
    (31, 7, 0.5, torch.float64),
    (20, 2, 0.5, torch.float32),
    (20, 5, 0, torch.bfloat16),
    (2, 4, 0, torch.float32),
    (9, 0, 0, torch.float32),
):
    torch.manual_seed(0)
    graph = fastppr.Graph(random_edges(n, 4 * n, device), n, torch.rand(4 * n).to(device))
    h, grad = torch.randn(2, n, width).to(device, dtype)
    whole, local = h.clone().requires_grad_(), mine(h).clone().requires_grad_()
    torch.manual_seed(0)
    wanted = fastppr.appnp(whole, graph, 4, 0.2, dropout)
    wanted.backward(grad)
    torch.manual_seed(rank)  # the first rank's generator decides
    z = appnp(local, graph, 4, 0.2, dropout)
    assert torch.equal(z, mine(wanted))
    z.mul_(1).backward(mine(grad))
    assert torch.equal(local.grad, mine(whole.grad))

torch.manual_seed(0)
graph, other = (fastppr.Graph(random_edges(9, 30, device), 9) for _ in range(2))
h = torch.randn(9, 4).to(device)
good = {"h_local": mine(h), "graph": graph, "K": 3, "dropout": 0.5}
for message, change in (
    ("disagree on K: 3 on rank 0, 4 on rank 1", {"K": 4}),
    ("disagree on alpha", {"alpha": 0.2}),
    ("disagree on seed", {"seed": 1}),
    ("disagree on the graph", {"graph": other}),
    ("disagree on the width", {"h_local": mine(h)[:, :3]}),
    ("disagree on the dtype", {"h_local": mine(h).double()}),
    ("disagree on the need for a gradient", {"h_local": mine(h).requires_grad_()}),
    (r"on rank 1: h_local must have shape \[3, F\]", {"h_local": h}),
    ("on rank 1: K must be between", {"K": -1}),
):
    with pytest.raises(ValueError, match=message):
        appnp(**(good | change if rank == 1 else good))

pair = dist.new_group([1, 2])
if rank > 0:
    z = appnp(mine(h, rank - 1, 2), graph, group=pair)
    assert torch.equal(z, mine(fastppr.appnp(h, graph), rank - 1, 2))
# Unlike a barrier, this holds no earlier tensors that gloo would free while Python shuts it down.
finished = torch.ones(1, device=device)
dist.all_reduce(finished)
print(f"rank {rank} passed\n", end="")
del pair
dist.destroy_process_group()
