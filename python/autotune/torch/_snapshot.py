"""What Python holds of a step's state at one moment, and the way back there."""

import itertools
import weakref
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from autotune.torch._generators import rewinder
from autotune.torch._memory import local
from autotune.torch._reach import BATCH, OWNER, Place, Reach
from autotune.torch._spill import Spill, checksum

_MOST_IN_MEMORY = 32 << 20  # bytes of what is undeclared, smallest first: the rest is a data set

Spills = dict[int, tuple[int, Spill]]  # by the value's id, with its checksum


def _members(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [each for pair in container.items() for each in pair]
    return list(container)


def _holds(container: Any, members: list[Any]) -> bool:
    if not members:
        return not len(container)
    now = _members(container)
    return len(now) == len(members) and all(a is b for a, b in zip(now, members, strict=True))


def _refill(container: Any, members: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(members[::2], members[1::2], strict=True):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(members)


def _changed_parts(place: Place, members: list[Any]) -> list[Place]:
    """Of the object whose method is the step, each attribute. Of anything else, the whole."""
    if place.is_declared or place.name() != OWNER or not isinstance(now := place.value, dict):
        return [place]
    was = dict(zip(members[::2], members[1::2], strict=True))
    keys = (key for key in {**was, **now} if was.get(key, ...) is not now.get(key, ...))
    return [place.within(None, key) for key in keys] or [place]


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.resolve_conj().flatten().contiguous().view(torch.uint8)


def _is_same(copy: Tensor | None, tensor: Tensor) -> bool:
    was, now = local(copy), local(tensor)
    return was is not None and now is not None and was.dtype == now.dtype and was.equal(now)


def _small_ones(reach: Reach, elsewhere: Collection[int]) -> set[int]:
    sizes = [(place.value.nbytes, id(place.value)) for place in reach.arrays]
    for place in reach.tensors:
        is_ours = not place.is_declared and id(place.value) not in elsewhere
        if is_ours and (shard := local(place.value)) is not None:
            sizes.append((shard.nbytes, id(place.value)))
    sizes.sort()
    totals = itertools.accumulate(size for size, _ in sizes)
    return {key for (_, key), total in zip(sizes, totals, strict=True) if total <= _MOST_IN_MEMORY}


class _SavedTensor:
    """One that has no plain memory is watched by its version."""

    def __init__(self, place: Place, shard: Tensor | None) -> None:
        tensor: Tensor = place.value
        self.place, self._shard, self._version = place, shard, _version(tensor)
        self._memory = None if shard is None else shard.data
        self._copy = (tensor if shard is None else shard).detach().clone()

    def has_changed(self) -> bool:
        if self._shard is None:
            return _version(self.place.value) != self._version
        now = self._shard.data
        return now.shape != self._copy.shape or not _bytes(now).equal(_bytes(self._copy))

    def restore(self) -> None:
        with torch.inference_mode(self.place.value.is_inference()), torch.no_grad():
            if self._shard is None or self._memory is None:
                self.place.value.copy_(self._copy)
            else:
                self._shard.data = self._memory.copy_(self._copy)


class _SavedLarge:
    """Its file serves every snapshot until it changes. Without `spills`, it is only watched."""

    def __init__(self, place: Place, shard: Tensor | None, spills: Spills | None) -> None:
        self.place, self._shard = place, shard
        self._memory = place.value if shard is None else shard.data
        self._checksum = checksum(self._memory)
        # A batch is looked at within the steps that are timed, where only its version is cheap.
        self._trusts_version = (
            shard is not None and spills is not None and place.root().key == BATCH
        )
        self._version = _version(place.value) if self._trusts_version else 0
        if spills is not None:
            if id(place.value) not in spills or spills[id(place.value)][0] != self._checksum:
                spills[id(place.value)] = self._checksum, Spill(self._memory)
            self._spill = spills[id(place.value)][1]

    def has_changed(self) -> bool:
        if self._trusts_version:
            return _version(self.place.value) != self._version
        return checksum(self._memory if self._shard is None else self._shard.data) != self._checksum

    def restore(self) -> None:
        with torch.inference_mode(self._shard is not None and self._shard.is_inference()):
            self._spill.write_to(self._memory)
            if self._shard is not None:
                self._shard.data = self._memory


class _SavedGradient:
    """The gradient is held weakly, since most steps begin by freeing it."""

    def __init__(self, parameter: Tensor, earlier: "_SavedGradient | None") -> None:
        self._parameter, gradient = parameter, parameter.grad
        self._original = None if gradient is None else weakref.ref(gradient)
        self._copy: Tensor | None = None
        if gradient is not None:
            same = earlier._copy if earlier and _is_same(earlier._copy, gradient) else None
            self._copy = gradient.detach().clone() if same is None else same

    def restore(self) -> None:
        original = self._original() if self._original else None
        if self._copy is not None and original is not None and not original.is_sparse:
            original.detach().copy_(self._copy)
            self._parameter.grad = original
        else:
            self._parameter.grad = None if self._copy is None else self._copy.clone()


class Snapshot:
    """The tensors whose ids are in `elsewhere` are saved by the caller. Values in `changing` are
    copied in memory however large they are. One without `spills` cannot be restored. It shares
    an `earlier` one's copies of the gradients that have not changed."""

    def __init__(
        self,
        reach: Reach,
        elsewhere: Collection[int],
        changing: Collection[int],
        spills: Spills | None,
        *,
        saves_gradients: bool,
        earlier: "Snapshot | None" = None,
    ) -> None:
        saves_large = earlier is None  # later ones are timed, and what changes is known by then
        gradients: dict[int, _SavedGradient] = earlier._gradients if earlier else {}
        self._containers = [(place, _members(place.value)) for place in reach.containers]
        self._variables = [(place, place.value.read()) for place in reach.variables]
        self._rewinders: list[Callable[[], object] | None] = [
            rewinder(place.value) for place in reach.generators
        ]
        in_memory = _small_ones(reach, elsewhere).union(changing)
        self._arrays = []
        self._saved: list[_SavedTensor | _SavedLarge] = []
        for place in (each for each in reach.arrays if each.value.flags.writeable):
            if place.is_declared or id(place.value) in in_memory or place.value.dtype.hasobject:
                self._arrays.append((place, place.value.copy()))
            elif saves_large:
                self._saved.append(_SavedLarge(place, None, spills))
        self._gradients: dict[int, _SavedGradient] = {}
        for place in reach.tensors:
            tensor = place.value
            if nn.parameter.is_lazy(tensor):
                continue
            if saves_gradients and tensor.requires_grad and tensor.is_leaf:
                self._gradients[id(tensor)] = _SavedGradient(tensor, gradients.get(id(tensor)))
            shard = local(tensor)
            is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
            if id(tensor) in elsewhere or (shard is None and is_frozen):  # as quantized weights are
                continue
            if shard is None or place.is_declared or id(tensor) in in_memory:
                self._saved.append(_SavedTensor(place, shard))
            elif saves_large:
                self._saved.append(_SavedLarge(place, shard, spills))

    def _changes(self) -> Iterator[tuple[Place, Callable[[], object]]]:
        """Each with what undoes it."""
        for place, members in self._containers:
            if not _holds(place.value, members):
                undo = partial(_refill, place.value, members)
                yield from ((each, undo) for each in _changed_parts(place, members))
        for place, value in self._variables:
            if place.value.read() is not value:
                yield place, partial(place.value.write, value)
        for place, copy in self._arrays:
            if place.value.tobytes() != copy.tobytes():
                yield place, partial(place.value.__setitem__, ..., copy)
        for saved in self._saved:
            if saved.has_changed():
                yield saved.place, saved.restore

    def changes(self) -> list[Place]:
        return [place for place, _ in self._changes()]

    def restore(self) -> list[Place]:
        """Gives what had changed."""
        changes = list(self._changes())
        for _, undo in changes:
            undo()
        for gradient in self._gradients.values():
            gradient.restore()
        for rewind in self._rewinders:
            if rewind:
                rewind()
        return [place for place, _ in changes]
