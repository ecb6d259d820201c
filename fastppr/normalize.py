"""From edge weights to the normalised matrix Â, differentiably and without a pass over [2, E]."""

import torch
from torch import Tensor

from .autograd import LIBRARY, TAGS, chain, is_plain, sample, transforming
from .native import capturing
from .operators import Operator, Plan
from .structure import Structure, Topology

# For each rule, the power of the degree that scales a target, and the power that scales a source
# with whether that is the source's out-degree. A target's is always its in-degree.
RULES = {
    "symmetric": (-0.5, -0.5, False),
    "directed": (-0.5, -0.5, True),
    "target": (-1.0, 0.0, False),
    "source": (0.0, -1.0, True),
    "none": (0.0, 0.0, False),
}


def _check(x: Tensor, degrees: bool) -> None:
    if x.numel() == 0 or capturing(x):
        return
    low, high = torch.stack(torch.aminmax(x.detach())).tolist()
    if high < float("inf") and (low >= 0 if degrees else low > -float("inf")):
        return
    at = int((~x.isfinite() | (x < 0) & degrees).flatten().nonzero()[0])
    value = float(x.detach().flatten()[at])
    if degrees:
        raise ValueError(
            f"node {at} has weighted degree {value}; a negative or infinite degree cannot be "
            "normalised"
        )
    raise ValueError(f"weights must be finite, but the one at position {at} is {value}")


def _checked_copy(x: Tensor, degrees: bool) -> Tensor:
    _check(x, degrees)
    return x.clone()


LIBRARY.define("checked(Tensor x, bool degrees) -> Tensor", tags=TAGS)
LIBRARY.impl("checked", _checked_copy, "CompositeExplicitAutograd")
torch.library.register_fake("fastppr::checked", lambda x, degrees: x.clone(), lib=LIBRARY)
torch.library.register_autograd("fastppr::checked", lambda ctx, grad: (grad, None), lib=LIBRARY)


def checked(x: Tensor, degrees: bool = False) -> Tensor:
    """`x`, once its weights are known to be finite, or its degrees finite and not negative."""
    if not is_plain(x) and not transforming():
        return torch.ops.fastppr.checked(x, degrees)
    inner = x
    with torch._C._DisableFuncTorch():
        while torch._C._functorch.is_functorch_wrapped_tensor(inner):
            inner = torch._C._functorch.get_unwrapped(inner)
        _check(inner, degrees)
    return x


def _scales(
    bare: Operator, values: Tensor | None, rule: str, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Left and right, each [N, 1]. A degree of zero gives a scale of zero."""
    ones = torch.ones(bare.topology.rows, 1, dtype=dtype, device=bare.topology.edges.device)

    def scale(power: float, out_degree: bool) -> Tensor:
        if power == 0:
            return ones
        degree = chain(ones, values, None, bare, Plan(transposed=out_degree))
        if values is not None:
            degree = checked(degree, degrees=True)
        zero = degree == 0
        return degree.masked_fill(zero, 1).pow(power).masked_fill(zero, 0)

    target, source, out_degree = RULES[rule]
    left = scale(target, False)
    return left, left if (source, out_degree) == (target, False) else scale(source, out_degree)


def normalized_values(bare: Operator, weight: Tensor, rule: str) -> Tensor:
    """Â's value for each edge id, from float32 or float64 weights [E]."""
    values = checked(weight)
    if bare.topology.self_loops != "none":
        values = torch.cat([values, values.new_ones(bare.topology.rows)])
    if rule == "none":
        return values
    return values * sample(*_scales(bare, values, rule, values.dtype), None, bare, Plan())


def fixed_operator(structure: Structure | Topology, weight: Tensor | None, rule: str) -> Operator:
    """Â for weights that take no gradient. It is computed in float64."""
    bare = Operator(structure)
    if weight is None and rule == "none":
        return bare
    if weight is None:
        left, right = _scales(bare, None, rule, torch.float64)
        return Operator(structure, None, left[:, 0], right[:, 0])
    assert isinstance(structure, Structure)
    if bool((weight == 1).all()):
        return fixed_operator(structure, None, rule)
    weight = weight.detach().to(torch.float64, copy=True)
    # Looking would copy a GPU's edges and weights to the host.
    symmetric = (
        weight.is_cpu and rule not in ("target", "source") and structure.symmetric_with(weight)
    )
    return Operator(structure, normalized_values(bare, weight, rule), symmetric_values=symmetric)
