"""What stands in for a module's call or an object's method, and how it is put there."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from autotune.torch._dropout import SameMasks
from autotune.torch._trees import map_tensors

AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Where nn.Module.compile() puts its own. The module keeps its class, its attributes and its keys,
# and a copy or a pickle of it is a plain one.
_SLOT = "_compiled_call_impl"

Callee = Callable[..., Any]
Wrappers = Mapping[nn.Module, Callee]


def is_being_traced() -> bool:
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def outside_graphs(hook: Callee) -> Callee:
    """For a hook that the user's compiled step may run into."""
    disabled: Callee = torch.compiler.disable(hook)
    return disabled


def has_wrapper(module: nn.Module) -> bool:
    return vars(module).get(_SLOT) is not None


def call_of(module: nn.Module) -> Callee:
    call: Callee = vars(module).get(_SLOT) or module._call_impl
    return call


def wrap(wrappers: Wrappers) -> None:
    for module, wrapper in wrappers.items():
        vars(module)[_SLOT] = wrapper


def unwrap(model: nn.Module) -> None:
    for module in model.modules():
        vars(module).pop(_SLOT, None)


@contextlib.contextmanager
def wrapped(wrappers: Wrappers) -> Iterator[None]:
    earlier = [vars(module).get(_SLOT) for module in wrappers]
    wrap(wrappers)
    try:
        yield
    finally:
        for module, call in zip(wrappers, earlier, strict=True):
            if call is None:
                vars(module).pop(_SLOT, None)
            else:
                vars(module)[_SLOT] = call


@contextlib.contextmanager
def replaced(holder: Any, name: str, value: Any) -> Iterator[None]:
    """On this object alone."""
    earlier = vars(holder).get(name)
    vars(holder)[name] = value
    try:
        yield
    finally:
        if earlier is None:
            vars(holder).pop(name, None)
        else:
            vars(holder)[name] = earlier


def like(original: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """With the marks that a scheduler leaves on an optimizer's `step`, and looks for."""
    return wraps(original)(lambda *args, **kwargs: function(*args, **kwargs))


def _widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in AUTOCAST.values() else tensor


def _turn(tensor: Tensor) -> Tensor:
    is_image = tensor.dim() == 4 and tensor.is_floating_point()
    return tensor.to(memory_format=torch.channels_last) if is_image else tensor


def _straighten(tensor: Tensor) -> Tensor:
    return tensor.contiguous() if tensor.dim() == 4 else tensor


def turning(inner: Callee) -> Callee:
    """Gives images channels-last, which convolutions then keep to. Their weights stay as they are,
    and with them the optimizer's state, checkpoints and DDP's buckets."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_being_traced():
            return inner(*args, **kwargs)
        named = {key: map_tensors(_turn, value) for key, value in kwargs.items()}
        return inner(*(map_tensors(_turn, each) for each in args), **named)

    return call


class Entry:
    """An outermost call. Its outputs are in fp32 and in plain order, so that the caller's code
    works on them whatever won. A `precision` of None leaves that to the caller."""

    def __init__(
        self,
        inner: Callee,
        device: torch.device,
        precision: str | None,
        masks: SameMasks | None,
        *,
        is_turned: bool,
    ) -> None:
        self._inner, self._device, self._precision = inner, device.type, precision
        self._narrow = AUTOCAST.get(precision or "")
        self._masks = masks or contextlib.nullcontext()
        self._is_turned = is_turned

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_being_traced():
            return self._inner(*args, **kwargs)
        precision: Any = contextlib.nullcontext()
        if self._precision is not None:
            if not self._narrow and torch.is_autocast_enabled(self._device):
                args, kwargs = map_tensors(_widen, (args, kwargs))  # it may have narrowed them
            dtype = self._narrow or torch.bfloat16  # even if unused, a change would recompile
            precision = torch.autocast(self._device, dtype, enabled=self._narrow is not None)
        with precision, self._masks:
            output = self._inner(*args, **kwargs)
        if self._narrow:
            output = map_tensors(_widen, output)
        return map_tensors(_straighten, output) if self._is_turned else output
