"""The top 32 by local push, against PyG's compiled kernel."""

from functools import partial

import fastppr
from benchmarks.measure import Table, race

from .graphs import SCORED_SEEDS, Graphs, K, random_seeds, share_of_top
from .pyg_kernel import PygKernel

# alpha, eps and the number of seeds: PPRGo's setting, then the default of PyG's get_ppr.
SETTINGS = ((0.25, 1e-4, 2000), (0.2, 1e-5, 250))


def local(graphs: Graphs) -> None:
    table = Table("graph", "eps", "µs a seed", "PyG", "faster ×", "share", "PyG's share")
    for edges in graphs:
        if edges.weight is not None:  # PyG takes no weights
            edges = edges._replace(name=f"{edges.name}, weights dropped")
        graph, pyg = fastppr.Graph(edges.index, edges.nodes), PygKernel(edges)
        for alpha, eps, count in SETTINGS:
            seeds = random_seeds(edges, count)
            ours = partial(fastppr.top_pagerank, graph, seeds, K, alpha, eps=eps)
            exact = fastppr.personalized_pagerank(graph, seeds[:SCORED_SEEDS], alpha)
            tops = ours()[1][:SCORED_SEEDS], pyg.top(seeds[:SCORED_SEEDS], alpha, eps)
            shares = [share_of_top(exact, nodes) for nodes in tops]
            ms = race({"ours": ours, "PyG": partial(pyg.push, seeds, alpha, eps)}, rounds=2)
            each = [1000 * time / count for time in ms.values()]
            cells = [*each, each[1] / each[0], *(f"{share:.3f}" for share in shares)]
            table.add(edges.name, f"{eps:.0e}", *cells)
    table.summarise()
