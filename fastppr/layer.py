"""What the three layers share: APPNP on a graph in whatever form it arrives."""

import sys
from typing import Any

import torch
from torch import Tensor

from . import cache, checks, sources
from .autograd import LIBRARY, is_plain
from .functional import run_appnp
from .graph import Graph, making_constants, operator_of, prepare_on_gpu
from .normalize import fixed_operator
from .operators import Operator
from .structure import Topology


def appnp_on_any_graph(x: Tensor, graph: Any, *rest: Any) -> Tensor:
    """See `_appnp` for the arguments."""
    traceable = isinstance(graph, Graph) or (
        isinstance(graph, Tensor) and graph.layout is torch.strided
    )
    if not traceable and "torch._dynamo" in sys.modules:  # torch.compile may be watching
        return _appnp_uncompiled(x, graph, *rest)
    return _appnp(x, graph, *rest)


def _appnp(
    x: Tensor,
    graph: Any,
    edge_weight: Tensor | None,
    K: int,
    alpha: float | Tensor,
    dropout: float,
    add_self_loops: bool,
    rule: str,
    reverse: bool,
    trusted: bool,
) -> Tensor:
    """A `Graph` brings its own rules for loops and normalisation. Other inputs are cached."""
    if isinstance(graph, Graph):
        if reverse:
            raise ValueError(
                "a Graph fixes its direction; flow='target_to_source' cannot change it"
            )
        return run_appnp(
            x, operator_of(graph), K, alpha, dropout, None, edge_weight, graph.normalize
        )

    checks.node_features("x", x)
    source = sources.read(graph)
    source.weigh(edge_weight)
    nodes, weight = x.shape[-2], source.weight
    source.node_count(nodes)
    source.target_first = source.target_first != reverse
    loops = source.self_loops if add_self_loops else "none"
    if source.from_torch:
        checks.same_device("x", x, "the graph", source.indices[0].device)
    else:
        source.indices = tuple(part.to(x.device) for part in source.indices)
    if weight is not None and (source.from_torch or edge_weight is not None):
        checks.same_device("edge_weight", weight, "x", x.device)
        x = x.to(torch.promote_types(x.dtype, weight.dtype))
    elif weight is not None:  # SciPy's float64 is no request for a precision
        weight = weight.to(x.device)

    if not is_plain(x) or (weight is not None and not is_plain(weight)):
        topology = Topology(source.pairs(), nodes, nodes, True, loops, source.target_first)
        operator = fixed_operator(topology, None, rule) if weight is None else Operator(topology)
        return run_appnp(x, operator, K, alpha, dropout, None, weight, rule).to(x.dtype)

    owner = source.indices[0] if isinstance(graph, list | tuple) else graph
    entry = cache.lookup(owner, source, nodes, loops, trusted)
    if weight is not None and weight.requires_grad:
        # Nothing derived from learned weights is kept: an optimiser may change them unseen.
        return run_appnp(x, Operator(entry.structure), K, alpha, dropout, None, weight, rule)
    return run_appnp(x, _fixed(entry, weight, rule, trusted), K, alpha, dropout, None, None, rule)


_appnp_uncompiled = torch._disable_dynamo(_appnp)


def _fixed(entry: cache.Entry, weight: Tensor | None, rule: str, trusted: bool) -> Operator:
    if rule in entry.operators:
        seen, operator = entry.operators[rule]
        if seen is None and weight is None:
            return operator
        if seen is not None and weight is not None and seen.matches(weight, trusted):
            return operator
    with making_constants():
        operator = fixed_operator(entry.structure, weight, rule)
        if trusted:
            prepare_on_gpu(operator)
        entry.operators[rule] = (None if weight is None else cache.Snapshot(weight), operator)
    return operator


# TorchScript cannot compile the above, but it can call an operator.
for _name, _alpha in (("layer", "float"), ("layer.tensor_alpha", "Tensor")):
    LIBRARY.define(
        f"{_name}(Tensor x, Tensor graph, Tensor? edge_weight, int K, {_alpha} alpha, "
        "float dropout, bool add_self_loops, str rule, bool reverse, bool trusted) -> Tensor"
    )
    LIBRARY.impl(_name, appnp_on_any_graph, "CompositeImplicitAutograd")
