"""Predict then Propagate: any network's predictions, spread by personalized PageRank."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import fastppr
from fastppr import Graph
from fastppr.models.mlp import Features, matmul

# The most entries of the PPR matrix that PPNP keeps for one set of nodes (128 MiB in float32).
MAX_PPR_ENTRIES = 1 << 25


class APPNP(nn.Module):
    """K steps of Z ← (1-α) Â Z + α H from Z = H = predictor(x), which may be any module.

    >>> from fastppr.models import MLP
    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> APPNP(MLP(num_features=8, num_classes=2))(x, graph).shape
    torch.Size([3, 2])
    """

    def __init__(
        self, predictor: nn.Module, K: int = 10, alpha: float = 0.1, edge_dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.predictor = predictor
        self.K, self.alpha, self.edge_dropout = K, alpha, edge_dropout
        self.capturable = getattr(predictor, "capturable", False)

    def forward(self, x: Features, graph: Graph) -> Tensor:
        p = self.edge_dropout if self.training else 0.0
        return fastppr.appnp(self.predictor(x), graph, self.K, self.alpha, p)


class PPNP(nn.Module):
    """Π H with Π = α (I - (1-α) Â)⁻¹ and H = predictor(x), without ever forming Π.

    The paper drops entries of Π in training. `restrict` does just that, on the few rows of Π that
    the loss reads. `forward` drops whole columns instead: each row's mask has the same
    distribution, so the expected loss is the same, in O(E + N·F) memory.

    >>> from fastppr.models import MLP
    >>> x, graph = torch.rand(3, 8), Graph(torch.tensor([[0, 1], [1, 2]]))
    >>> PPNP(MLP(num_features=8, num_classes=2))(x, graph).shape
    torch.Size([3, 2])
    """

    def __init__(self, predictor: nn.Module, alpha: float = 0.1, edge_dropout: float = 0.5) -> None:
        super().__init__()
        self.predictor = predictor
        self.alpha, self.edge_dropout = alpha, edge_dropout

    def forward(self, x: Features, graph: Graph) -> Tensor:
        h = self.predictor(x)
        if self.training:
            h = h * fastppr.dropout(h.new_ones(len(h), 1), self.edge_dropout)
        return fastppr.ppnp(h, graph, self.alpha)

    def restrict(self, x: Features, graph: Graph, index: Tensor) -> Callable[[], Tensor]:
        """A function for the logits of the nodes in `index`."""
        if len(index) * graph.num_nodes > MAX_PPR_ENTRIES:
            return lambda: self(x, graph)[index]
        rows = _ppr_rows(graph, index, self.alpha, next(self.parameters()).dtype)

        def logits() -> Tensor:
            kept = fastppr.dropout(rows, self.edge_dropout) if self.training else rows
            return matmul(kept, self.predictor(x))

        return logits


@torch.enable_grad()
def _ppr_rows(graph: Graph, index: Tensor, alpha: float, dtype: torch.dtype) -> Tensor:
    """Π[index], as the adjoint solve Πᵀ E on one-hot columns E."""
    h = torch.zeros(graph.num_nodes, len(index), dtype=dtype, device=index.device)
    one_hot = torch.zeros_like(h).scatter_(0, index[None], 1)
    (columns,) = torch.autograd.grad(fastppr.ppnp(h.requires_grad_(), graph, alpha), h, one_hot)
    return columns.T.contiguous()
