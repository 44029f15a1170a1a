"""A model's forward pass under a configuration."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from autotune._search import Config
from autotune.torch._batch import Call, map_tensors

_AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
_MANY = 1 << 16
_OFTEN = 5


def install(model: nn.Module, forward: Callable[..., Any] | None) -> None:
    """Where nn.Module.compile() puts its own. The model keeps its class, its attributes and its
    keys, and a copy or a pickle of it is a plain one."""
    vars(model)["_compiled_call_impl"] = forward


def is_being_traced() -> bool:
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def is_training(model: nn.Module) -> bool:
    return bool(model.training and torch.is_grad_enabled())


def _widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in _AUTOCAST.values() else tensor


class Forward:
    """Compiled for training on batches of one shape, which is all that was timed and checked."""

    def __init__(
        self, model: nn.Module, device: torch.device, config: Config, shape: Hashable
    ) -> None:
        self._model, self._device, self._shape = model, device, shape
        self._precision = config.get("precision")
        self._narrow = _AUTOCAST.get(self._precision or "")
        self._turned = config.get("layout") == "nhwc"
        mode = config["compile"]
        self._replays = device.type == "cuda" and mode in ("reduce-overhead", "max-autotune")
        self._compiled: Callable[..., Any] | None = None
        self._has_run = False
        self._misses = 0  # in a row
        if mode != "eager":
            self._compiled = torch.compile(model._call_impl, mode=mode, dynamic=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_being_traced():
            return self._model._call_impl(*args, **kwargs)
        call = Call(args, kwargs)
        if self._precision is None:
            output = self._run(call)
        else:
            if not self._narrow and torch.is_autocast_enabled(self._device.type):
                call = call.map(_widen)  # the caller's autocast may have narrowed them
            dtype = self._narrow or torch.bfloat16  # even if unused, a change would recompile
            with torch.autocast(self._device.type, dtype, enabled=self._narrow is not None):
                output = self._run(call)
        plain = not (self._narrow or self._turned or self._replays)
        return output if plain else map_tensors(self._as_usual, output)

    def _as_usual(self, output: Tensor) -> Tensor:
        """So that the caller's code works on it, whatever won."""
        usual = _widen(output) if self._narrow else output
        if self._turned and usual.dim() == 4:
            usual = usual.contiguous()
        return usual.clone() if self._replays and usual is output else usual

    def _run(self, call: Call) -> Any:
        if self._compiled and is_training(self._model):
            self._shape = self._shape or call.shape()
            self._misses = 0 if call.shape() == self._shape else self._misses + 1
            if not self._misses:
                return self._run_compiled(self._compiled, call)
            if self._misses == _OFTEN:
                warnings.warn("autotune: batches of another shape run uncompiled", stacklevel=1)
        return call.to(self._model._call_impl)

    def _run_compiled(self, compiled: Callable[..., Any], call: Call) -> Any:
        if self._replays:  # the next replay would overwrite gradients that are being accumulated
            for parameter in self._model.parameters():
                if parameter.grad is not None:
                    parameter.grad = parameter.grad.clone()
        if self._has_run:
            return call.to(compiled)
        # The trials count as recompilations, and past its limit Dynamo would quietly run eagerly.
        with torch._dynamo.config.patch(cache_size_limit=_MANY, accumulated_cache_size_limit=_MANY):
            output = call.to(compiled)
        self._has_run = True
        return output


class ForgivingForward(Forward):
    """For the training itself, which must go on even where the compiler no longer works."""

    def _run_compiled(self, compiled: Callable[..., Any], call: Call) -> Any:
        try:
            return super()._run_compiled(compiled, call)
        except torch._dynamo.exc.TorchDynamoException as error:
            warnings.warn(f"autotune: running uncompiled, after this error: {error}", stacklevel=1)
            self._compiled = None
            return call.to(self._model._call_impl)
