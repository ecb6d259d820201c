"""The Python examples in the docs run, and compute what their names say."""

import re
from pathlib import Path

import pytest
import torch
import torch_geometric.nn as pyg
from support import dense, error

ROOT = Path(__file__).parents[2]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec(compile("\n".join(blocks), page, "exec"), names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/drop-in.md", "docs/layers.md"])
def test_examples_propagate(page):
    assert run_examples(page)["z"].isfinite().all()


def test_the_chunked_example_writes_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("docs/large-graphs.md")["out"].min() > 0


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
