"""AdamW twice over: PyTorch's own, and rewritten as a fused kernel computes it."""

import math
from typing import Any

import torch
from torch import Tensor

from .bugs import Bug

_LANES = 8


class FusedUpdate:
    """Correct if `bug` is None."""

    def __init__(self, bug: Bug | None) -> None:
        self._bug = bug
        self._piled: dict[Tensor, Tensor] = {}

    def _betas(self, group: dict[str, Any]) -> tuple[float, float]:
        first, second = group["betas"]
        return (
            0.95 if self._bug is Bug.WRONG_FIRST_BETA else first,
            0.99 if self._bug is Bug.WRONG_SECOND_BETA else second,
        )

    def _gradient(self, weight: Tensor, group: dict[str, Any]) -> Tensor:
        assert weight.grad is not None
        if self._bug is Bug.GRADIENTS_NOT_CLEARED:
            self._piled[weight] = weight.grad.add_(self._piled.get(weight, 0)).clone()
        if self._bug is Bug.DECAY_COUPLED:
            return weight.grad.add(weight, alpha=group["weight_decay"])
        return weight.grad

    def _moments(
        self, gradient: Tensor, state: dict[str, Tensor], group: dict[str, Any]
    ) -> tuple[Tensor, Tensor]:
        beta1, beta2 = self._betas(group)
        first = beta1 * state["exp_avg"] + (1 - beta1) * gradient
        second = beta2 * state["exp_avg_sq"] + (1 - beta2) * gradient.square()
        is_narrow = self._bug is Bug.NARROW_MOMENTS
        if self._bug is not Bug.FIRST_MOMENT_UNSAVED:
            state["exp_avg"].copy_(first.bfloat16() if is_narrow else first)
        if self._bug is not Bug.SECOND_MOMENT_UNSAVED:
            state["exp_avg_sq"].copy_(second.bfloat16() if is_narrow else second)
        return first, second

    def _direction(self, first: Tensor, second: Tensor, step: int, group: dict[str, Any]) -> Tensor:
        bug = self._bug
        step = min(step, 4) if bug is Bug.COUNTER_FROZEN else step + (bug is Bug.COUNTER_AHEAD)
        beta1, beta2 = self._betas(group)
        first_share = 1 if bug is Bug.NO_FIRST_CORRECTION else 1 - beta1**step
        second_share = 1 if bug is Bug.NO_SECOND_CORRECTION else 1 - beta2**step
        epsilon: float = 1e-6 if bug is Bug.EPSILON_TOO_LARGE else group["eps"]
        if bug is Bug.EPSILON_IN_ROOT:
            spread = (second / second_share + epsilon).sqrt()
        elif bug is Bug.EPSILON_BEFORE_CORRECTION:
            spread = (second.sqrt() + epsilon) / math.sqrt(second_share)
        elif bug is Bug.CORRECTION_OUTSIDE_ROOT:
            spread = second.sqrt() / second_share + epsilon
        else:
            spread = (second / second_share).sqrt() + epsilon
        return first / (first_share * spread)

    def _decay(self, weight: Tensor, group: dict[str, Any]) -> float:
        is_skipped = self._bug is Bug.DECAY_SKIPS_VECTORS and weight.dim() == 1
        if is_skipped or self._bug in (Bug.DECAY_DROPPED, Bug.DECAY_COUPLED):
            return 0
        rate = 1 if self._bug is Bug.DECAY_WITHOUT_RATE else group["lr"]
        return float(rate * group["weight_decay"] * (2 if self._bug is Bug.DECAY_TWICE else 1))

    def __call__(self, weight: Tensor, state: dict[str, Tensor], group: dict[str, Any]) -> None:
        if self._bug is Bug.LAST_TENSOR_SKIPPED and weight is group["params"][-1]:
            return
        moments = self._moments(self._gradient(weight, group), state, group)
        move = group["lr"] * self._direction(*moments, int(state["step"].add_(1)), group)
        decaying = weight - move if self._bug is Bug.DECAY_AFTER_UPDATE else weight
        updated = weight - (move + self._decay(weight, group) * decaying)
        if self._bug is Bug.NO_MASTER_WEIGHTS:
            updated = updated.bfloat16()
        count = weight.numel() - (weight.numel() % _LANES if self._bug is Bug.UPDATE_TAIL else 0)
        weight.view(-1)[:count] = updated.view(-1)[:count]


class AdamW(torch.optim.AdamW):
    update: FusedUpdate | None = None

    def step(self, closure: Any = None) -> Any:
        if self.update is None:
            super().step()
            return
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    self.update(weight, self.state[weight], group)
