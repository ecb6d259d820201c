"""`APPNP` as a subclass of PyG's own, for tools that look for `MessagePassing`."""

from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.typing import OptTensor  # noqa: F401 (PyG reads the hint below)

from .. import nn
from .messages import needs_messages


class APPNP(torch_geometric.nn.APPNP):
    """`fastppr.nn.APPNP` with PyG's constructor.

    It runs the fused kernels unless something needs the messages themselves: an explainer, a
    hook on them, another aggregation or a subclass's own `message`, `aggregate` or the like.
    Then it passes messages as PyG does, on an `edge_index`.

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
                return self._pass_messages(x, edge_index, edge_weight)
        return self._fused(x, edge_index, edge_weight)  # type: ignore[misc]

    def _needs_messages(self) -> bool:
        return needs_messages(self, APPNP)

    def __prepare_scriptable__(self) -> "APPNP":
        if self._needs_messages():
            raise TypeError("TorchScript runs the fused kernels, which sum and have no messages")
        return self

    def _pass_messages(self, x: Tensor, edge_index: Tensor, weight: Tensor | None) -> Tensor:
        if not isinstance(edge_index, Tensor) or edge_index.layout is not torch.strided:
            raise TypeError("explainers, hooks and custom messages need the graph as an edge_index")
        if self.normalize:
            edge_index, weight = gcn_norm(
                edge_index,
                weight,
                x.size(self.node_dim),
                False,
                self.add_self_loops,
                self.flow,
                x.dtype,
            )
        if weight is None:
            weight = x.new_ones(edge_index.shape[1])
        z = x
        for _ in range(self.K):
            kept = torch.nn.functional.dropout(weight, self.dropout, self.training)
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            z = (1 - self.alpha) * self.propagate(
                edge_index, x=z, edge_weight=kept
            ) + self.alpha * x
        return z


APPNP.__module__ = "fastppr.pyg"  # Pickles name the public path, wherever the class lives.
