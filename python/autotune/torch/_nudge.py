"""Autocast rounds each product's result and gradient. Where samples' gradients cancel, that costs
far more than rounding the weights does, since their errors do not cancel. So probes shake both."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from autotune.torch._batch import map_tensors

_PRODUCTS = (functional.linear, functional.conv1d, functional.conv2d, functional.conv3d)


class Nudge(TorchFunctionMode):
    """Shakes layers with weights until `remove()`, and functional calls inside a `with`."""

    def __init__(self, model: nn.Module, share: float, generator: torch.Generator) -> None:
        super().__init__()
        self._share, self._generator = share, generator
        self._latest: Tensor | None = None
        self._hooks = [
            module.register_forward_hook(lambda _, __, out: map_tensors(self._shake_both_ways, out))
            for module in model.modules()
            if any(weight.dim() > 1 for weight in module.parameters(recurse=False))
        ]

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _shake(self, tensor: Tensor) -> Tensor:
        """By a sum, which saves no tensor that a checkpoint's recomputation would lack."""
        shares = torch.empty_like(tensor, device=self._generator.device)
        shares.uniform_(-self._share, self._share, generator=self._generator)
        return tensor + tensor.detach().nan_to_num(0, 0, 0) * shares.to(tensor.device)

    def _shake_both_ways(self, output: Tensor) -> Tensor:
        if output is self._latest or not output.is_floating_point():
            return output
        shaken = self._latest = self._shake(output)
        if shaken.requires_grad:
            shaken.register_hook(lambda back: None if back is None else self._shake(back))
        return shaken

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **(kwargs or {}))
        return self._shake_both_ways(output) if func in _PRODUCTS else output
