"""The random generators that a step may draw from, each with a copy of its state."""

import ctypes
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from autotune._library import Role, Type
from autotune._search import Buffer

_PICKLE_ROOM = 8192  # bytes; a Mersenne Twister's state takes half of that


class Generator(Protocol):
    def describe(self) -> Buffer: ...
    def publish(self) -> None: ...
    def adopt(self) -> None: ...


class _TorchGenerator:
    def __init__(self, name: str, read: Callable[[], Tensor], write: Callable[[Tensor], object]):
        self._name, self._read, self._write = name, read, write
        self._listed = read()

    def describe(self) -> Buffer:
        listed = self._listed
        return Buffer(self._name, listed.data_ptr(), listed.nbytes, Type.BYTES, Role.STATE)

    def publish(self) -> None:
        self._listed.copy_(self._read())

    def adopt(self) -> None:
        self._write(self._listed)


class _PickledGenerator:
    def __init__(self, name: str, read: Callable[[], Any], write: Callable[[Any], object]):
        self._name, self._read, self._write = name, read, write
        self._listed = ctypes.create_string_buffer(_PICKLE_ROOM)
        self.publish()

    def describe(self) -> Buffer:
        address = ctypes.addressof(self._listed)
        return Buffer(self._name, address, _PICKLE_ROOM, Type.BYTES, Role.STATE)

    def publish(self) -> None:
        self._listed.raw = pickle.dumps(self._read()).ljust(_PICKLE_ROOM, b"\0")

    def adopt(self) -> None:
        self._write(pickle.loads(self._listed.raw))


def _copy_of(name: str, source: Any) -> Generator | None:
    if isinstance(source, torch.Generator):
        return _TorchGenerator(name, source.get_state, source.set_state)
    if source is random or type(source) is random.Random:
        return _PickledGenerator(name, source.getstate, source.setstate)
    if not (numpy := sys.modules.get("numpy")):
        return None
    if source is numpy.random or isinstance(source, numpy.random.RandomState):
        return _PickledGenerator(name, partial(source.get_state, legacy=False), source.set_state)
    if isinstance(source, numpy.random.Generator):
        bits = source.bit_generator
        return _PickledGenerator(name, lambda: bits.state, partial(setattr, bits, "state"))
    return None


def _sources(model: nn.Module, device: torch.device) -> Iterator[tuple[str, Any]]:
    yield "PyTorch's generator", torch.default_generator
    if device.type == "cuda":
        torch.cuda.init()
        yield "the GPU's generator", torch.cuda.default_generators[device.index]
    yield "Python's generator", random
    if numpy := sys.modules.get("numpy"):
        yield "NumPy's generator", numpy.random
    for prefix, module in model.named_modules():
        for key, value in vars(module).items():
            yield f"{prefix}.{key}".lstrip("."), value


def find_generators(model: nn.Module, device: torch.device) -> list[Generator]:
    """The global ones, and those that a module holds."""
    distinct = {id(source): (name, source) for name, source in _sources(model, device)}
    return [copy for each in distinct.values() if (copy := _copy_of(*each))]
