"""APPNP on Cora. appnp_before.py and appnp_after.py differ in two lines. Both need PyG."""

import argparse
import time

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import NormalizeFeatures

from fastppr.nn import APPNP, SparseFeatures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--root", default="data", help="where PyG keeps or downloads the dataset")
parser.add_argument("--epochs", type=int, default=200)
options = parser.parse_args()

torch.manual_seed(0)
dataset = Planetoid(options.root, "Cora", transform=NormalizeFeatures())
data = dataset[0]
data.x = SparseFeatures(data.x)


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Linear(data.num_features, 64)
        self.second = torch.nn.Linear(64, dataset.num_classes)
        self.propagate = APPNP(K=10, alpha=0.1)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        x = F.relu(self.first(F.dropout(x, 0.5, self.training)))
        x = self.second(F.dropout(x, 0.5, self.training))
        return self.propagate(x, edge_index)


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
start = time.perf_counter()
for _ in range(options.epochs):
    model.train()
    optimizer.zero_grad()
    logits = model(data.x, data.edge_index)
    F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()

    model.eval()
    with torch.no_grad():
        correct = model(data.x, data.edge_index).argmax(1) == data.y
    accuracy = float(correct[data.test_mask].float().mean())

print(f"test accuracy {accuracy:.1%} after {time.perf_counter() - start:.1f} s")
