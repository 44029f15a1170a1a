"""Lets a model be trained for a while and leaves no trace of it."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from autotune._workload import WorkloadError
from autotune.torch._memory import is_dense
from autotune.torch._snapshot import Snapshot
from autotune.torch._state import Subject


def _copy_with_strides(tensor: Tensor) -> Tensor:
    """What is checked must lie in memory as what will run does."""
    if is_dense(tensor) or 0 in tensor.stride():
        return tensor.clone()
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def _stand_in(name: str, tensor: Tensor, shares_memory: bool) -> Tensor:
    if nn.parameter.is_lazy(tensor):
        raise WorkloadError(f"'{name}' has no shape yet; run the model once before tuning it")
    if type(tensor.data) is not Tensor or tensor.is_meta:
        raise WorkloadError(f"'{name}' is sharded, quantized or empty, and cannot be tuned")
    if tensor.layout != torch.strided:
        return tensor
    data = tensor.data
    if not (shares_memory and isinstance(tensor, nn.Parameter)):
        data = _copy_with_strides(data)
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
        reach = Subject(model, (), (), (), device).reach()
        replaced = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
        stack.callback(Snapshot(reach, replaced, (), {}, saves_gradients=False).restore)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        stand_ins: dict[int, Tensor] = {}
        for prefix, module in model.named_modules():
            for tensors in (module._parameters, module._buffers):
                for key, tensor in tensors.items():
                    if tensor is not None and id(tensor) not in stand_ins:
                        name = f"{prefix}.{key}".lstrip(".")
                        stand_ins[id(tensor)] = _stand_in(name, tensor, shares_memory)
                    tensors[key] = stand_ins.get(id(tensor))
        if not model.training:
            model.train()
        yield
