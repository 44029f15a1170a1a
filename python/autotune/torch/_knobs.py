"""The knobs that a device and a model offer. The first value of each is plain PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from autotune._search import Space
from autotune.torch._switches import Flags, convolution_weights

COMPILE_MODES = ("default", "reduce-overhead", "max-autotune")


@dataclass(frozen=True)
class Pins:
    compile_mode: str | None
    use_amp: bool | None
    use_compile: bool | None
    use_fused: bool | None
    use_channels_last: bool | None

    def __post_init__(self) -> None:
        if self.compile_mode not in (None, *COMPILE_MODES):
            raise ValueError(
                f"compile_mode is {self.compile_mode!r}; use one of {', '.join(COMPILE_MODES)}"
            )


def _either(pin: bool | None, off: Sequence[str], on: Sequence[str]) -> list[str]:
    return [*off, *on] if pin is None else [*on] if pin else [*off]


def _has_bf16_instructions() -> bool:
    with open("/proc/cpuinfo", encoding="ascii", errors="replace") as description:
        return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(description.read().split())


def precisions(device: torch.device, use_amp: bool | None) -> list[str]:
    if device.type == "cpu":
        return _either(use_amp, ["fp32"], ["bf16"] if use_amp or _has_bf16_instructions() else [])
    if torch.cuda.get_device_capability(device) < (8, 0):
        return _either(use_amp, ["fp32"], ["fp16"])
    return _either(use_amp, ["fp32", "tf32"], ["bf16", "fp16"])


def declare(model: nn.Module, device: torch.device, pins: Pins, flags: Flags) -> Space:
    space = {}
    if any(p.dtype == torch.float32 for p in model.parameters()):  # or autocast has nothing to do
        space["precision"] = precisions(device, pins.use_amp)

    modes = [pins.compile_mode] if pins.compile_mode else COMPILE_MODES
    use_compile = True if pins.compile_mode and pins.use_compile is None else pins.use_compile
    space["compile"] = _either(use_compile, ["eager"], modes)

    unfused = ["per-tensor", "foreach"] if device.type == "cpu" else ["foreach", "per-tensor"]
    space["optimizer"] = _either(pins.use_fused, unfused, ["fused"])

    if weights := convolution_weights(model):
        space["layout"] = _either(pins.use_channels_last, ["nchw"], ["nhwc"])
        if not all(weight.is_contiguous() for weight in weights):
            space["layout"].reverse()
        if device.type == "cuda":
            space["cudnn_benchmark"] = ["on", "off"] if flags.cudnn_benchmark else ["off", "on"]
            if torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic:
                del space["cudnn_benchmark"][1]
    return space
