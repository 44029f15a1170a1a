"""What tells one model's cached answer from another's."""

import hashlib
import inspect
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from autotune.torch._batch import Batch
from autotune.torch._switches import Flags


def _digest(parts: Iterable[object]) -> str:
    text = re.sub(r" at 0x\w+", "", "\n".join(map(str, parts)))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _name(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def _sizes(tensor: Tensor) -> list[int]:
    """Tokens are padded to another length in each batch, so lengths are rounded up."""
    sizes = list(tensor.shape)
    if not tensor.is_floating_point():
        sizes[1:] = [1 << (size - 1).bit_length() for size in sizes[1:]]
    return sizes


def signature(model: nn.Module, batch: Batch, optimizer_name: str, flags: Flags) -> str:
    """The library adds the names, types and sizes of the tensors."""
    inputs = ",".join("x".join(map(str, _sizes(tensor))) or "1" for tensor in batch.call.tensors())
    details = [
        *((_name(module), module.extra_repr(), module.training) for module in model.modules()),
        *((tuple(p.shape), p.requires_grad) for p in model.parameters()),
        *((tensor.dtype, tensor.requires_grad) for tensor in batch.call.tensors()),
        sorted(batch.call.kwargs),
        _name(batch.loss_fn),
        flags,
        torch.get_num_threads(),
    ]
    return f"torch {_name(model)} {inputs} {optimizer_name.lower()} #{_digest(details)}"


def _code(function: Any) -> object:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    if code is None:
        return None
    constants = [each for each in code.co_consts if isinstance(each, (int, float, str))]
    return code.co_code, code.co_names, constants


def version(model: nn.Module, batch: Batch) -> str:
    """An edit to a `forward` or to the loss makes the answer stale."""
    kinds = {type(module): module for module in model.modules()}
    return f"torch {torch.__version__} #{_digest(map(_code, [*kinds.values(), batch.loss_fn]))}"
