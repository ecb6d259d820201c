"""The Python examples in the docs run, and compute what their names say."""

import re
from pathlib import Path

import numpy as np
import torch
import torch_geometric.nn as pyg
from support import dense, error

from fastppr import reference

ROOT = Path(__file__).parents[2]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec(compile("\n".join(blocks), page, "exec"), names)
    return names


def test_the_readme_and_the_layers_page_give_pygs_numbers():
    names = run_examples("README.md")
    assert error(names["z"], pyg.APPNP(10, 0.1)(names["h"], names["edge_index"])) < 1e-5
    names = run_examples("docs/layers.md")
    matrix = dense(names["edge_index"], 3, self_loops="none", normalize="directed")
    assert error(names["z"], reference.appnp(names["x"].double(), matrix)) < 1e-5


def test_the_api_page_learns_weights_and_alpha():
    names = run_examples("docs/api.md")

    def oracle(weight, alpha):
        return reference.appnp(
            names["h"].detach().double(), dense(names["edges"], 4, weight), 10, alpha
        )

    inputs = [names[name].detach().double().requires_grad_() for name in ("weight", "alpha")]
    to_weight, to_alpha = torch.autograd.grad(oracle(*inputs).square().sum(), inputs)
    assert error(names["weight"].grad, to_weight) < 1e-5
    assert error(names["alpha"].grad, to_alpha) < 1e-5


def test_the_features_and_gpu_pages_compute_what_they_say():
    names = run_examples("docs/drop-in.md")
    assert names["total"] == 404 and torch.equal(
        names["batch"].to_dense(), torch.eye(4, 100)[[0, 2]]
    )
    assert (names["masked"].sum(), names["x"].sum()) == (2, 4)
    names = run_examples("docs/gpu.md")
    assert error(names["z"], pyg.APPNP(10, 0.1)(names["h"], names["edge_index"])) < 1e-5


def test_the_chunked_example_writes_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/large-graphs.md")
    wanted = pyg.APPNP(10, 0.1)(torch.ones(1000, 300), names["graph"].edges.long())
    assert error(torch.from_numpy(np.load("propagated.npy")), wanted) < 1e-5


def test_recipes_match_pyg():
    names = run_examples("docs/family.md")
    x, edges, K, gamma = (names[name] for name in ("x", "edge_index", "K", "gamma"))
    for name, conv in (("sgc", pyg.SGConv(8, 8, K)), ("ssgc", pyg.SSGConv(8, 8, 0.1, K))):
        conv.lin = torch.nn.Identity()
        assert error(names[name], conv(x, edges)) < 1e-5
    lightgcn = pyg.LightGCN(34, 8, K)
    lightgcn.embedding.weight.data = x
    assert error(names["lightgcn"], lightgcn.get_embedding(edges)) < 1e-5
    powers = torch.stack([dense(edges, 34).matrix_power(k).float() @ x for k in range(K + 1)])
    assert error(names["gpr_gnn"], (gamma.view(-1, 1, 1) * powers).sum(0)) < 1e-5
    names["gpr_gnn"].sum().backward()
    assert error(gamma.grad, powers.sum((1, 2))) < 1e-5


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
