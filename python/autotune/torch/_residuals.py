"""A fresh residual network amplifies rounding from block to block, until a correct gradient in 16
bits is as far off as a wrong one. Smaller branches stop that, and take the same work."""

import math
import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from autotune.torch._graph import depths, inputs_of

_CALM_SCALE = 1 / 8
_NORM = re.compile(r"(Batch|Group|Layer|Rms)Norm\w*Backward")


def has_norms(model: nn.Module) -> bool:
    return any("norm" in type(module).__name__.lower() for module in model.modules())


def _scale_that_ends(branch: Any, depth: dict[Any, int]) -> Tensor | None:
    """It looks past activations, casts, masks and gates, but not past a sum or other weights."""
    while branch.name() != "AddBackward0" and (inputs := inputs_of(branch)):
        if _NORM.search(branch.name()):
            scale = branch.next_functions[1][0]
            while scale is not None and inputs_of(scale):
                scale = inputs_of(scale)[0]
            return getattr(scale, "variable", None)
        if len(inputs) > 1 and branch.name() != "MulBackward0":
            return None
        branch = min(inputs, key=depth.__getitem__)  # a gate is computed from what it gates
    return None


def _branch_scales(loss: Tensor) -> Iterator[Tensor]:
    depth = depths(loss)
    for node in depth:
        if node.name() == "AddBackward0" and len(inputs := inputs_of(node)) == 2:
            scale = _scale_that_ends(max(inputs, key=depth.__getitem__), depth)
            if scale is not None:
                yield scale


def calming_factors(model: nn.Module, loss: Tensor) -> dict[str, float]:
    """For the scale of each norm that ends a residual branch. Powers of two, so as to be exact."""
    scales = {id(scale) for scale in _branch_scales(loss)}
    factors = {}
    for name, parameter in model.named_parameters():
        if id(parameter) in scales:
            size = parameter.detach().float().square().mean().sqrt().item()
            if _CALM_SCALE < size < math.inf:
                factors[name] = 2.0 ** round(math.log2(_CALM_SCALE / size))
    return factors
