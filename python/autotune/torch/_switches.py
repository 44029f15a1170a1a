"""Sets the knobs that live outside the forward pass: in PyTorch, the optimizer and the scaler."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from autotune._search import Config
from autotune.torch._graph import passes_through_fp16


def _allows_tf32(backend: Any) -> bool:
    try:
        return bool(backend.allow_tf32)
    except RuntimeError:  # it was set through `fp32_precision`, and so is the user's to decide
        return True


@dataclass(frozen=True)
class Flags:
    """PyTorch's switches for the whole process."""

    matmul_tf32: bool
    cudnn_tf32: bool
    cudnn_benchmark: bool

    @staticmethod
    def read() -> "Flags":
        cudnn = torch.backends.cudnn
        return Flags(_allows_tf32(torch.backends.cuda.matmul), _allows_tf32(cudnn), cudnn.benchmark)

    def under(self, config: Config, device: torch.device) -> "Flags":
        """`fp32` leaves TF32 as the user had it."""
        tf32 = device.type == "cuda" and config.get("precision", "fp32") != "fp32"
        knob = config.get("cudnn_benchmark")
        benchmark = self.cudnn_benchmark if knob is None else knob == "on"
        return Flags(self.matmul_tf32 or tf32, self.cudnn_tf32 or tf32, benchmark)

    def write(self) -> None:
        now = Flags.read()
        if now.matmul_tf32 != self.matmul_tf32:
            torch.backends.cuda.matmul.allow_tf32 = self.matmul_tf32
        if now.cudnn_tf32 != self.cudnn_tf32:
            torch.backends.cudnn.allow_tf32 = self.cudnn_tf32
        torch.backends.cudnn.benchmark = self.cudnn_benchmark


def convolution_weights(model: nn.Module) -> list[Tensor]:
    """All that the layout turns. The activations follow them."""
    return [
        weight
        for module in model.modules()
        if isinstance(module, (nn.Conv2d, nn.ConvTranspose2d))
        for weight in module.parameters(recurse=False)
        if not nn.parameter.is_lazy(weight) and weight.dim() == 4
    ]


def _like(tensor: Tensor, model: Tensor) -> Tensor:
    same = tensor.stride() == model.stride()
    return tensor if same else torch.empty_like(model, dtype=tensor.dtype).copy_(tensor)


def set_layout(model: nn.Module, layout: str) -> None:
    order = torch.channels_last if layout == "nhwc" else torch.contiguous_format
    for weight in convolution_weights(model):
        weight.data = weight.data.to(memory_format=order).contiguous(memory_format=order)
        if weight.grad is not None:
            weight.grad = _like(weight.grad, weight)


def _start_momentum(optimizer: Optimizer, *_: object) -> None:
    """The fused form leaves it uninitialised if the first step overflows, and fails on a parameter
    whose first gradient comes late."""
    for group in optimizer.param_groups:
        if not (group["fused"] and group["momentum"]):
            continue
        for parameter in (each for each in group["params"] if each.grad is not None):
            if optimizer.state[parameter].get("momentum_buffer") is None:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def make_optimizer(name: str, parameters: Iterable[Tensor], learning_rate: float) -> Optimizer:
    if name.lower() == "sgd":
        optimizer = torch.optim.SGD(parameters, lr=learning_rate, momentum=0.9)
        optimizer.register_step_pre_hook(_start_momentum)
        return optimizer
    if name.lower() == "adam":
        return torch.optim.Adam(parameters, lr=learning_rate)
    if name.lower() == "adamw":
        return torch.optim.AdamW(parameters, lr=learning_rate)
    raise ValueError(f"optimizer_name is {name!r}; use AdamW, Adam or SGD")


def set_optimizer_form(optimizer: Optimizer, form: str) -> None:
    """In place, since a scheduler or the user may hold the optimizer already."""
    fused = form == "fused"
    vars(optimizer)["_step_supports_amp_scaling"] = fused
    for settings in (optimizer.defaults, *optimizer.param_groups):
        settings.update(fused=fused, foreach=form == "foreach")
    for parameter, state in optimizer.state.items():
        for key, value in state.items():
            if key == "step":
                state[key] = value.to(parameter.device if fused else "cpu")
            elif isinstance(value, Tensor) and value.shape == parameter.shape:
                state[key] = _like(value, parameter)  # fused kernels ignore the strides


class Scaler(torch.amp.GradScaler):
    """Scales only where fp16 is used, which may be decided after the user has been handed this."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device.type)
        self.follow({})

    def follow(self, config: Config) -> None:
        self._enabled = config.get("precision") == "fp16"
        self._has_looked = False

    def scale(self, outputs: Any) -> Any:
        """The caller's own autocast may bring in fp16, outside the model."""
        if not self._has_looked:
            self._enabled = self._enabled or passes_through_fp16(outputs)
            self._has_looked = True
        return super().scale(outputs)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A checkpoint may come from a run that another precision won, or before this one's."""
        enabled, self._enabled = self._enabled, bool(state_dict)
        try:
            super().load_state_dict(state_dict)
        finally:
            self._enabled = enabled
