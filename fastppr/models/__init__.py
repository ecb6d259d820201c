"""Node classifiers as torch modules: `model(x, graph)` gives logits [N, classes].

`x` is a tensor [N, D] or `SparseFeatures`, and `graph` is a `Graph`. docs/training.md lists the
attributes, such as `restrict`, by which a model can tell the training loop more about itself.
"""

import sys

import torch

from fastppr.models import appnp
from fastppr.models.appnp import APPNP, PPNP
from fastppr.models.gat import GAT
from fastppr.models.gcn import GCN, JK, NGCN
from fastppr.models.mlp import MLP
from fastppr.models.pprgo import PPRGo
from fastppr.settings import Settings

__all__ = ["APPNP", "GAT", "GCN", "JK", "MLP", "NGCN", "PPNP", "PPRGo", "build"]

# The pickles of releases 0.1.0 and 0.2.0 look for APPNP and PPNP in a module of this name.
sys.modules["fastppr.models.pagerank"] = appnp


def build(settings: Settings, num_features: int, num_classes: int) -> torch.nn.Module:
    """A newly initialised model of the kind and size that `settings` names.

    >>> type(build(Settings(model="gcn"), num_features=8, num_classes=2)).__name__
    'GCN'
    """
    s = settings
    shape = (num_features, num_classes, s.hidden)
    match s.model:
        case "appnp":
            return APPNP(MLP(*shape, s.layers, s.dropout), s.K, s.alpha, s.edge_dropout)
        case "ppnp":
            return PPNP(MLP(*shape, s.layers, s.dropout), s.alpha, s.edge_dropout)
        case "pprgo":
            network = MLP(*shape, s.layers, s.dropout)
            return PPRGo(network, s.K, s.alpha, s.edge_dropout, s.top_k, s.eps, s.batch_size)
        case "mlp":
            return MLP(*shape, s.layers, s.dropout)
        case "gat":
            return GAT(*shape, s.layers, s.heads, s.dropout, s.edge_dropout)
        case "ngcn":
            return NGCN(*shape, s.heads, s.K, s.dropout, s.edge_dropout)
        case "jk":
            return JK(*shape, s.layers, s.dropout, s.edge_dropout)
        case "gcn" | "vanilla-gcn":
            return GCN(*shape, s.layers, s.dropout, s.edge_dropout)
    raise ValueError(f"there is no model {s.model!r}")
