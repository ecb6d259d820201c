"""APPNP across the ranks of a torch.distributed group, each holding some rows and the whole graph.

Columns are independent, so the ranks trade rows for columns, run all K steps alone, and trade back:
two exchanges, whatever K is.
"""

import hashlib
import json
import weakref
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from . import checks, functional, horner
from .graph import Graph, operator_of

REPORT_BYTES = 1024  # of what each rank tells the others before an exchange
_fingerprints: "weakref.WeakKeyDictionary[Graph, str]" = weakref.WeakKeyDictionary()


def appnp(
    h_local: Tensor,
    graph: Graph,
    K: int = 10,
    alpha: float = 0.1,
    dropout: float = 0.0,
    *,
    seed: int | None = None,
    group: Any = None,
) -> Tensor:
    """This rank's rows of `fastppr.appnp(h, ...)`, given its rows `h.tensor_split(ranks)[rank]`.

    Every rank must call it, and its backward pass, together. Without `seed`, masks follow the first
    rank's generator. If any rank's arguments are bad or differ, all raise ValueError.
    """
    if not dist.is_initialized():
        raise RuntimeError("call torch.distributed.init_process_group first, as under torchrun")
    try:
        report = _report(h_local, graph, K, alpha, dropout, seed, group)
    except (TypeError, ValueError) as error:
        report = {"error": str(error)[: REPORT_BYTES // 8]}
    seed = _agree(report, graph, group)
    shape = (graph.num_nodes, h_local.shape[1])
    columns = _Exchange.apply(h_local, shape, True, group)
    z = functional.appnp(columns, graph, K, alpha, dropout, seed=seed)
    return _Exchange.apply(z, shape, False, group)


def _shares(total: int, ranks: int) -> list[int]:
    return [total // ranks + (rank < total % ranks) for rank in range(ranks)]


def _fingerprint(graph: Graph) -> str:
    if graph not in _fingerprints:
        digest = hashlib.sha256(operator_of(graph).topology.edges.cpu().numpy().ravel().data)
        if graph._weight is not None:
            digest.update(graph._weight.to("cpu", torch.float64).contiguous().numpy().data)
        rules = f"{graph.num_nodes} nodes, {graph.self_loops}, {graph.normalize}"
        _fingerprints[graph] = f"{rules}, edges {digest.hexdigest()[:16]}"
    return _fingerprints[graph]


def _report(
    h: Any, graph: Any, K: Any, alpha: Any, dropout: Any, seed: Any, group: Any
) -> dict[str, Any]:
    operator_of(graph)
    checks.dense_floats("h_local", h)
    checks.same_device("h_local", h, "the graph", graph.device)
    rows = _shares(graph.num_nodes, dist.get_world_size(group))[dist.get_rank(group)]
    if h.dim() != 2 or len(h) != rows:
        raise ValueError(f"h_local must have shape [{rows}, F], got {list(h.shape)}")
    dropout = checks.fraction("dropout", dropout)
    key = horner.draw_seed(dropout, seed, h.device)
    settings = {
        "the graph": _fingerprint(graph),
        "the width": h.shape[1],
        "the dtype": str(h.dtype),
        "the need for a gradient": h.requires_grad and torch.is_grad_enabled(),
        "K": checks.step_count(K),
        "alpha": checks.fraction("alpha", alpha),
        "dropout": dropout,
        "seed": seed if seed is None else int(seed),
    }
    return {"settings": settings, "key": None if key is None else int(key)}


def _agree(report: dict[str, Any], graph: Any, group: Any) -> int | None:
    """Raises on every rank unless all reports match, and returns the first rank's key."""
    device = torch.device("cuda" if dist.get_backend(group) == "nccl" else "cpu")
    if isinstance(graph, Graph) and graph.device.type == device.type:
        device = graph.device
    text = bytearray(json.dumps(report).encode().ljust(REPORT_BYTES))
    mine = torch.frombuffer(text, dtype=torch.uint8).to(device)
    gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
    dist.all_gather(gathered, mine, group)
    reports = [json.loads(each.cpu().numpy().tobytes()) for each in gathered]
    for rank, other in enumerate(reports):
        if "error" in other:
            raise ValueError(f"on rank {rank}: {other['error']}")
        for name, value in reports[0]["settings"].items():
            if other["settings"][name] != value:
                raise ValueError(
                    f"the ranks disagree on {name}: {value} on rank 0, "
                    f"{other['settings'][name]} on rank {rank}"
                )
    return reports[0]["key"]


def _empty(like: Tensor, size: int) -> Tensor:
    if not like.is_cpu or size == 0:
        return like.new_empty(size)
    # NumPy asks for huge pages; faulting small ones in takes longer than the exchange.
    return torch.from_numpy(np.empty(size * like.element_size(), np.uint8)).view(like.dtype)


class _Exchange(torch.autograd.Function):
    """From this rank's rows of a matrix to its columns, or back. Each is the other's gradient."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, shape: tuple[int, int], to_columns: bool, group: Any
    ) -> Tensor:
        ctx.way_back = (shape, not to_columns, group)
        rank, ranks = dist.get_rank(group), dist.get_world_size(group)
        heights, widths = _shares(shape[0], ranks), _shares(shape[1], ranks)
        by_width = [heights[rank] * width for width in widths]
        by_height = [height * widths[rank] for height in heights]
        blocks = _empty(x, sum(by_width))  # this rank's rows, one rank's columns after another
        views = [
            b.view(heights[rank], w) for b, w in zip(blocks.split(by_width), widths, strict=True)
        ]
        if to_columns:
            for view, part in zip(views, x.split(widths, 1), strict=True):
                view.copy_(part)
            result = _empty(x, sum(by_height))
            dist.all_to_all_single(result, blocks, by_height, by_width, group)
            return result.view(shape[0], widths[rank]).detach()
        dist.all_to_all_single(blocks, x.contiguous().view(-1), by_width, by_height, group)
        result = _empty(x, sum(by_width)).view(heights[rank], shape[1]).detach()
        return torch.cat(views, 1, out=result)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Exchange.apply(grad, *ctx.way_back), None, None, None
