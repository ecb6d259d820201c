"""Whole epochs of ordinary PyG scripts, before and after the two changed lines.

An epoch is an update and an evaluation, with the script's own loop and torch's default Adam.
Run `python -m benchmarks.two_lines --help` for the parts.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.stats
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.data import Data

import fastppr

from .measure import Call, Table, check, race

GRAPHS = ("cora", "citeseer", "pubmed", "cora_ml", "ms_academic")
LABELS_PER_CLASS = 20


class PredictThenPropagate(torch.nn.Module):
    """The model of PyG's APPNP script."""

    def __init__(
        self, features: int, classes: int, layer: type = pyg.APPNP, dropout: type = torch.nn.Dropout
    ) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Linear(features, 64), torch.nn.Linear(64, classes)
        self.dropout, self.propagate = dropout(0.5), layer(K=10, alpha=0.1)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.relu(self.first(self.dropout(x)))
        return self.propagate(self.second(self.dropout(x)), edge_index)


class TwoLayers(torch.nn.Module):
    def __init__(
        self, first: torch.nn.Module, second: torch.nn.Module, p: float, activation: Callable
    ) -> None:
        super().__init__()
        self.first, self.second, self.p, self.activation = first, second, p, activation

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.activation(self.first(F.dropout(x, self.p, self.training), edge_index))
        return self.second(F.dropout(x, self.p, self.training), edge_index)


def narrow(layer: type, features: int, classes: int) -> TwoLayers:
    return TwoLayers(layer(features, 16), layer(16, classes), 0.5, F.relu)


def eight_heads(features: int, classes: int) -> TwoLayers:
    """The model of PyG's GAT example."""
    first = pyg.GATConv(features, 8, heads=8, dropout=0.6)
    return TwoLayers(first, pyg.GATConv(64, classes, dropout=0.6), 0.6, F.elu)


FAST_APPNP = partial(PredictThenPropagate, layer=fastppr.nn.APPNP)
WITH_DROPOUT = partial(FAST_APPNP, dropout=fastppr.nn.Dropout)
MODELS = {
    "gcn": partial(narrow, pyg.GCNConv),
    "gat": partial(narrow, pyg.GATConv),
    "gat-8-heads": eight_heads,
    "sage": partial(narrow, pyg.SAGEConv),
}


def load(name: str) -> Data:
    """Dense features whose rows sum to 1, as PyG's scripts have them."""
    dataset = fastppr.data.load(name)
    matrix = dataset.adjacency.tocoo()
    x = F.normalize(torch.from_numpy(dataset.features.astype(np.float32).toarray()), p=1)
    edge_index = torch.from_numpy(np.stack([matrix.row, matrix.col])).long()
    return Data(x=x, edge_index=edge_index, y=torch.as_tensor(dataset.labels).long())


class Script:
    """A model with its optimiser and split, all drawn from `seed`."""

    def __init__(self, make: Callable, data: Data, x: Tensor, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.x, self.edge_index, self.y = x, data.edge_index, data.y
        order, classes = torch.randperm(data.num_nodes), int(data.y.max()) + 1
        self.known = torch.zeros(data.num_nodes, dtype=torch.bool)
        for label in range(classes):
            self.known[order[data.y[order] == label][:LABELS_PER_CLASS]] = True
        self.model = make(data.num_features, classes)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.01, weight_decay=5e-4)

    def update(self) -> None:
        self.model.train()
        self.optimizer.zero_grad()
        logits = self.model(self.x, self.edge_index)
        F.cross_entropy(logits[self.known], self.y[self.known]).backward()
        self.optimizer.step()

    @torch.no_grad()
    def logits(self) -> Tensor:
        return self.model.eval()(self.x, self.edge_index)

    def accuracy(self) -> float:
        return 100 * float((self.logits().argmax(1) == self.y)[~self.known].float().mean())

    def epoch(self) -> float:
        self.update()
        return self.accuracy()


def sides(model: str, data: Data) -> dict[str, tuple[Callable, Tensor]]:
    """The model and features of each variant. The first is PyG's own."""
    wrapped = fastppr.SparseFeatures(data.x)
    if model != "appnp":
        return {"PyG": (MODELS[model], data.x), "wrapped": (MODELS[model], wrapped)}
    return {
        "PyG": (PredictThenPropagate, data.x),
        "import only": (FAST_APPNP, data.x),
        "two lines": (FAST_APPNP, wrapped),
        "and Dropout": (WITH_DROPOUT, wrapped),
    }


def time_epochs(variants: dict[str, tuple[Callable, Tensor]], data: Data, rounds: int) -> list:
    scripts = {name: Script(make, data, x) for name, (make, x) in variants.items()}
    check({name: script.logits for name, script in scripts.items()})
    epochs: dict[str, Call] = {name: script.epoch for name, script in scripts.items()}
    return list(race(epochs, rounds).values())


def speed(options: argparse.Namespace) -> None:
    for model in options.models:
        table = None
        for name in options.graphs:
            data = load(name)
            variants = sides(model, data)
            columns = [f"{side} ms" for side in variants]
            table = table or Table(model, *columns, *[f"{side} ×" for side in list(variants)[1:]])
            before, *after = time_epochs(variants, data, options.rounds)
            table.add(name, before, *after, *[before / ms for ms in after])
        table.summarise()


def dense(options: argparse.Namespace) -> None:
    """APPNP on generated features [N, 256], from mostly zeros to none, on the last graph."""
    data = load(options.graphs[-1])
    table = Table("nonzero", "PyG ms", "import ms", "and wrapped ms", "and Dropout ms", "both ms")
    for density in (0.1, 0.24, 0.3, 1.0):
        shape = (data.num_nodes, 256)
        data.x = torch.randn(shape).where(torch.rand(shape) < density, 0)
        wrapped = fastppr.SparseFeatures(data.x)
        variants = {
            "PyG": (PredictThenPropagate, data.x),
            "import": (FAST_APPNP, data.x),
            "wrapped": (FAST_APPNP, wrapped),
            "Dropout": (WITH_DROPOUT, data.x),
            "both": (WITH_DROPOUT, wrapped),
        }
        table.add(f"{density:.0%}", *time_epochs(variants, data, options.rounds))


def accuracy(options: argparse.Namespace) -> None:
    """Accuracy on the unlabelled nodes after the last epoch, with 95% intervals over the seeds."""
    table = Table("model", "graph", "PyG", "changed")
    for model in options.models:
        for name in options.graphs:
            data, cells = load(name), []
            variants = sides(model, data)
            for make, x in (variants["PyG"], variants.get("two lines") or variants["wrapped"]):
                scores = []
                for seed in range(options.seeds):
                    script = Script(make, data, x, seed)
                    for _ in range(options.epochs):
                        script.update()
                    scores.append(script.accuracy())
                margin = scipy.stats.t.ppf(0.975, len(scores) - 1) * scipy.stats.sem(scores)
                cells.append(f"{statistics.mean(scores):.1f} ± {margin:.1f}")
            table.add(model, name, *cells)


def main() -> None:
    parts = {part.__name__: part for part in (speed, dense, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="?", default="speed")
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument(
        "--models", nargs="+", choices=["appnp", *MODELS], default=["appnp", "gcn", "gat"]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
