"""Questions about the autograd graph behind a loss."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from autotune.torch._batch import tensors_in


def _nodes(losses: Any) -> Iterator[Any]:
    waiting: list[Any] = [loss.grad_fn for loss in tensors_in(losses)]
    seen = {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting.extend(following for following, _ in node.next_functions)
            yield node


def passes_through_fp16(losses: Any) -> bool:
    gradients = (each for node in _nodes(losses) for each in node._input_metadata)
    return any(gradient.dtype == torch.float16 for gradient in gradients)


def has_reentrant_checkpoint(loss: Tensor) -> bool:
    return any(node.name() == "CheckpointFunctionBackward" for node in _nodes(loss))
