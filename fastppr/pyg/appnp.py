"""`APPNP` as a subclass of PyG's own, for tools that look for `MessagePassing`."""

import functools
from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.typing import OptTensor  # noqa: F401 (PyG reads the hint below)
from torch_geometric.utils.sparse import set_sparse_value, to_edge_index

from .. import nn
from .messages import needs_messages, pyg_graph


class APPNP(torch_geometric.nn.APPNP):
    """`fastppr.nn.APPNP` with PyG's constructor.

    It runs the fused kernels unless something needs the messages themselves: an explainer, a
    hook on them, another aggregation or a subclass's own `message`, `aggregate` or the like.
    Then it passes messages as PyG does, on a graph in one of PyG's forms.

    >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> fastppr.pyg.APPNP(K=10, alpha=0.1)(x, edge_index).shape
    torch.Size([3, 8])
    """

    _fused = nn.APPNP._fused
    # Not the parent's generated `propagate`, which would ignore an explainer's masks.
    propagate = torch_geometric.nn.MessagePassing.propagate

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a lone test)
            if self._needs_messages():
                return self._pass_messages(x, pyg_graph(edge_index), edge_weight)
        return self._fused(x, edge_index, edge_weight)  # type: ignore[misc]

    def _needs_messages(self) -> bool:
        return needs_messages(self, APPNP)

    def __prepare_scriptable__(self) -> "APPNP":
        if self._needs_messages():
            raise TypeError("TorchScript runs the fused kernels, which sum and have no messages")
        return self

    def _pass_messages(self, x: Tensor, graph: Any, weight: Tensor | None) -> Tensor:
        """Unlike PyG's loop, this drops edges afresh in each step and keeps no graph."""
        if self.normalize:
            options = (x.size(self.node_dim), False, self.add_self_loops, self.flow, x.dtype)
            normalized = gcn_norm(graph, weight, *options)
            graph, weight = normalized if isinstance(graph, Tensor) else (normalized, None)
        z = x
        for _ in range(self.K):
            kept, kept_weight = self._dropped(graph, weight, x)
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            z = self.propagate(kept, x=z, edge_weight=kept_weight)
            z = (1 - self.alpha) * z + self.alpha * x
        return z

    def _dropped(self, graph: Any, weight: Tensor | None, x: Tensor) -> tuple[Any, Tensor | None]:
        if not (self.training and self.dropout):
            return graph, weight
        drop = functools.partial(torch.nn.functional.dropout, p=self.dropout)
        if not isinstance(graph, Tensor):
            return graph.set_value(drop(graph.storage.value()), layout="coo"), weight
        if graph.layout is not torch.strided:
            return set_sparse_value(graph, drop(to_edge_index(graph)[1])), weight
        return graph, drop(x.new_ones(graph.shape[1]) if weight is None else weight)


APPNP.__module__ = "fastppr.pyg"  # Pickles name the public path, wherever the class lives.
