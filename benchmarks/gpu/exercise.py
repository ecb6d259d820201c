"""Short runs of the kernels, for the tools that watch a whole process.

python -m benchmarks.gpu.exercise                  every kernel, on rows of every kind
python -m benchmarks.gpu.exercise GRAPH WIDTH      one call on a graph of the suite, for a profiler
"""

import contextlib
import itertools
import sys

import torch

import fastppr
from fastppr import _C

from . import cases
from .cases import DEVICE


def every_kernel() -> None:
    lengths = torch.tensor([*range(40), 70, 130, 300, 511, 512, 1100, 9000])
    targets, nodes = torch.repeat_interleave(lengths), len(lengths)
    edges = torch.stack([torch.randint(nodes, targets.shape), targets]).to(DEVICE)
    weight = torch.rand(len(targets), device=DEVICE).requires_grad_()
    graph = fastppr.Graph(edges, nodes)
    dtypes = (torch.float32, torch.float64)
    for dtype, (width, flight, run) in itertools.product(dtypes, ((3, 4, 1), (136, 8, 32))):
        _C.force_launch(flight=flight, run=run)
        h = torch.rand(nodes, width, device=DEVICE, dtype=dtype).requires_grad_()
        for dropout, learned in itertools.product((0, 0.5), (None, weight)):
            fastppr.appnp(h, graph, 2, 0.1, dropout, edge_weight=learned).sum().backward()
    _C.force_launch()
    # Only a large undirected graph keeps its iterates in bfloat16, and only without dropout.
    pairs, weights = torch.randint(5000, (2, 10_000), device=DEVICE), torch.rand(10_000).to(DEVICE)
    hub = torch.stack([pairs[0, :600], 0 * pairs[0, :600]])
    plain = fastppr.Graph(torch.cat([pairs, hub], 1), 5000, undirected=True)
    weighted = fastppr.Graph(pairs, 5000, weights, undirected=True)
    settings = ((11, 0.5), (11, 0), (16, 0))
    for each, (width, dropout) in itertools.product((graph, plain, weighted), settings):
        h = torch.rand(each.num_nodes, width, device=DEVICE, dtype=torch.bfloat16).requires_grad_()
        fastppr.appnp(h, each, 2, 0.1, dropout).sum().backward()
    layer = fastppr.nn.APPNP(2, 0.1)
    for _ in range(2):  # The second call compares the edges with those of the first.
        layer(h, pairs, weights)
    h = torch.rand(nodes, 5, device=DEVICE)
    fastppr.label_propagation(h, graph, K=3)
    fastppr.ppnp(h, fastppr.Graph(torch.cat([edges, edges.flip(0)], 1)), 0.5)
    features = fastppr.SparseFeatures(torch.rand(9, nodes).to_sparse()).to(DEVICE)
    hidden = fastppr.sparse_linear(features, h.requires_grad_(), 0.5)
    fastppr.dropout(hidden, 0.5).sum().backward()
    print(f"The kernels ran, and the last gradient sums to {float(h.grad.sum()):.1f}.")


def one_call(name: str, width: int) -> None:
    graph = cases.prepared(cases.load(name)[0])
    h = torch.randn(graph.num_nodes, width, device=DEVICE)
    fastppr.appnp(h, graph)
    with torch.cuda.profiler.profile() if h.is_cuda else contextlib.nullcontext():
        print(f"The result sums to {float(fastppr.appnp(h, graph).sum()):.1f}.")


if __name__ == "__main__":
    if words := [word for word in sys.argv[1:] if word != "--tiny"]:
        one_call(words[0], int(words[1]))
    else:
        every_kernel()
