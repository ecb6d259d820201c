"""What all layers share: running a plan on a graph in whatever form it arrives."""

import contextlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._core import checks, device, graph_cache, graph_formats, recurrence
from ._core.graph_formats import GraphInput
from ._core.normalize import fixed_operator
from ._core.operator import Operator
from ._core.plan import Plan, appnp_plan
from ._core.structure import Structure
from ._core.topology import Topology
from ._core.torch_compat import LIBRARY, is_plain, outside_compiled_code, unrecorded
from .graph import Graph, operator_of


class LayerOptions(NamedTuple):
    """How a layer reads the graph that it is given."""

    add_self_loops: bool = True  # as PyG does for the graph's form
    normalize: str = "symmetric"  # a rule of `Graph`
    reverse: bool = False  # edges send from their target to their source
    trusted: bool = False  # an unchanged version counter shows that a tensor is unchanged


def run_on_any_graph(
    x: Tensor, graph: Any, edge_weight: Tensor | None, plan: Plan, options: LayerOptions
) -> Tensor:
    """`plan` on x [..., N, F]. A graph that is not a `Graph` is prepared once and cached."""
    if not options.trusted and _is_edge_list_on_gpu(graph) and _leaves_no_trace(plan, edge_weight):
        return _run_while_comparing(x, graph, edge_weight, plan, options)
    x, operator, weight = prepare(x, graph, edge_weight, options)
    z = recurrence.run(x, operator, plan, edge_weight=weight)
    # SciPy's float64 is no request for a precision.
    return z if weight is None or isinstance(graph, (Tensor, Graph)) else z.to(x.dtype)


def _is_edge_list_on_gpu(graph: Any) -> bool:
    is_dense = isinstance(graph, Tensor) and graph.layout is torch.strided
    return is_dense and not device.on_host(graph) and is_plain(graph)


def _leaves_no_trace(plan: Plan, edge_weight: Any) -> bool:
    """Whether a run draws no seed and saves nothing for autograd, so that it can be discarded."""
    is_fixed = plan.coefficients is None and (not plan.steps or type(plan.steps[0].b) is float)
    return is_fixed and not plan.dropout and not getattr(edge_weight, "requires_grad", False)


def _run_while_comparing(
    x: Tensor, edges: Tensor, edge_weight: Tensor | None, plan: Plan, options: LayerOptions
) -> Tensor:
    """Queues the steps before waiting to hear whether the graph is the cached one, as it seems.

    The call runs twice only if it fails, or after a write that torch has not counted.
    """

    def run(doubt: device.Flag | None) -> Tensor:
        promoted, operator, weight = _prepare(x, edges, edge_weight, options, doubt)
        return recurrence.run(promoted, operator, plan, edge_weight=weight)

    # An error that an outdated graph did not cause is raised again below.
    with device.Flag() as changed, contextlib.suppress(ValueError):
        z = run(changed)
        if not changed.is_set():
            return z
        del z
    return run(None)


def prepare(
    x: Tensor, graph: Any, edge_weight: Tensor | None, options: LayerOptions
) -> tuple[Tensor, Operator, Tensor | None]:
    """x in the result's type, the operator, and the weights that are still to be normalised.

    While a graph and its fixed weights stay the same, so does the operator object.
    """
    if isinstance(graph, Tensor) and graph.layout is torch.strided:
        return _prepare(x, graph, edge_weight, options)
    if isinstance(graph, Graph):
        _check_agreement(graph, options)
        return x, operator_of(graph), edge_weight
    return _prepare_untraceable(x, graph, edge_weight, options)


def _check_agreement(graph: Graph, options: LayerOptions) -> None:
    """A Graph's own rules replace a layer's defaults, but never an option that the user chose."""
    if options.reverse:
        raise ValueError("a Graph fixes its direction; flow='target_to_source' cannot change it")
    wanted = {}
    if not options.add_self_loops and graph.self_loops != "none":
        wanted["self_loops"] = "none"
    if options.normalize != "symmetric" and graph.normalize != options.normalize:
        wanted["normalize"] = options.normalize
    if wanted:
        rules = ", ".join(f"{name}={value!r}" for name, value in wanted.items())
        raise ValueError(f"this layer's options need a Graph(..., {rules}), got {graph}")


def _prepare(
    x: Tensor,
    graph: Any,
    edge_weight: Tensor | None,
    options: LayerOptions,
    doubt: device.Flag | None = None,
) -> tuple[Tensor, Operator, Tensor | None]:
    checks.node_features("x", x)
    given = graph_formats.read(graph)
    nodes, rule = x.shape[-2], options.normalize
    if edge_weight is not None or given.shape is not None:
        given.weigh(edge_weight)
        given.node_count(nodes)
    loops = given.self_loops if options.add_self_loops else "none"
    if given.from_torch:
        checks.same_device("x", x, "the graph", given.indices[0].device)
    else:
        given.indices = tuple(part.to(x.device) for part in given.indices)
    if given.weight is not None and (given.from_torch or edge_weight is not None):
        checks.same_device("edge_weight", given.weight, "x", x.device)
        x = x.to(torch.promote_types(x.dtype, given.weight.dtype))
    elif given.weight is not None:
        given.weight = given.weight.to(x.device)
    given.target_first, weight = given.target_first != options.reverse, given.weight

    if not is_plain(given.indices[0]) or (weight is not None and not is_plain(weight)):
        topology = Topology(given.pairs(), nodes, nodes, True, loops, given.target_first)
        if weight is None:
            return x, fixed_operator(topology, None, rule), None
        return x, Operator(topology, rule=rule), weight

    owner = given.indices[0] if isinstance(graph, (list, tuple)) else graph
    entry = graph_cache.lookup(owner, given, nodes, loops, options.trusted, doubt)
    if weight is not None and weight.requires_grad:
        # Nothing derived from learned weights is kept: an optimiser may change them unseen.
        return x, Operator(entry.structure, rule=rule), weight
    operator = entry.operator(
        rule, weight, options.trusted, doubt, lambda: _fixed(given, entry.structure, options)
    )
    return x, operator, None


@outside_compiled_code
def _prepare_untraceable(
    x: Tensor, graph: Any, edge_weight: Tensor | None, options: LayerOptions
) -> tuple[Tensor, Operator, Tensor | None]:
    if edge_weight is None and (graph_formats.is_scipy(graph) or graph_formats.is_networkx(graph)):
        with unrecorded():  # a traced program holds such a graph as a constant
            return _prepare(x, graph, None, options)
    return _prepare(x, graph, edge_weight, options)


def _fixed(given: GraphInput, structure: Structure, options: LayerOptions) -> Operator:
    canonical = given.canonical()
    if canonical is not given:
        topology = structure.topology
        structure = Structure(canonical.edges(), topology.rows, topology.self_loops)
    return fixed_operator(structure, canonical.weight, options.normalize)


def _scripted_layer(x: Tensor, graph: Tensor, edge_weight: Tensor | None, *rest: Any) -> Tensor:
    K, alpha, dropout, add_self_loops, rule, reverse, trusted = rest
    options = LayerOptions(add_self_loops, rule, reverse, trusted)
    return run_on_any_graph(x, graph, edge_weight, appnp_plan(K, alpha, dropout), options)


# TorchScript cannot compile the above, but it can call an operator. Scripted programs store the
# call, so its schema is a stored format: version 1.
for _name, _alpha in (("layer", "float"), ("layer.tensor_alpha", "Tensor")):
    LIBRARY.define(
        f"{_name}(Tensor x, Tensor graph, Tensor? edge_weight, int K, {_alpha} alpha, "
        "float dropout, bool add_self_loops, str rule, bool reverse, bool trusted) -> Tensor"
    )
    for _key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
        LIBRARY.impl(_name, _scripted_layer, _key)
