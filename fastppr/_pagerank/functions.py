"""Personalized PageRank as networkx defines it: all scores, the best few, or a sparse matrix."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastppr._core import checks, memory
from fastppr._core.node_names import SIDES
from fastppr._core.torch_compat import eager_only
from fastppr.graph import Graph, names_of

from .accuracy import with_enough_accuracy
from .queries import NodeLists, QueryReader, join_ranges
from .request import Request
from .walk import Walk, as_graph

# It fills a short row. As an index it is out of range for any graph, where -1 is the last node.
NO_NODE = -(2**31)
# What "auto" means for rows without a k, whose accuracy has no such measure.
EPS_OF_WHOLE_ROWS = 1e-4


def _reader(graph: Graph, what: str, side: str | None, usual: str, skip: bool) -> QueryReader:
    names = names_of(graph)
    if names is not None and names.bipartite:
        side = checks.one_of(what, usual if side is None else side, SIDES)
    elif side is not None:
        raise ValueError(f"{what} is for a Graph that was made with bipartite=True")
    return QueryReader(graph.num_nodes, names, side, skip)


def _request(
    graph: Graph,
    seeds: Any,
    k: int,
    alpha: float,
    eps: float | str | None,
    by_node: bool,
    *,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
    reset: Any = None,
    among: Any = None,
    exclude: Any = None,
    exclude_seeds: bool = False,
    degree_power: float = 0.0,
    skip_unknown: bool = False,
    seed_side: str | None = None,
    result_side: str | None = None,
    reverse: bool = False,
    report: Callable[[str], object] = lambda sentence: None,
) -> Request:
    k = min(checks.whole_number("k", k, 2**63), graph.num_nodes)
    if isinstance(eps, str):
        checks.one_of("eps, if not a number,", eps, ("auto",))
    fixed = None if isinstance(eps, str) else eps
    walk = Walk(graph, alpha, fixed, tol=tol, dtype=dtype, reverse=reverse)
    queries = _reader(graph, "seed_side", seed_side, "source", skip_unknown).queries(seeds, reset)

    results = _reader(graph, "result_side", result_side, "target", skip_unknown)
    factors = walk.degree_factors(degree_power)
    if among is not None or results.side:
        allowed = results.members() * (np.float32(1) if among is None else results.among(among))
        factors = allowed if factors is None else allowed * factors
    excluded, neighbours = None, results.side is not None
    if isinstance(exclude, str):
        words = ("neighbours", "neighbors", "nothing")
        checks.one_of("exclude, if not a list for each query,", exclude, words)
        neighbours = exclude != "nothing"
    elif exclude is not None:
        excluded = results.excluded(exclude, len(queries))
    excluded = queries.plus(excluded) if exclude_seeds else excluded

    request = Request(walk, queries, k, by_node, excluded, factors, neighbours)
    return with_enough_accuracy(request, report) if eps == "auto" else request


@eager_only
def personalized_pagerank(
    graph: Any,
    seeds: Any = None,
    alpha: float = 0.15,
    tol: float | None = None,
    dtype: torch.dtype = torch.float32,
    *,
    reset: Any = None,
    degree_power: float = 0.0,
    skip_unknown: bool = False,
    seed_side: str | None = None,
    reverse: bool = False,
    progress: bool = True,
) -> Tensor:
    """Exact scores [S, N] for S queries. Each row adds up to 1, and takes no gradient.

    A score is the share of its time that a random walk spends at a node. At each step the walk
    restarts at the query with chance `alpha`, and it always does at a node without outgoing edges.

    Args:
        graph: A `Graph`, or anything that `Graph` takes. Only the given edges and weights count.
            What the first call prepares from a `Graph` is kept with it.
        seeds: A list of queries, or one query. A query is a node, a dict or pandas series from
            nodes to weights or, inside a list, a set of nodes. Where the graph's nodes have names,
            they are given by name, and column i of the result is `graph.names[i]`.
            By default there is a query for each node.
        alpha: One minus what networkx calls alpha.
        tol: As in `ppnp`. By default the residual is checked only where the steps that it needs
            are in doubt, and a row errs by about 1e-4 in all, or 1e-9 in float64.
        reset: In place of `seeds`, a dense or sparse matrix [S, N] with a row for each query.
        degree_power: From 0 to 1. Each score is divided by this power of its node's degree, which
            is the weight of the edges that lead to it. The rows then no longer add up to 1.
        skip_unknown: Leaves out nodes that the graph lacks, and counts them in a warning. A query
            with no other node gets scores of 0.
        seed_side: In a bipartite graph, whether the seeds are on the side "source", as by default,
            or "target".
        reverse: Follows the edges from target to source.
        progress: Shows a progress bar on standard error once the call has taken two seconds.

    >>> fastppr.personalized_pagerank([[0, 1], [1, 0]], [0, {0: 1, 1: 3}], alpha=0.4)
    tensor([[0.6250, 0.3750],
            [0.4375, 0.5625]])
    """
    graph = as_graph(graph)
    walk = Walk(graph, alpha, tol=tol, dtype=dtype, reverse=reverse)
    queries = _reader(graph, "seed_side", seed_side, "source", skip_unknown).queries(seeds, reset)
    factors = walk.degree_factors(degree_power)

    def solve(some: NodeLists) -> Tensor:
        scores = walk.exact_scores(some)
        return scores if factors is None else scores.mul_(torch.from_numpy(factors).to(scores))

    shape = (len(queries), graph.num_nodes)
    remedy = "top_pagerank and pagerank_matrix keep only the best scores"
    memory.require(shape[0] * shape[1] * dtype.itemsize, f"a result of shape {list(shape)}", remedy)
    if len(queries) == 1:
        return solve(queries).to(dtype)
    scores = torch.empty(shape, dtype=dtype, device=graph.device)
    for batch in walk.batches(len(queries), progress):
        scores[batch] = solve(queries.take(batch))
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
    eps: float | str | None = None,
    progress: bool = True,
    **options: Any,
) -> tuple[Tensor, Any]:
    """The k highest scores of each of S queries, best first, and their nodes.

    `personalized_pagerank` describes the scores. Its keywords and those below are the `options`.

    Args:
        k: If it is above the number of nodes, it counts as that number.
        eps: None for exact scores. A number, such as 1e-4, selects a local push whose cost does not
            grow with the graph. Its scores have float32's precision and are never too high. On an
            undirected graph, each is too low by at most eps times its node's degree.
            "auto" solves a sample of the queries exactly, and takes the cheapest way that finds
            95% of their top k. A row then depends on the other queries, and may err either way.
        report: With "auto", it is called with a sentence on what was found. Try `print`.
        among: The nodes that may be listed, or a boolean mask [N] of them.
        exclude: Nodes that are not listed: a list for each query, a sparse or boolean matrix
            [S, N], or "neighbours" for a query's own nodes and those that their edges lead to.
            In a bipartite graph the neighbours are always left out, unless this is "nothing".
        exclude_seeds: Leaves out each query's own nodes.
        result_side: The side of a bipartite graph that is listed, by default "target".

    Returns:
        The scores [S, k], and the nodes as an int64 tensor [S, k] or, where they have names, as S
        lists of k names. A row that reaches fewer nodes ends in scores of 0, with None or
        the id -2³¹, which is out of range as an index.

    >>> links = [("ada", "bob"), ("bob", "ada"), ("bob", "cy"), ("dee", "ada")]
    >>> fastppr.top_pagerank(links, ["ada"], k=4)
    (tensor([[0.4522, 0.3844, 0.1634, 0.0000]]), [['ada', 'bob', 'cy', None]])
    """
    graph = as_graph(graph)
    request = _request(graph, seeds, k, alpha, eps, False, tol=tol, dtype=dtype, **options)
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
            nodes[batch] = NO_NODE
            scores[batch][listed], nodes[batch][listed] = rows.scores, rows.nodes
    found = torch.from_numpy(nodes).to(graph.device) if names is None else names.of(nodes)
    return torch.from_numpy(scores).to(graph.device, dtype), found


@eager_only
def pagerank_matrix(
    graph: Any,
    seeds: Any = None,
    alpha: float = 0.15,
    eps: float | str | None = "auto",
    k: int | None = None,
    *,
    progress: bool = True,
    **options: Any,
) -> Tensor:
    """The scores of S queries as a float32 CSR matrix [S, N]; by default, a row for each node.

    A row holds the k best scores above 0, or with k=None all that the push reaches, for which
    "auto" means eps=1e-4. The other arguments are those of `top_pagerank`.

    >>> ring = [[0, 1, 2, 3], [1, 2, 3, 0]]
    >>> fastppr.pagerank_matrix(ring, [0, 3], alpha=0.5, eps=1e-7, k=2).to_dense()
    tensor([[0.5333, 0.2667, 0.0000, 0.0000],
            [0.2667, 0.0000, 0.0000, 0.5333]])
    """
    graph = as_graph(graph)
    if k is None:
        k, eps = graph.num_nodes, EPS_OF_WHOLE_ROWS if eps == "auto" else eps
    request = _request(graph, seeds, k, alpha, eps, True, **options)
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
    eps: float | str | None = "auto",
    *,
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
    request = _request(as_graph(graph), seeds, k, alpha, eps, False, **options)
    return (
        {
            "query": np.arange(batch.start, batch.stop).repeat(rows.lengths),
            "rank": join_ranges(np.ones_like(rows.lengths), rows.lengths + 1)[1],
            "node": rows.nodes,
            "score": rows.scores,
        }
        for batch, rows in request.in_batches(progress)
    )
