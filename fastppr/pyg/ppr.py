"""`get_ppr`: PyG's local PageRank, on fastppr's push."""

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks
from fastppr._core.topology import MAX_NODES
from fastppr._core.torch_compat import eager_only
from fastppr._pagerank.queries import QueryReader
from fastppr._pagerank.request import Request
from fastppr._pagerank.walk import Walk, as_graph

# An entry is a node and a score while it is computed, then two nodes and a copy of one.
BYTES_PER_ENTRY = 36


@eager_only
def get_ppr(
    edge_index: Tensor,
    alpha: float = 0.2,
    eps: float = 1e-5,
    target: Tensor | None = None,
    num_nodes: int | None = None,
    *,
    edge_weight: Tensor | None = None,
    k: int | None = None,
    progress: bool = True,
) -> tuple[Tensor, Tensor]:
    """Replaces `torch_geometric.utils.get_ppr`, and also takes weights and a top k.

    As in PyG, a walk is lost at a node without outgoing edges, and a row lists the nodes that were
    pushed. It also lists its seed's neighbours, and with `k` the best k of all that were reached.

    Args:
        edge_index: [2, E], sources then targets.
        eps: On an undirected graph, each score is too low by at most eps times its node's degree.
        target: The seeds [S]; by default, all nodes.
        edge_weight: [E], not negative.

    Returns:
        The pairs [2, M] of a seed and a node, sorted by node for each seed, and their scores [M].

    >>> get_ppr(torch.tensor([[0, 1], [1, 0]]), alpha=0.4, eps=1e-7, target=torch.tensor([1]))
    (tensor([[1, 1],
            [0, 1]]), tensor([0.3750, 0.6250]))
    """
    graph = as_graph(edge_index, num_nodes, edge_weight)
    eps = checks.fraction("eps", eps)
    if k is None and checks.fraction("alpha", alpha) < 1:
        eps *= (
            1 - alpha
        )  # the threshold is then PyG's, so a node left out scores under eps · degree
    walk = Walk(graph, alpha, eps, sinks_return=False, frontier=k is not None)
    k = min(MAX_NODES if k is None else checks.whole_number("k", k, MAX_NODES), graph.num_nodes)
    if target is not None:
        target = checks.node_list("target", target, graph.num_nodes, torch.device("cpu"))
    seeds = QueryReader(graph.num_nodes, None).queries(target, None)
    offsets, nodes, scores = Request(walk, seeds, k, True).joined(progress, BYTES_PER_ENTRY)
    pairs = torch.from_numpy(np.stack([seeds.nodes.repeat(np.diff(offsets)), nodes]))
    weight = torch.from_numpy(scores).to(graph.device, torch.get_default_dtype())
    return pairs.to(graph.device), weight
