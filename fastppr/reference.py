"""The specification in plain dense torch. It shares no code with the kernels, and needs N×N memory.

Matrices here have a row for each target, so a step is `matrix @ z`.
"""

import torch
from torch import Tensor

__all__ = ["adjacency", "appnp", "ppnp"]


def adjacency(
    edge_index: Tensor,
    num_nodes: int,
    edge_weight: Tensor | None = None,
    *,
    self_loops: str = "keep",
    normalize: str = "symmetric",
    dtype: torch.dtype = torch.float64,
) -> Tensor:
    """Dense Â [N, N] under the rules of `fastppr.Graph`, differentiable in `edge_weight`.

    >>> fastppr.reference.adjacency(torch.tensor([[0], [1]]), 2, normalize="target").tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    source, target = edge_index.long()
    ones = torch.ones(num_nodes, dtype=dtype, device=source.device)
    weight = ones.new_ones(len(source)) if edge_weight is None else edge_weight.to(dtype)
    matrix = ones.new_zeros(num_nodes, num_nodes).index_put(
        (target, source), weight, accumulate=True
    )

    if self_loops == "add":
        matrix = matrix + torch.diag(ones)
    elif self_loops != "none":
        diagonal = ones.clone()
        if self_loops == "keep":
            for edge in (source == target).nonzero().flatten().tolist():
                diagonal[source[edge]] = weight[edge]
        matrix = torch.diagonal_scatter(matrix, diagonal)

    def inverse(degree: Tensor, power: float) -> Tensor:
        return torch.where(degree == 0, 0, torch.where(degree == 0, 1, degree) ** -power)

    into, out_of = matrix.sum(1), matrix.sum(0)
    left, right = {
        "symmetric": (inverse(into, 0.5), inverse(into, 0.5)),
        "directed": (inverse(into, 0.5), inverse(out_of, 0.5)),
        "target": (inverse(into, 1), ones),
        "source": (ones, inverse(out_of, 1)),
        "none": (ones, ones),
    }[normalize]
    return left[:, None] * matrix * right


def appnp(h: Tensor, matrix: Tensor, K: int = 10, alpha: float | Tensor = 0.1) -> Tensor:
    """K steps of Z ← (1-α) Â Z + α H from Z = H, for h [..., N, F] and a dense Â.

    >>> fastppr.reference.appnp(torch.eye(2), torch.full((2, 2), 0.5), K=1, alpha=0.5).tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    z = h
    for _ in range(K):
        z = (1 - alpha) * (matrix @ z) + alpha * h
    return z


def ppnp(h: Tensor, matrix: Tensor, alpha: float = 0.1) -> Tensor:
    """α (I - (1-α) Â)⁻¹ H, for h [..., N, F] and a dense Â.

    >>> fastppr.reference.ppnp(torch.eye(2), torch.full((2, 2), 0.5), alpha=0.5)
    tensor([[0.7500, 0.2500],
            [0.2500, 0.7500]])
    """
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    return alpha * torch.linalg.solve(identity - (1 - alpha) * matrix, h)
