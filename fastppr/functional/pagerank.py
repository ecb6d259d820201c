"""Personalized PageRank scores for a batch of seed nodes, as networkx defines them."""

from typing import Any

import torch
from torch import Tensor

from fastppr._core import checks, graph_formats
from fastppr._core.torch_compat import eager_only
from fastppr.graph import Graph

from .ppnp import ppnp

# Seeds solved together by `top_pagerank`, which bounds its memory.
SEEDS_AT_ONCE = 64


def _prepare(graph: Any, seeds: Any) -> tuple[Graph, Tensor]:
    if graph_formats.is_networkx(graph):
        numbers = {node: number for number, node in enumerate(graph_formats.networkx_nodes(graph))}
        try:
            seeds = [
                numbers[seed] for seed in (seeds.tolist() if isinstance(seeds, Tensor) else seeds)
            ]
        except KeyError as error:
            raise ValueError(f"the seed {error} is not a node of the graph") from None
    if not isinstance(graph, Graph):
        graph = Graph(graph, self_loops="none", normalize="source")
    elif (graph.self_loops, graph.normalize) != ("none", "source"):
        given = (graph.edges, graph.num_nodes, graph.edge_weight)
        graph = Graph(*given, self_loops="none", normalize="source")
    if (weight := graph.edge_weight) is not None and bool((weight < 0).any()):
        raise ValueError("PageRank needs weights that are not negative")
    return graph, checks.node_list("seeds", seeds, graph.num_nodes, graph.device)


@eager_only
def personalized_pagerank(
    graph: Any,
    seeds: Any,
    alpha: float = 0.15,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """[S, N]: where a walk is found that returns to its seed with chance `alpha`, and from sinks.

    Args:
        graph: Anything that `Graph` takes, or a `Graph`. Only its edges and weights count; one with
            self_loops="none" and normalize="source" is used without being prepared again.
        seeds: S node ids, or nodes of a networkx graph.
        alpha: One minus what networkx calls alpha.
        tol: As in `ppnp`.
    """
    if dtype not in checks.FLOATS:
        raise TypeError(f"dtype must be a floating-point type, got {dtype}")
    graph, seeds = _prepare(graph, seeds)
    start = torch.zeros(graph.num_nodes, len(seeds), dtype=dtype, device=graph.device)
    # What leaks at sinks returns to the seed, which only rescales the scores.
    scores = ppnp(start.scatter_(0, seeds[None], 1.0), graph, alpha, tol).clamp_(min=0)
    return scores.div_(scores.sum(0)).t()


@eager_only
def top_pagerank(
    graph: Any,
    seeds: Any,
    k: int,
    alpha: float = 0.15,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    """The k highest scores of `personalized_pagerank` and their nodes, each [S, k], best first."""
    graph, seeds = _prepare(graph, seeds)
    k = checks.whole_number("k", k, graph.num_nodes)
    tops = [
        personalized_pagerank(graph, batch, alpha, tol, dtype).topk(k)
        for batch in seeds.split(SEEDS_AT_ONCE)
    ]
    return torch.cat([top.values for top in tops]), torch.cat([top.indices for top in tops])
