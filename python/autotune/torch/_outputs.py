"""What a step leaves to be compared: its loss, its gradients and a sample of its moments."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from autotune._library import Role
from autotune._workload import Buffer
from autotune.torch._memory import describe, local
from autotune.torch._state import Subject, state_of
from autotune.torch._wrappers import outside_graphs

_SAMPLED = 64  # elements of each tensor


def _loss_in(value: Any) -> float:
    """0 if the step returns none. Its other values may be counts or times."""
    loss = value.get("loss") if isinstance(value, Mapping) else getattr(value, "loss", value)
    if isinstance(loss, Tensor) and loss.numel() == 1 and loss.is_floating_point():
        return float(loss.detach())
    return loss if isinstance(loss, float) else 0.0


def _sample(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten()[:: 1 + tensor.numel() // _SAMPLED]


def _sample_length(tensor: Tensor) -> int:
    return len(range(0, tensor.numel(), 1 + tensor.numel() // _SAMPLED))


class Outputs:
    """All are copies, since the library fills them with NaN. Of gradients that the step is given,
    a sample shows whether it leaves them as the baseline does."""

    def __init__(self, subject: Subject, *, clears_in_place: bool) -> None:
        self._subject, self._clears_in_place = subject, clears_in_place
        shards = ((name, p, local(p)) for name, p in subject.trained().items())
        self._trained = [(name, p, shard) for name, p, shard in shards if shard is not None]
        self._moments = [
            (optimizer, p, key, _sample_length(shard))
            for optimizer in subject.optimizers
            for _, p, shard in self._trained
            for key, value in optimizer.state.get(p, {}).items()
            if isinstance(value, Tensor) and value.dim() and value.shape == p.shape
        ]
        self._gradients: dict[int, Tensor] = {}
        self._listed: dict[str, Tensor] = {}
        self.is_recording = False
        self.to_come = [each._replace(address=None) for each in self._describe(self._blanks())]

    def _part_of(self, gradient: Tensor) -> Tensor:
        return _sample(gradient) if self._subject.is_given_gradients else gradient

    def _blanks(self) -> dict[str, Tensor]:
        gradients = {f"{name}.grad": self._part_of(shard) for name, _, shard in self._trained}
        return {"loss": torch.zeros(1, device="cpu"), **gradients, **self._sample_moments()}

    @staticmethod
    def _describe(outputs: dict[str, Tensor]) -> Iterator[Buffer]:
        return (describe(name, output, Role.OUTPUT) for name, output in outputs.items())

    def hook(self) -> Callable[..., None]:
        """For after an optimizer's update, which is before the step clears the gradients."""

        def record(optimizer: torch.optim.Optimizer, *_: object) -> None:
            groups = optimizer.param_groups if self.is_recording else ()
            for parameter in (p for group in groups for p in group["params"]):
                if (gradient := parameter.grad) is not None:
                    kept = gradient.detach().clone() if self._clears_in_place else gradient
                    self._gradients[id(parameter)] = kept

        return outside_graphs(record)

    def forget(self) -> None:
        self._gradients.clear()
        self._listed.clear()

    def _gradient(self, parameter: Tensor, shard: Tensor) -> Tensor:
        gradient = self._gradients.pop(id(parameter), parameter.grad)
        shape = [_sample_length(shard)] if self._subject.is_given_gradients else shard.shape
        copy = torch.empty(shape, dtype=shard.dtype, device=shard.device)
        if gradient is not None:
            ours = gradient.to_dense() if gradient.is_sparse else local(gradient)
            if ours is not None and ours.shape == shard.shape:
                return copy.copy_(self._part_of(ours.detach()))
        return copy.zero_()

    def _sample_moments(self) -> dict[str, Tensor]:
        """The next update shows a moment's error only in part."""
        parts: dict[str, list[Tensor]] = defaultdict(list)
        for optimizer, parameter, key, count in self._moments:
            shard = local(state_of(optimizer, parameter, key))
            if shard is None:
                sample = torch.zeros(count, device=parameter.device)
            else:
                sample = _sample(shard)
            is_squared = key.endswith("_sq")
            name = f"a sample of {'the root of ' * is_squared}{key} in {parameter.dtype}"
            parts[name].append((sample.sqrt() if is_squared else sample).to(parameter.dtype))
        return {name: torch.cat(samples) for name, samples in parts.items()}

    def buffers(self, value: Any) -> Iterator[Buffer]:
        if not self._listed:
            self._listed["loss"] = torch.tensor([_loss_in(value)], device="cpu")
            for name, parameter, shard in self._trained:
                self._listed[f"{name}.grad"] = self._gradient(parameter, shard)
            self._listed.update(self._sample_moments())
        return self._describe(self._listed)
