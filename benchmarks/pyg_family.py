"""The classes of `fastppr.pyg` against PyG's own, each doing its whole job.

PyG's side is the better of an edge_index and a CSR matrix. Run `python -m benchmarks.pyg_family`.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

import fastppr.pyg

from .measure import Call, Table, check, race
from .two_lines import load

BATCH = 8192
# Takes the module that holds the classes, and the graph. Returns a call to check and one to time.
Job = Callable[[Any, Tensor], tuple[Call, Call]]


def gowalla() -> tuple[Tensor, int, int]:
    """The visits [2, E] from users to places, and the counts of users and of all nodes."""
    file = np.load(Path(os.environ["FASTPPR_DATA"], "gowalla.npz"))
    parts = [file[f"adj_{part}"] for part in ("data", "indices", "indptr", "shape")]
    visits = sp.csr_array(tuple(parts[:3]), parts[3]).tocoo()
    edges = torch.from_numpy(np.stack([visits.row, visits.col])).long()
    return edges, int(file["num_users"]), visits.shape[0]


def lightgcn(visits: Tensor, users: int, nodes: int) -> Job:
    """A step of PyG's example: sample, score, BPR loss, backward and Adam."""

    def job(module: Any, graph: Tensor) -> tuple[Call, Call]:
        model = module.LightGCN(nodes, 64, 3)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.001)

        def step() -> None:
            positive = visits[:, torch.randint(visits.shape[1], (BATCH,))]
            negative = torch.stack([positive[0], torch.randint(users, nodes, (BATCH,))])
            pairs = torch.cat([positive, negative], 1)
            optimizer.zero_grad()
            model.recommendation_loss(*model(graph, pairs).chunk(2), pairs.unique()).backward()
            optimizer.step()

        return torch.no_grad()(lambda: model.get_embedding(graph)), step

    return job


def convolution(name: str, data: Data, **options: Any) -> Job:
    """An update and an evaluation, on dense features."""

    def job(module: Any, graph: Tensor) -> tuple[Call, Call]:
        conv = getattr(module, name)(data.num_features, int(data.y.max()) + 1, **options)
        optimizer = torch.optim.Adam(conv.parameters(), lr=0.2)
        evaluate = torch.no_grad()(lambda: conv(data.x, graph))

        def epoch() -> None:
            optimizer.zero_grad()
            F.cross_entropy(conv(data.x, graph)[::20], data.y[::20]).backward()
            optimizer.step()
            evaluate()

        return evaluate, epoch

    return job


def labels(name: str, data: Data) -> Job:
    """50 steps for each stage, with every tenth node known."""
    known = torch.arange(data.num_nodes) % 10 == 0
    soft = torch.randn(data.num_nodes, int(data.y.max()) + 1).softmax(1)

    def job(module: Any, graph: Tensor) -> tuple[Call, Call]:
        spread, post = module.LabelPropagation(50, 0.9), module.CorrectAndSmooth(50, 0.8, 50, 0.8)
        if name == "LabelPropagation":
            return (lambda: spread(data.y, graph, known),) * 2
        return (lambda: post(soft, data.y[known], known, graph),) * 2

    return job


def compare(job: Job, edge_index: Tensor, nodes: int, rounds: int) -> tuple[float, ...]:
    matrix = to_torch_csr_tensor(edge_index.flip(0), size=nodes)
    sides = {"edges": (pyg, edge_index), "CSR": (pyg, matrix), "ours": (fastppr.pyg, edge_index)}
    calls = {}
    for name, arguments in sides.items():
        torch.manual_seed(0)
        calls[name] = job(*arguments)
    check({name: pair[0] for name, pair in calls.items()})
    *theirs, ours = race({name: pair[1] for name, pair in calls.items()}, rounds).values()
    return *theirs, ours, theirs[0] / ours, min(theirs) / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    warnings.filterwarnings("ignore", ".*[Ss]parse")
    columns = ("PyG edge_index ms", "PyG CSR ms", "fastppr ms", "edge_index ×", "PyG's best ×")
    table = Table("job", *columns)
    visits, users, nodes = gowalla()
    job = lightgcn(visits, users, nodes)
    table.add("LightGCN, Gowalla", *compare(job, to_undirected(visits), nodes, rounds))
    data = load("pubmed")
    jobs = {
        "SGConv, K=2": convolution("SGConv", data, K=2),
        "SGConv, K=2, cached": convolution("SGConv", data, K=2, cached=True),
        "SSGConv, K=8": convolution("SSGConv", data, K=8, alpha=0.05),
        "LabelPropagation": labels("LabelPropagation", data),
        "CorrectAndSmooth": labels("CorrectAndSmooth", data),
    }
    for name, job in jobs.items():
        table.add(f"{name}, PubMed", *compare(job, data.edge_index, data.num_nodes, rounds))


if __name__ == "__main__":
    main()
