"""Lets a model be trained for a while and leaves no trace of it."""

import contextlib
import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from autotune._search import WorkloadError
from autotune.torch._generators import find_generators
from autotune.torch._switches import Flags

# Dropout's masks differ between precisions and compile modes. At this rate it does all its work
# and drops nothing, so candidates can be compared.
_NEVER = 1e-12
_RATE = re.compile("drop|stochastic_?depth", re.IGNORECASE)


def _restore(members: Any, saved: Any) -> None:
    members.clear()
    (members.extend if isinstance(members, list) else members.update)(saved)


def _stand_in(name: str, tensor: Tensor, shares_memory: bool) -> Tensor:
    if nn.parameter.is_lazy(tensor):
        raise WorkloadError(f"'{name}' has no shape yet; run the model once before tuning it")
    if type(tensor.data) is not Tensor or tensor.is_meta:
        raise WorkloadError(f"'{name}' is sharded, quantized or empty, and cannot be tuned")
    if tensor.layout != torch.strided:
        return tensor
    plain = shares_memory and isinstance(tensor, nn.Parameter) and tensor.is_contiguous()
    data = tensor.data if plain else tensor.data.clone(memory_format=torch.contiguous_format)
    if not isinstance(tensor, nn.Parameter):
        return data
    stand_in = nn.Parameter(data, tensor.requires_grad)
    vars(stand_in).update(vars(tensor))
    return stand_in


@contextlib.contextmanager
def rehearsal(model: nn.Module, device: torch.device, *, shares_memory: bool) -> Iterator[None]:
    """Puts the model in training mode, with stand-ins for its tensors. So their gradients, hooks
    and versions are not touched. If parameters share memory, the caller puts them back."""
    with contextlib.ExitStack() as stack:
        stack.callback(Flags.read().write)
        for generator in find_generators(model, device):
            stack.callback(generator.adopt)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stand_ins: dict[int, Tensor] = {}
        for prefix, module in model.named_modules():
            for members in (vars(module), *vars(module).values()):  # hooks and tensors are in these
                if type(members) in (dict, OrderedDict, list, set):
                    stack.callback(_restore, members, members.copy())
            for tensors in (module._parameters, module._buffers):
                for key, tensor in tensors.items():
                    if tensor is not None and id(tensor) not in stand_ins:
                        name = f"{prefix}.{key}".lstrip(".")
                        stand_ins[id(tensor)] = _stand_in(name, tensor, shares_memory)
                    tensors[key] = stand_ins.get(id(tensor))
        if not model.training:
            model.train()
        yield


def calm_dropout(model: nn.Module) -> None:
    """Until the rehearsal ends."""
    for module in model.modules():
        for key, value in vars(module).items():
            is_rate = _RATE.search(type(module).__name__ if key == "p" else key)
            if is_rate and isinstance(value, float) and 0 < value < 1:
                vars(module)[key] = _NEVER
