"""`get_ppr` and `GDC` against PyG's own."""

import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.utils import ppr, to_dense_adj

from fastppr.pyg import GDC, get_ppr

N = 90
SPARSIFIERS = [
    {"method": "topk", "k": 5, "dim": 0},
    {"method": "topk", "k": 5, "dim": 1},
    {"method": "threshold", "eps": 0.0123},
    {"method": "threshold", "avg_degree": 4},
]


def dense(edge_index, weight, nodes=N):
    return to_dense_adj(edge_index, edge_attr=weight, max_num_nodes=nodes)[0]


@pytest.mark.parametrize("directed", [False, True])
def test_get_ppr_is_as_accurate_and_as_sparse_as_pygs(
    skewed, dense_pagerank, monkeypatch, directed
):
    monkeypatch.setattr(ppr, "_get_ppr_numba", ppr._get_ppr)  # the same code, without compiling it
    edges, target = skewed(600, 1500, directed)[0], torch.tensor([40, 3, 599, 200])
    ours, theirs = (f(edges, 0.2, 1e-4, target, 600) for f in (get_ppr, ppr.get_ppr))
    assert torch.equal(ours[0][0].unique_consecutive(), target)
    assert [x.dtype for x in ours] == [torch.int64, torch.float32]
    assert len(ours[1]) < 1.1 * len(theirs[1])
    exact = dense_pagerank(edges, None, 600, 0.2, sinks_return=False)[target]
    our_error, their_error = (exact - dense(*found, 600)[target] for found in (ours, theirs))
    assert our_error.min() > -3e-7
    assert our_error.sum() < their_error.sum()
    if not directed:
        assert (our_error <= 1e-4 * torch.bincount(edges[0], minlength=600) + 3e-7).all()


def test_get_ppr_lists_a_hubs_neighbours_and_takes_weights_and_k():
    star = torch.stack([torch.zeros(500).long(), torch.arange(1, 501)])
    assert get_ppr(star, eps=0.1, target=torch.tensor([0]))[0].shape == (2, 501)
    pairs, _ = get_ppr(star, target=torch.tensor([0]), edge_weight=star[1].float(), k=3)
    assert pairs.tolist() == [[0, 0, 0], [0, 499, 500]]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("rule", ["sym", "col", "row"])
@pytest.mark.parametrize(("directed", "loop"), [(False, 0.5), (True, 1), (True, None)])
def test_gdc_matches_pygs_dense_inverse(skewed, directed, loop, rule, exact):
    edges, weight = skewed(N, 400, directed, weighted=True)
    data = Data(edge_index=edges, edge_attr=weight, num_nodes=N)
    for sparsifier in SPARSIFIERS:
        kernel = {"method": "ppr", "alpha": 0.2, "eps": 1e-8}
        ours = GDC(loop, rule, None, kernel, sparsifier, exact)(data)
        theirs = transforms.GDC(loop, rule, None, kernel, dict(sparsifier))(data)
        got, wanted = (dense(found.edge_index, found.edge_attr) for found in (ours, theirs))
        assert ours.is_coalesced() and got.dtype == wanted.dtype
        # Rounding may choose between tied entries, so the kept values are compared in order.
        axis = sparsifier.get("dim", 0)
        if "avg_degree" in sparsifier:
            got, wanted = (x.flatten().topk(4 * N).values for x in (got, wanted))
            assert 4 * N <= ours.num_edges <= 4 * N + 3
        torch.testing.assert_close(got.sort(axis)[0], wanted.sort(axis)[0], atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("kernel", [None, {"method": "heat", "t": 2.0}])
def test_gdc_with_its_defaults_or_another_kernel_gives_pygs_graph(skewed, kernel):
    data = Data(edge_index=skewed(40, 200)[0], num_nodes=40)
    ours, theirs = (make(diffusion_kwargs=kernel)(data) for make in (GDC, transforms.GDC))
    got, wanted = (dense(found.edge_index, found.edge_attr, 40) for found in (ours, theirs))
    torch.testing.assert_close(got, wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kernel", [None, {"method": "heat", "t": 2.0}])
def test_gdc_reads_and_replaces_edge_weight(skewed, kernel):
    (edges, weight), diffuse = skewed(N, 400, weighted=True), GDC(diffusion_kwargs=kernel)
    data = Data(edge_index=edges, edge_weight=weight, num_nodes=N)
    wanted = diffuse(Data(edge_index=edges, edge_attr=weight, num_nodes=N)).edge_attr
    assert torch.equal(diffuse(data).edge_weight, wanted) and data.edge_attr is None


@pytest.mark.parametrize(
    ("stage", "exact"),
    [
        ("transition_matrix", True),
        ("diffusion_matrix_exact", True),
        ("sparsify_dense", True),
        ("__calculate_eps__", True),
        ("diffusion_matrix_approx", False),
        ("sparsify_sparse", False),
    ],
)
def test_gdc_calls_the_methods_of_a_subclass(skewed, monkeypatch, stage, exact):
    def halved(*args, **kwargs):
        result = getattr(transforms.GDC, stage)(*args, **kwargs)
        return (result[0], result[1] / 2) if isinstance(result, tuple) else result / 2

    monkeypatch.setattr(ppr, "_get_ppr_numba", ppr._get_ppr)
    data, kernel = Data(edge_index=skewed(20, 60)[0]), {"method": "ppr", "alpha": 0.2, "eps": 0.01}
    data.num_nodes, options = 20, (1, "sym", None, kernel, {"method": "threshold", "avg_degree": 3})
    ours, theirs = (type("Own", (base,), {stage: halved}) for base in (GDC, transforms.GDC))
    got, wanted = (kind(*options, exact)(data) for kind in (ours, theirs))
    assert torch.equal(got.edge_index, wanted.edge_index)
    assert torch.equal(got.edge_attr, wanted.edge_attr)
    if not exact:
        with pytest.raises(ValueError, match="needs exact=True for any weights"):
            ours(0.5, *options[1:], exact)(data)


def test_gdc_refuses_a_setting_that_it_would_not_read():
    data = Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    with pytest.raises(ValueError, match="got \\['k'\\]"):
        GDC(sparsification_kwargs={"method": "threshold", "eps": 0.1, "k": 3})(data)
