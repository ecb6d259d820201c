"""From edge weights to the normalised matrix Â, differentiably and without a pass over [2, E].

It is computed in float64, where no degree or scale of float32 weights can overflow.
"""

import torch
from torch import Tensor

from . import device
from .operator import Operator
from .plan import Plan
from .primitives import chain, edge_dots
from .structure import Structure
from .topology import Topology
from .weight_checks import checked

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


def _scales(bare: Operator, values: Tensor | None) -> tuple[Tensor, Tensor]:
    """Left and right, each [N, 1]. A degree of zero gives a scale of zero."""
    ones = torch.ones(bare.topology.rows, 1, dtype=torch.float64, device=bare.device)

    def scale(power: float, out_degree: bool) -> Tensor:
        if power == 0:
            return ones
        degree = chain(ones, values, None, bare, Plan(transposed=out_degree))
        if values is not None:
            degree = checked(degree, degrees=True)
        zero = degree == 0
        return degree.masked_fill(zero, 1).pow(power).masked_fill(zero, 0)

    target, source, out_degree = RULES[bare.rule]
    left = scale(target, False)
    return left, left if (source, out_degree) == (target, False) else scale(source, out_degree)


def normalized_values(bare: Operator, weight: Tensor) -> Tensor:
    """Â's value for each edge id under the rule of `bare`, in float64, from weights [E]."""
    values = checked(weight.double())
    if bare.topology.self_loops != "none":
        values = torch.cat([values, values.new_ones(bare.topology.rows)])
    if bare.rule == "none":
        return values
    if weight.dtype is torch.float64 and len(values):  # Â does not depend on the weights' unit
        unit = values.detach().abs().max()
        extreme = (unit > LARGEST_SAFE_WEIGHT) | (unit > 0) & (unit < 1 / LARGEST_SAFE_WEIGHT)
        values = values / torch.where(extreme, unit, 1.0)
    return values * edge_dots(*_scales(bare, values), None, bare, Plan())


def fixed_operator(structure: Structure | Topology, weight: Tensor | None, rule: str) -> Operator:
    """Â for weights that take no gradient."""
    bare = Operator(structure, rule=rule)
    if weight is None or bool((weight == 1).all()):
        if rule == "none":
            return bare
        left, right = _scales(bare, None)
        same = left is right
        left = left[:, 0]
        return Operator(structure, None, left, left if same else right[:, 0], rule=rule)
    assert isinstance(structure, Structure)
    weight = weight.detach().clone() if weight.dtype is torch.float64 else weight.detach()
    # Looking would copy a GPU's edges and weights to the host.
    symmetric = device.on_host(weight) and structure.symmetric_with(weight)
    return Operator(
        structure,
        normalized_values(bare, weight),
        rule=rule,
        symmetric_values=symmetric and rule not in ("target", "source"),
        undirected_weights=symmetric and bool((weight >= 0).all()),
    )
