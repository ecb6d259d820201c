"""`APPNPConv`, a layer with the signature and the operator of DGL's. It does not need DGL."""

import math
from typing import Any

import torch
from torch import Tensor

from ._any_graph import LayerOptions, run_on_any_graph
from ._core import checks, device
from ._core.plan import appnp_plan
from ._core.torch_compat import is_plain
from .graph import Graph

__all__ = ["APPNPConv"]

_OPTIONS = LayerOptions(add_self_loops=False, normalize="directed")


def _readable(x: Tensor) -> bool:
    return is_plain(x) and not device.capturing(x)


class APPNPConv(torch.nn.Module):
    """APPNP without added loops, normalised by the source's out- and the target's in-degree.

    Called as `layer(graph, feat, edge_weight=None)`, where `graph` is a DGLGraph or anything that
    `fastppr.Graph` takes, `feat` is [N, ...] and the weights are positive. A prepared graph must be
    `Graph(edges, self_loops="none", normalize="directed")`.

    >>> feat, edges = torch.tensor([[1.0], [0.0]]), torch.tensor([[0, 1], [1, 0]])
    >>> fastppr.dgl.APPNPConv(k=1, alpha=0.1)(edges, feat)
    tensor([[0.1000],
            [0.9000]])
    """

    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        self._k, self._alpha = checks.step_count(k, "k"), checks.fraction("alpha", alpha)
        self.edge_drop = torch.nn.Dropout(checks.fraction("edge_drop", edge_drop))

    def forward(self, graph: Any, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        checks.dense_floats("feat", feat)
        counts_nodes = hasattr(graph, "num_nodes") and not isinstance(graph, Graph)
        if counts_nodes and feat.shape[:1] != (graph.num_nodes(),):
            raise ValueError(
                f"feat must have one row for each of the graph's {graph.num_nodes()} nodes, "
                f"got shape {list(feat.shape)}"
            )
        if isinstance(edge_weight, Tensor) and _readable(edge_weight) and (edge_weight <= 0).any():
            raise ValueError(
                f"edge_weight must be positive, got {float(edge_weight.detach().min())}"
            )
        x = feat.reshape(feat.shape[0], math.prod(feat.shape[1:]))
        dropout = self.edge_drop.p if self.edge_drop.training else 0.0
        plan = appnp_plan(self._k, self._alpha, dropout)
        return run_on_any_graph(x, graph, edge_weight, plan, _OPTIONS).view(feat.shape)
