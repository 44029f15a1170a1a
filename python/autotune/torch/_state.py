"""The tensors of a step, as the library sees them: always in plain order."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from autotune._library import Role, Type
from autotune._search import Buffer
from autotune.torch._switches import convolution_weights

_SAMPLED = 64  # elements of each tensor
_TYPES = {
    torch.float32: Type.F32,
    torch.float64: Type.F64,
    torch.float16: Type.F16,
    torch.bfloat16: Type.BF16,
}


def describe(name: str, tensor: Tensor, role: Role, *, compared: bool = True) -> Buffer:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    if compared and tensor.dtype in _TYPES:
        return Buffer(name, tensor.data_ptr(), tensor.numel(), _TYPES[tensor.dtype], role)
    return Buffer(name, tensor.data_ptr(), tensor.nbytes, Type.BYTES, role)


class Mirror:
    """`home[key]` and its listed form. They are one memory unless the tensor is channels-last or
    scaled, or the step has put another in its place."""

    def __init__(
        self, name: str, home: dict[str, Any], key: str, *, turns: bool, compared: bool
    ) -> None:
        self._home, self._key, self._turns = home, key, turns
        self._tensor: Tensor = home[key]
        self._listed: Tensor = self._tensor.data
        self._turned: Tensor | None = None  # kept, since a CUDA Graph holds its address
        self.name, self._compared = name, compared
        self._factor = 1.0

    def describe(self) -> Buffer:
        """Afresh, since a step that resizes the tensor moves its memory."""
        return describe(self.name, self._listed, Role.STATE, compared=self._compared)

    def _apart(self) -> Tensor | None:
        live = self._home.get(self._key)
        if live is None or live.shape != self._listed.shape:
            return None
        return None if live.data_ptr() == self._listed.data_ptr() else live.data

    def scale(self, factor: float) -> None:
        """From now on the step sees this multiple of what is listed."""
        self._factor = factor
        self._tensor.data = self._listed * factor

    def publish(self) -> None:
        if (live := self._apart()) is not None:
            self._listed.copy_(live if self._factor == 1 else live / self._factor)

    def adopt(self, channels_last: bool) -> None:
        self._home[self._key] = self._tensor
        if self._turns and channels_last:
            if self._turned is None:
                self._turned = torch.empty_like(self._listed, memory_format=torch.channels_last)
            self._tensor.data = self._turned
        elif self._turns:
            self._tensor.data = self._listed
        if (live := self._apart()) is not None:
            live.copy_(self._listed if self._factor == 1 else self._listed * self._factor)


def mirror_model(model: nn.Module) -> Iterator[Mirror]:
    turning = {id(weight) for weight in convolution_weights(model)}
    seen = set()
    for prefix, module in model.named_modules():
        for home in (module._parameters, module._buffers):
            for key, tensor in home.items():
                if tensor is None or id(tensor) in seen or tensor.layout != torch.strided:
                    continue
                seen.add(id(tensor))
                is_mask = home is module._buffers and not tensor.isfinite().all()
                name = f"{prefix}.{key}".lstrip(".")
                yield Mirror(name, home, key, turns=id(tensor) in turning, compared=not is_mask)


def mirror_optimizer(model: nn.Module, optimizer: Optimizer) -> Iterator[Mirror]:
    """Allocates its state, which it would do lazily. It is not compared as state, where it would
    outweigh the update."""
    turning = {id(weight) for weight in convolution_weights(model)}
    is_sgd = isinstance(optimizer, torch.optim.SGD)
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        state = optimizer.state[parameter]
        if not is_sgd:
            state["step"] = torch.zeros((), dtype=torch.float32)
        for key in ["momentum_buffer"] if is_sgd else ["exp_avg", "exp_avg_sq"]:
            state[key] = torch.zeros_like(parameter)
            yield Mirror(
                f"{name}.{key}", state, key, turns=id(parameter) in turning, compared=False
            )


def sample_moments(optimizer: Optimizer) -> dict[str, Tensor]:
    """The next update shows a moment's error only in part, so some of each are outputs too."""
    parts: dict[str, list[Tensor]] = defaultdict(list)
    for state in optimizer.state.values():
        for key in sorted(state.keys() - {"step"}):
            sample = state[key].flatten()[:: 1 + state[key].numel() // _SAMPLED]
            is_squared = key == "exp_avg_sq"
            name = f"a sample of {'the root of ' * is_squared}{key} in {sample.dtype}"
            parts[name].append(sample.sqrt() if is_squared else sample)
    return {name: torch.cat(samples) for name, samples in parts.items()}
