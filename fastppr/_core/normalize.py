"""From edge weights to the normalised matrix Â, differentiably and without a pass over [2, E].

It is computed in float64, where no degree or scale of float32 weights can overflow.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from . import device, sorting
from .operator import Operator
from .plan import Plan
from .primitives import chain, edge_dots
from .structure import Structure
from .topology import Topology
from .weight_checks import Checks

# For each rule, the power of the degree that scales a target, and the power that scales a source
# with whether that is the source's out-degree. A target's is always its in-degree.
RULES = {
    "symmetric": (-0.5, -0.5, False),
    "directed": (-0.5, -0.5, True),
    "target": (-1.0, 0.0, False),
    "source": (0.0, -1.0, True),
    "none": (0.0, 0.0, False),
}
# The gradient of a scale holds the square of a degree, which must stay within float64's range.
LARGEST_SAFE_WEIGHT = 1e100


def _scales(bare: Operator, values: Tensor | None, check: Checks) -> tuple[Tensor, Tensor]:
    """Left and right, each [N, 1]. A degree of zero gives a scale of zero."""
    ones = torch.ones(bare.topology.rows, 1, dtype=torch.float64, device=bare.device)

    def scale(power: float, out_degree: bool) -> Tensor:
        if power == 0:
            return ones
        degree = chain(ones, values, None, bare, Plan(transposed=out_degree))
        if values is not None:
            degree = check(degree, degrees=True)
        zero = degree == 0
        return degree.masked_fill(zero, 1).pow(power).masked_fill(zero, 0)

    target, source, out_degree = RULES[bare.rule]
    left = scale(target, False)
    return left, left if (source, out_degree) == (target, False) else scale(source, out_degree)


def normalized_values(bare: Operator, weight: Tensor) -> Tensor:
    """Â's value for each edge id under the rule of `bare`, in float64, from weights [E]."""
    check = Checks()
    values = _normalized(bare, weight, check)
    check.finish()
    return values


def _normalized(bare: Operator, weight: Tensor, check: Checks) -> Tensor:
    values = check(weight.double())
    if bare.topology.self_loops != "none":
        values = torch.cat([values, values.new_ones(bare.topology.rows)])
    if bare.rule == "none":
        return values
    if weight.dtype is torch.float64 and len(values):  # Â does not depend on the weights' unit
        unit = values.detach().abs().max()
        extreme = (unit > LARGEST_SAFE_WEIGHT) | (unit > 0) & (unit < 1 / LARGEST_SAFE_WEIGHT)
        values = values / torch.where(extreme, unit, 1.0)
    return values * edge_dots(*_scales(bare, values, check), None, bare, Plan())


def fixed_operator(structure: Structure | Topology, weight: Tensor | None, rule: str) -> Operator:
    """Â for weights that take no gradient."""
    bare = Operator(structure, rule=rule)
    if weight is None or len(weight) == 0:
        return _unweighted(bare)
    assert isinstance(structure, Structure)
    weight = weight.detach()
    if device.on_host(weight):
        if bool((weight == 1).all()):
            return _unweighted(bare)
        values = normalized_values(bare, weight)
        symmetric, lowest = structure.symmetric_with(weight), float(weight.min())
    else:
        # Working on the weights before they are known to be valid, or all ones, saves waits.
        check, wide = Checks(), weight.double()
        values = _normalized(bare, weight, check)
        hashes, *bounds = check.finish(sorting.hashes(structure.edges(), wide), *wide.aminmax())
        lowest, highest = map(float, bounds)
        if lowest == highest == 1:
            return _unweighted(bare)
        symmetric = bool(hashes[0] == hashes[1])
    return Operator(
        structure,
        values.clone() if values is weight else values,
        rule=rule,
        symmetric_values=symmetric and rule not in ("target", "source"),
        symmetric_weights=symmetric,
        unsigned=lowest >= 0,
    )


def transition_operator(
    structure: Structure, weight: Tensor | None, is_symmetric: Callable[[], bool]
) -> Operator:
    """Â under the rule "source", for checked weights that are not negative and no added loops.

    On the host, adding the weights up directly spares the transposed layout and two passes.
    """
    if weight is not None and len(weight) and device.on_host(weight):
        lowest, highest = map(float, torch.aminmax(weight := weight.double()))
        if 1 / LARGEST_SAFE_WEIGHT < lowest < highest < LARGEST_SAFE_WEIGHT:
            (sources, targets), symmetric = structure.edges(), is_symmetric()
            # Edges often come sorted by source, and then each addition waits for the one before.
            degrees = torch.bincount(targets if symmetric else sources, weight)
            values = degrees.reciprocal_().index_select(0, sources).mul_(weight)
            return Operator(
                structure, values, rule="source", symmetric_weights=symmetric, unsigned=True
            )
    operator = fixed_operator(structure, weight, "source")
    operator.prepare()
    return operator


def _unweighted(bare: Operator) -> Operator:
    if bare.rule == "none":
        return bare
    left, right = _scales(bare, None, Checks())
    same = left is right
    left = left[:, 0]
    structure = bare.structure or bare.topology
    return Operator(structure, None, left, left if same else right[:, 0], rule=bare.rule)
