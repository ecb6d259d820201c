"""APPNP across the ranks of a torch.distributed group, each holding some rows and the whole graph.

Columns are independent, so the ranks trade rows for columns, run all K steps alone, and trade back:
two exchanges, whatever K is.
"""

import hashlib
import json
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._core import checks, device
from ._core.dropout import draw_seed
from ._core.torch_compat import is_plain, outside_compiled_code
from .functional import polynomial
from .graph import Graph, operator_of

__all__ = ["appnp"]

REPORT_BYTES = 1024  # of what each rank tells the others before an exchange
_fingerprints: "weakref.WeakKeyDictionary[Graph, str]" = weakref.WeakKeyDictionary()


@outside_compiled_code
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

    >>> mine = h.tensor_split(dist.get_world_size())[dist.get_rank()]  # doctest: +SKIP
    >>> z = fastppr.distributed.appnp(mine, graph, K=10, alpha=0.1)  # doctest: +SKIP
    """
    if not dist.is_initialized():
        raise RuntimeError("call torch.distributed.init_process_group first, as under torchrun")
    if isinstance(h_local, Tensor):
        device.refuse_capture(h_local, "comparing the ranks' arguments")
    try:
        report = _report(h_local, graph, K, alpha, dropout, seed, group)
    except (TypeError, ValueError) as error:
        report = {"error": str(error)[: REPORT_BYTES // 8]}
    seed = _agree(report, graph, group)
    shape = (graph.num_nodes, h_local.shape[1])
    columns = _Exchange.apply(h_local, shape, True, group)
    z = polynomial.appnp(columns, graph, K, alpha, dropout, seed=seed)
    return _Exchange.apply(z, shape, False, group)


def _shares(total: int, ranks: int) -> list[int]:
    return [total // ranks + (rank < total % ranks) for rank in range(ranks)]


def _fingerprint(graph: Graph) -> str:
    if graph not in _fingerprints:
        digest = hashlib.sha256(operator_of(graph).topology.edges.cpu().numpy().ravel().data)
        if (weight := graph.edge_weight) is not None:
            digest.update(weight.to("cpu", torch.float64).contiguous().numpy().data)
        rules = f"{graph.num_nodes} nodes, {graph.self_loops}, {graph.normalize}"
        _fingerprints[graph] = f"{rules}, edges {digest.hexdigest()[:16]}"
    return _fingerprints[graph]


def _report(
    h: Any, graph: Any, K: Any, alpha: Any, dropout: Any, seed: Any, group: Any
) -> dict[str, Any]:
    operator_of(graph)
    checks.dense_floats("h_local", h)
    if not is_plain(h):
        raise TypeError(
            "the ranks' exchange cannot be traced or transformed, nor run on a subclass"
        )
    checks.same_device("h_local", h, "the graph", graph.device)
    if h.device.type not in device.exchanged_by(group):
        raise ValueError(f"the process group has no back end for tensors on {h.device}")
    rows = _shares(graph.num_nodes, dist.get_world_size(group))[dist.get_rank(group)]
    if h.dim() != 2 or len(h) != rows:
        raise ValueError(f"h_local must have shape [{rows}, F], got {list(h.shape)}")
    dropout = checks.fraction("dropout", dropout)
    key = draw_seed(dropout, seed, h.device)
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
    on = device.for_messages(group, graph.device if isinstance(graph, Graph) else None)
    text = bytearray(json.dumps(report).encode().ljust(REPORT_BYTES))
    mine = torch.frombuffer(text, dtype=torch.uint8).to(on)
    gathered = [torch.empty_like(mine) for _ in range(dist.get_world_size(group))]
    dist.all_gather(gathered, mine, group)
    reports = [json.loads(each.tobytes()) for each in torch.stack(gathered).cpu().numpy()]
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
        blocks = device.empty(
            x, sum(by_width)
        )  # this rank's rows, one rank's columns after another
        views = [
            b.view(heights[rank], w) for b, w in zip(blocks.split(by_width), widths, strict=True)
        ]
        if to_columns:
            for view, part in zip(views, x.split(widths, 1), strict=True):
                view.copy_(part)
            result = device.empty(x, sum(by_height))
            dist.all_to_all_single(result, blocks, by_height, by_width, group)
            return result.view(shape[0], widths[rank]).detach()
        dist.all_to_all_single(blocks, x.contiguous().view(-1), by_width, by_height, group)
        result = device.empty(x, sum(by_width)).view(heights[rank], shape[1]).detach()
        return torch.cat(views, 1, out=result)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Exchange.apply(grad, *ctx.way_back), None, None, None
