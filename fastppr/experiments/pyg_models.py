"""APPNP, GCN and GAT built from PyG's layers, to be timed beside ours in the same training loop.

They get what makes PyG fast: sparse features with dropout on the stored values alone, and a graph
normalised once. Each is called as `model(*inputs(dataset))`.
"""

import warnings
from itertools import pairwise

import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import from_scipy_sparse_matrix

from fastppr.data import Dataset
from fastppr.settings import Settings


def inputs(dataset: Dataset, device: str | torch.device = "cpu") -> tuple[Tensor, Tensor]:
    """The features, in CSR if the dataset's are sparse, and the `edge_index`."""
    if sp.issparse(dataset.features):
        csr = sp.csr_array(dataset.features)
        rows, columns, values = map(torch.from_numpy, (csr.indptr, csr.indices, csr.data))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            x = torch.sparse_csr_tensor(rows, columns, values, csr.shape, check_invariants=True)
    else:
        x = torch.as_tensor(dataset.features)
    edge_index, _ = from_scipy_sparse_matrix(dataset.adjacency)
    return x.to(device), edge_index.to(device)


def build(settings: Settings, num_features: int, num_classes: int) -> nn.Module:
    """PyG's twin of `fastppr.models.build(settings, ...)`, for one of `cost.PYG_MODELS`."""
    twins = {"appnp": APPNP, "gcn": GCN, "gat": GAT}
    widths = [num_features, *[settings.hidden] * (settings.layers - 1), num_classes]
    return twins[settings.model](settings, widths)


class _Twin(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    def drop(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        if x.layout == torch.strided:
            return F.dropout(x, self.settings.dropout)
        values = F.dropout(x.values(), self.settings.dropout)
        return torch.sparse_csr_tensor(
            x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False
        )


class APPNP(_Twin):
    def __init__(self, settings: Settings, widths: list[int]) -> None:
        super().__init__(settings)
        self.layers = nn.ModuleList(
            pyg.Linear(*pair, bias=False, weight_initializer="glorot") for pair in pairwise(widths)
        )
        self.propagation = pyg.APPNP(settings.K, settings.alpha, settings.edge_dropout, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(self.drop(x.relu() if depth else x))
        return self.propagation(x, edge_index)


class GCN(_Twin):
    """`GCNConv(cached=True)` cannot drop edges, so the normalised weights are cached here."""

    def __init__(self, settings: Settings, widths: list[int]) -> None:
        super().__init__(settings)
        self.layers = nn.ModuleList(
            pyg.GCNConv(*pair, normalize=False, bias=False) for pair in pairwise(widths)
        )
        self.normalised: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if self.normalised is None:
            self.normalised = gcn_norm(edge_index, num_nodes=x.shape[0])
        edge_index, weights = self.normalised
        for depth, layer in enumerate(self.layers):
            kept = F.dropout(weights, self.settings.edge_dropout, self.training)
            x = layer(self.drop(x.relu() if depth else x), edge_index, kept)
        return x


class GAT(_Twin):
    """`GATConv` has no cache, so the self-loops are added once here."""

    def __init__(self, settings: Settings, widths: list[int]) -> None:
        super().__init__(settings)
        heads = [1, *[settings.heads] * (len(widths) - 2), 1]
        self.layers = nn.ModuleList(
            pyg.GATConv(a * m, b, n, dropout=settings.edge_dropout, add_self_loops=False)
            for (a, m), (b, n) in pairwise(zip(widths, heads, strict=True))
        )
        self.looped: Tensor | None = None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        if self.looped is None:
            self.looped, _ = gcn_norm(edge_index, num_nodes=x.shape[0])
        for depth, layer in enumerate(self.layers):
            x = layer(self.drop(F.elu(x) if depth else x), self.looped)
        return x
