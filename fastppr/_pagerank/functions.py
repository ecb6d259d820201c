"""Personalized PageRank as networkx defines it: all scores, the best few, or a sparse matrix."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, memory
from fastppr._core.topology import MAX_NODES
from fastppr._core.torch_compat import eager_only
from fastppr.graph import Graph, names_of

from .queries import QueryReader, join_ranges
from .request import Request
from .walk import Walk, as_graph


def _reader(graph: Graph) -> QueryReader:
    return QueryReader(graph.num_nodes, names_of(graph))


def _request(
    walk: Walk,
    seeds: Any,
    k: int | None,
    by_node: bool,
    *,
    reset: Any = None,
    among: Any = None,
    exclude: Any = None,
) -> Request:
    k = min(MAX_NODES if k is None else checks.whole_number("k", k, 2**63), walk.graph.num_nodes)
    reader = _reader(walk.graph)
    queries = reader.queries(seeds, reset)
    factors = None if among is None else reader.among(among)
    if isinstance(exclude, str):
        checks.one_of(
            "exclude, if not a list for each query,", exclude, ("neighbours", "neighbors")
        )
        return Request(walk, queries, k, by_node, None, factors, excludes_neighbours=True)
    excluded = None if exclude is None else reader.excluded(exclude, len(queries))
    return Request(walk, queries, k, by_node, excluded, factors)


@eager_only
def personalized_pagerank(
    graph: Any,
    seeds: Any = None,
    alpha: float = 0.15,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
    *,
    reset: Any = None,
    reverse: bool = False,
    progress: bool = True,
) -> Tensor:
    """Exact scores [S, N] for S queries. Each row adds up to 1, and takes no gradient.

    A score is the share of its time that a random walk spends at a node. At each step the walk
    restarts at the query with chance `alpha`, and it always does at a node without outgoing edges.

    Args:
        graph: A `Graph`, or anything that `Graph` takes. Only the given edges and weights count.
            What the first call prepares from a `Graph` is kept with it.
        seeds: A list of queries, or one query. A query is a node, or a dict from nodes to weights.
            Where the graph's nodes have names, they are given by name, and column i of the result
            is `graph.names[i]`. By default there is a query for each node.
        alpha: One minus what networkx calls alpha.
        tol: As in `ppnp`.
        reset: In place of `seeds`, a dense or sparse matrix [S, N] with a row for each query.
        reverse: Follows the edges from target to source.
        progress: Shows a progress bar on standard error once the call has taken two seconds.

    >>> fastppr.personalized_pagerank([[0, 1], [1, 0]], [0, {0: 1, 1: 3}], alpha=0.4)
    tensor([[0.6250, 0.3750],
            [0.4375, 0.5625]])
    """
    graph = as_graph(graph)
    walk = Walk(graph, alpha, tol=tol, dtype=dtype, reverse=reverse)
    queries = _reader(graph).queries(seeds, reset)
    shape = (len(queries), graph.num_nodes)
    remedy = "top_pagerank and pagerank_matrix keep only the best scores"
    memory.require(shape[0] * shape[1] * dtype.itemsize, f"a result of shape {list(shape)}", remedy)
    if len(queries) == 1:
        return walk.exact_scores(queries).to(dtype)
    scores = torch.empty(shape, dtype=dtype, device=graph.device)
    for batch in walk.batches(len(queries), progress):
        scores[batch] = walk.exact_scores(queries.take(batch))
    return scores


@eager_only
def top_pagerank(
    graph: Any,
    seeds: Any = None,
    k: int = 10,
    alpha: float = 0.15,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
    *,
    eps: float | None = None,
    reset: Any = None,
    among: Any = None,
    exclude: Any = None,
    reverse: bool = False,
    progress: bool = True,
) -> tuple[Tensor, Any]:
    """The k highest scores of each of S queries, best first, and their nodes.

    `personalized_pagerank` describes the scores and the arguments that are not listed here.

    Args:
        k: One above the number of nodes counts as that number.
        eps: None for exact scores. A number, such as 1e-4, selects a local push whose cost does not
            grow with the graph. Its scores have float32's precision and are never too high. On an
            undirected graph, each is too low by at most eps times its node's degree.
        among: The nodes that may be listed, or a boolean mask [N] of them.
        exclude: Nodes that are not listed: a list for each query, a sparse or boolean matrix
            [S, N], or "neighbours" for a query's own nodes and those that their edges lead to.

    Returns:
        The scores [S, k], and the nodes as an int64 tensor [S, k] or, where they have names, as S
        lists of k names. A row that reaches fewer nodes ends in scores of 0, with -1 or None.

    >>> links = [("ada", "bob"), ("bob", "ada"), ("bob", "cy"), ("dee", "ada")]
    >>> fastppr.top_pagerank(links, ["ada"], k=4)
    (tensor([[0.4522, 0.3844, 0.1634, 0.0000]]), [['ada', 'bob', 'cy', None]])
    """
    graph = as_graph(graph)
    walk = Walk(graph, alpha, eps, tol=tol, dtype=dtype, reverse=reverse)
    request = _request(walk, seeds, k, False, reset=reset, among=among, exclude=exclude)
    k = request.k
    names, shape = names_of(graph), (len(request.queries), k)
    working = np.dtype(np.float64 if dtype is torch.float64 else np.float32)
    size = shape[0] * k * (working.itemsize + (8 if names is None else 24))
    memory.require(size, f"a result of shape {list(shape)}", "ask for fewer seeds or a smaller k")
    scores, nodes = np.zeros(shape, working), np.empty(shape, np.int64)
    for batch, rows in request.in_batches(progress):
        if len(rows.nodes) == nodes[batch].size:
            scores[batch].reshape(-1)[:], nodes[batch].reshape(-1)[:] = rows.scores, rows.nodes
        else:
            listed = np.arange(k) < rows.lengths[:, None]
            nodes[batch] = -1
            scores[batch][listed], nodes[batch][listed] = rows.scores, rows.nodes
    found = torch.from_numpy(nodes).to(graph.device) if names is None else names.of(nodes)
    return torch.from_numpy(scores).to(graph.device, dtype), found


@eager_only
def pagerank_matrix(
    graph: Any,
    seeds: Any = None,
    alpha: float = 0.15,
    eps: float | None = 1e-4,
    k: int | None = None,
    *,
    reset: Any = None,
    among: Any = None,
    exclude: Any = None,
    reverse: bool = False,
    progress: bool = True,
) -> Tensor:
    """The scores of S queries as a float32 CSR matrix [S, N]; by default, a row for each node.

    A row holds the k best scores above 0, or with k=None all that the push reaches. The other
    arguments are those of `top_pagerank`, except that the scores are exact only with eps=None.

    >>> ring = [[0, 1, 2, 3], [1, 2, 3, 0]]
    >>> fastppr.pagerank_matrix(ring, [0, 3], alpha=0.5, eps=1e-7, k=2).to_dense()
    tensor([[0.5333, 0.2667, 0.0000, 0.0000],
            [0.2667, 0.0000, 0.0000, 0.5333]])
    """
    graph = as_graph(graph)
    walk = Walk(graph, alpha, eps, reverse=reverse)
    request = _request(walk, seeds, k, True, reset=reset, among=among, exclude=exclude)
    offsets, nodes, scores = (
        torch.from_numpy(x).to(graph.device) for x in request.joined(progress)
    )
    shape = (len(request.queries), graph.num_nodes)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(offsets, nodes, scores, shape, check_invariants=False)


@eager_only
def pagerank_batches(
    graph: Any,
    seeds: Any = None,
    k: int = 10,
    alpha: float = 0.15,
    eps: float | None = None,
    *,
    reverse: bool = False,
    progress: bool = True,
    **options: Any,
) -> Iterator[dict[str, np.ndarray]]:
    """The rows of `top_pagerank` as a long table, a batch of queries at a time.

    Memory does not grow with the number of queries. `options` are the keywords of `top_pagerank`.
    A batch has the columns `query` and `node`, which hold positions and never names, `rank`, which
    counts from 1, and `score`.

    >>> next(fastppr.pagerank_batches([[0, 1], [1, 0]], [1]))["node"]
    array([1, 0])
    """
    walk = Walk(as_graph(graph), alpha, eps, reverse=reverse)
    return (
        {
            "query": np.arange(batch.start, batch.stop).repeat(rows.lengths),
            "rank": join_ranges(np.ones_like(rows.lengths), rows.lengths + 1)[1],
            "node": rows.nodes,
            "score": rows.scores,
        }
        for batch, rows in _request(walk, seeds, k, False, **options).in_batches(progress)
    )
