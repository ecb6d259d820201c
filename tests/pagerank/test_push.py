"""The local push keeps its bounds, repeats its bits, and can be refused or stopped."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import fastppr
from fastppr import Graph, pagerank_matrix, top_pagerank
from fastppr._core import memory
from fastppr._pagerank import batches, request, walk

N, ROUNDING = 300, 3e-7


def ring(nodes):
    ids = torch.arange(nodes)
    return Graph(torch.stack([ids, ids.roll(1)]), undirected=True, normalize="none")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("alpha", "eps"), [(0.25, 1e-2), (0.15, 1e-4), (0.02, 1e-6), (0.9, 1e-3)])
def test_undirected_scores_are_within_eps_times_degree(
    skewed, dense_pagerank, weighted, alpha, eps
):
    edges, weight = skewed(weighted=weighted)
    scores = pagerank_matrix(Graph(edges, N, weight), None, alpha, eps).to_dense()
    shortfall = dense_pagerank(edges, weight, N, alpha) - scores
    scaled = None if weight is None else weight / weight[weight > 0].median()
    share = shortfall / (eps * torch.bincount(edges[0], scaled, N) + ROUNDING)
    assert shortfall.min() > -ROUNDING
    assert 0.05 < share.max() <= 1


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("eps", [1e-3, 1e-5, 1e-9])
def test_directed_scores_are_low_by_a_bounded_total(skewed, dense_pagerank, weighted, eps, reverse):
    (edges, weight), alpha = skewed(pairs=700, directed=True, weighted=weighted), 0.3
    scores = pagerank_matrix(Graph(edges, N, weight), None, alpha, eps, reverse=reverse).to_dense()
    edges = edges.flip(0) if reverse else edges
    shortfall = dense_pagerank(edges, weight, N, alpha) - scores
    degrees = torch.bincount(edges[0], minlength=N).clamp(min=1)
    assert shortfall.min() > -ROUNDING
    assert (shortfall.sum(1) <= eps / alpha * ((scores > 0) * degrees).sum(1) + 1e-6).all()


def test_a_long_push_keeps_what_its_log_held(skewed, dense_pagerank):
    edges, _ = skewed()
    scores = pagerank_matrix(Graph(edges, N), [0, 7, 0], alpha=0.002, eps=1e-8).to_dense()
    assert (scores - dense_pagerank(edges, None, N, 0.002)[[0, 7, 0]]).abs().max() < 5e-6


@pytest.mark.parametrize("k", [1, 2, 17, 40, 700])
def test_the_top_is_the_best_of_the_whole_row_with_ties_by_id(skewed, k):
    graph, seeds = Graph(skewed(3000, 5000)[0], 3000), range(0, 3000, 37)
    whole = pagerank_matrix(graph, seeds, eps=1e-5)
    wanted = whole.to_dense().sort(descending=True, stable=True)
    scores, nodes = top_pagerank(graph, seeds, k, eps=1e-5)
    assert torch.equal(scores, wanted.values[:, :k])
    assert torch.equal(nodes, wanted.indices[:, :k].masked_fill(scores == 0, -(2**31)))
    best = pagerank_matrix(graph, seeds, eps=1e-5, k=k)
    assert torch.equal(best.to_dense().topk(k).values, scores)
    for matrix in (whole, best):
        parts = matrix.crow_indices(), matrix.col_indices(), matrix.values()
        torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=True)


@pytest.mark.parametrize("eps", [None, 1e-5])
@pytest.mark.parametrize("directed", [False, True])
def test_a_row_depends_on_no_thread_and_no_other_seed(skewed, with_threads, directed, eps):
    edges, weight = skewed(5000, 40_000, directed, weighted=True)
    with_threads(1)
    alone = [top_pagerank(Graph(edges, 5000, weight), [seed], 50, eps=eps) for seed in (3, 99)]
    with_threads(3)
    scores, nodes = top_pagerank(Graph(edges, 5000, weight), range(100), 50, eps=eps)
    assert torch.equal(scores[[3, 99]], torch.cat([found[0] for found in alone]))
    assert torch.equal(nodes[[3, 99]], torch.cat([found[1] for found in alone]))


def test_the_loops_for_large_graphs_give_the_same_bits(skewed):
    edges, weight = skewed(weighted=True)
    for given in (None, weight):
        small, large = (
            top_pagerank(Graph(edges, n, given), range(N), 99, eps=1e-4) for n in (N, 40_000)
        )
        assert all(map(torch.equal, small, large))


@pytest.mark.parametrize("k", [7, 2000])
@pytest.mark.parametrize("eps", [None, 1e-6])
def test_equal_scores_are_listed_by_rising_id(eps, k):
    edges = torch.randint(2000, (2, 20_000), generator=torch.Generator().manual_seed(0))
    leaves = torch.arange(1, 2000)
    for pairs, seeds in ((edges, range(60)), (torch.stack([0 * leaves, leaves]), [0, 5])):
        graph = Graph(pairs, undirected=True)
        whole = pagerank_matrix(graph, seeds, eps=eps).to_dense()
        wanted = whole.sort(descending=True, stable=True).indices[:, :k]
        assert torch.equal(top_pagerank(graph, seeds, k, eps=eps)[1], wanted)


@pytest.mark.parametrize("weights", [[1.0, 2, 3], [1.0, 1, 23]])
def test_rounded_weights_neither_make_nor_lose_mass(weights):
    rows = torch.stack([torch.tensor(weights).roll(shift) for shift in range(3)])
    graph = Graph(torch.ones(3, 3).nonzero().t(), 3, rows.flatten())
    assert 0.9998 < pagerank_matrix(graph, [0], alpha=1e-6, eps=1e-5).values().sum() <= 1


def test_an_isolated_node_in_a_query_keeps_the_bound():
    graph, query = Graph([[0, 1], [1, 2]], 4, undirected=True), {0: 1, 3: 9}
    exact = fastppr.personalized_pagerank(graph, query, dtype=torch.float64)
    shortfall = exact - pagerank_matrix(graph, query, eps=1e-4).to_dense()
    assert (shortfall[0, :3] <= 1e-4 * torch.tensor([1, 2, 1])).all()


def test_weights_far_below_the_median_leave_a_query_local():
    rng = torch.Generator().manual_seed(0)
    light, heavy = (torch.randint(n, (2, 5 * n), generator=rng) for n in (20_000, 30_000))
    edges = torch.cat([light, heavy + 20_000, torch.tensor([[1], [20_000]])], 1)
    graph = Graph(edges, None, torch.where(edges[0] < 20_000, 1e-9, 1.0), undirected=True)
    assert len(pagerank_matrix(graph, [0], 0.15, 1e-3).values()) < 1 / (0.15 * 1e-3)


def test_python_threads_may_share_a_graph(skewed):
    graph = Graph(skewed(3000, 9000)[0])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: top_pagerank(graph, range(300), 9, eps=1e-5)[0], range(6)))
    assert all(torch.equal(scores, found[0]) for scores in found)


def test_a_hub_returns_its_neighbours():
    leaves = torch.arange(1, 50_001)
    star = Graph(torch.stack([0 * leaves, leaves]), undirected=True)
    scores, nodes = top_pagerank(star, [0], 4, eps=1e-3)
    assert nodes.tolist() == [[0, 1, 2, 3]]
    assert scores[0, 1] == pytest.approx(0.15 * 0.85 / 50_000, rel=1e-4)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**1000])
def test_the_unit_of_the_weights_changes_nothing(skewed, scale):
    edges, weight = skewed(weighted=True)
    plain, scaled = (Graph(edges, N, w, normalize="none") for w in (weight, weight * scale))
    assert torch.equal(pagerank_matrix(plain).to_dense(), pagerank_matrix(scaled).to_dense())


def test_a_huge_weight_far_away_leaves_a_query_local():
    ids, weight = torch.arange(1000), torch.ones(1000)
    weight[500] = 1e20
    graph = Graph(torch.stack([ids, ids.roll(1)]), None, weight, undirected=True)
    wanted = pagerank_matrix(ring(1000), [0]).col_indices()
    assert torch.equal(pagerank_matrix(graph, [0]).col_indices(), wanted)


@pytest.mark.parametrize("eps", [None, 1e-4])
def test_empty_and_extreme_requests(eps):
    assert pagerank_matrix(Graph([[], []]), eps=eps).shape == (0, 0)
    assert torch.equal(pagerank_matrix(Graph([[], []], 2), eps=eps).to_dense(), torch.eye(2))
    assert torch.equal(pagerank_matrix(ring(3), alpha=1, eps=eps).to_dense(), torch.eye(3))
    assert top_pagerank(ring(3), [], 2, eps=eps)[1].shape == (0, 2)
    assert top_pagerank(ring(3), [1], 0, eps=eps)[1].shape == (1, 0)


def test_a_result_that_cannot_fit_is_refused_before_the_work(monkeypatch):
    graph, asked, rows = ring(2_000_000), [], walk.Walk.rows
    monkeypatch.setattr(memory, "limit", lambda: 2**29)
    monkeypatch.setattr(walk.Walk, "rows", lambda *args: asked.append(len(args[1])) or rows(*args))
    for call in (pagerank_matrix, fastppr.personalized_pagerank, lambda g: top_pagerank(g, k=32)):
        with pytest.raises(MemoryError, match="a result of"):
            call(graph)
    assert sum(asked) == request.SAMPLED_ROWS
    assert pagerank_matrix(graph, range(1000)).shape == (1000, 2_000_000)  # its rows are short


@pytest.fixture
def hears_ctrl_c():
    """A process that a shell starts in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_even_one_long_query_and_leaves_the_graph_usable(with_threads, threads):
    with_threads(threads)
    graph = ring(50_000)
    before = top_pagerank(graph, [0, 9], 5, eps=1e-4)[0]
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):  # each of these queries would take many seconds
        top_pagerank(graph, [0, 9], 5, alpha=1e-6, eps=2e-5)
    assert time.process_time() - start < 5
    assert torch.equal(top_pagerank(graph, [0, 9], 5, eps=1e-4)[0], before)


def test_long_jobs_show_progress_unless_told_not_to(monkeypatch, capsys):
    pagerank_matrix(ring(500))
    monkeypatch.setattr(batches, "SECONDS_BEFORE_PROGRESS", 0)
    pagerank_matrix(ring(500), progress=False)
    assert capsys.readouterr().err == ""
    pagerank_matrix(ring(500))
    assert "500/500" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("alpha · eps must be at least 1e-11", {"eps": 0}),
        ("eps must be between 0 and 1", {"eps": float("nan")}),
        ("alpha must be at least 1e-06", {"eps": 0.1, "alpha": 1e-7}),
        ("eps, if not a number, must be one of 'auto'", {"eps": "exact"}),
        ("alpha must be above 0", {"alpha": 0}),
        ("not both", {"eps": 0.1, "tol": 1e-3}),
    ],
)
def test_settings_out_of_range_are_refused(message, options):
    with pytest.raises(ValueError, match=message):
        top_pagerank(ring(3), [0], 1, **options)


def test_negative_weights_are_refused():
    with pytest.raises(ValueError, match="not negative"):
        pagerank_matrix(Graph([[0, 0], [0, 1]], edge_weight=[2.0, -1.0], normalize="none"))
