"""How far a bug moves training, measured against fp64 in a plain loop, without the tuner."""

import functools

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from .adamw import AdamW, FusedUpdate
from .bugs import Bug
from .kernels import Fused
from .trainer import LanguageModel, draw_text

_HORIZONS = (1, 16)  # in steps


@functools.cache
def _updates(seed: int, precision: str, bug: Bug | None, *, is_fused: bool) -> Tensor:
    """The whole change of the weights, at each horizon."""
    torch.manual_seed(seed)
    model = LanguageModel().to(torch.float64 if precision == "fp64" else torch.float32)
    optimizer = AdamW(model.parameters())
    if is_fused:
        model.kernels, optimizer.update = Fused(bug), FusedUpdate(bug)
        for weight in model.parameters():
            moments = {key: torch.zeros_like(weight) for key in ("exp_avg", "exp_avg_sq")}
            optimizer.state[weight] = {"step": torch.zeros(()), **moments}
    start, updates = parameters_to_vector(model.parameters()).double(), []
    for step in range(1, max(_HORIZONS) + 1):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = model(*draw_text())
        loss.backward()
        optimizer.step()
        if step in _HORIZONS:
            updates.append(parameters_to_vector(model.parameters()).double() - start)
    return torch.stack(updates).detach()


def distances(seed: int, precision: str, bug: Bug | None) -> Tensor:
    """Of the fused path's update from the true one, as a share of its norm, at each horizon."""
    true = _updates(seed, "fp64", None, is_fused=False)
    error = _updates(seed, precision, bug, is_fused=True) - true
    return error.square().sum(1).sqrt() / true.square().sum(1).sqrt()


def times_rounding(seed: int, precision: str, bug: Bug) -> float:
    """What the bug alone does, over what correct rounding alone does, at its worse horizon."""
    return (distances(seed, "fp64", bug) / distances(seed, precision, None)).max().item()
