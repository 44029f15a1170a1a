"""A step's state, as the library saves and restores it.

The tensors of modules and optimizers are listed where they lie. All else is in a Snapshot, of which
only the number is listed: when the library puts a number back, we go back to that snapshot."""

import ctypes
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from autotune._library import Error, Role, Type
from autotune._workload import Buffer
from autotune.torch._generators import global_generators
from autotune.torch._memory import describe, is_dense, local
from autotune.torch._reach import BATCH, OWNER, Place, Reach
from autotune.torch._snapshot import Snapshot, Spills

_RECENT = (
    3  # snapshots. The library goes back to one of these, to the first, or to its last choice.
)


@dataclass
class Subject:
    """What we were told of. The `functions` are searched for what we were not."""

    model: nn.Module
    optimizers: Sequence[Optimizer]
    state: Sequence[Any]
    functions: Sequence[Callable[..., Any]]
    device: torch.device
    package: str = ""  # that holds the user's code
    is_given_gradients: bool = False  # the step is the optimizer's alone

    def reach(self, arguments: Any = None) -> Reach:
        found = Reach(follows_code=bool(self.functions), own_package=self.package)
        declared = [self.model, *self.optimizers, *self.state, *global_generators(self.device)]
        found.add(((type(each).__name__, each) for each in declared), is_declared=True)
        found.add([(BATCH, arguments)], is_declared=False)
        found.add(((OWNER, each) for each in self.functions), is_declared=False)
        found.follow_functions()
        return found

    def trained(self) -> dict[str, Tensor]:
        """The model's parameters and the optimizers', by name."""
        names = {id(p): name for name, p in self.model.named_parameters()}
        groups = (group for each in self.optimizers for group in each.param_groups)
        listed = [p for group in groups for p in group["params"]] or self.model.parameters()
        return {
            names.get(id(p), f"parameter {index}"): p
            for index, p in enumerate(listed)
            if p.requires_grad
        }


class _Held(NamedTuple):
    shard: Tensor
    memory: Tensor  # a step may give the shard another


class _Row:
    """One listed tensor. A dense copy stands for it if it has gaps, or if the step has put another
    in its place: that one's memory may be the batch's, and is not ours to write."""

    def __init__(self, name: str, find: Callable[[], Any], first: Tensor, compared: bool) -> None:
        self.name, self.find, self._compared = name, find, compared
        self._form = first.shape, first.dtype
        self._blank = partial(torch.zeros, first.shape, dtype=first.dtype, device=first.device)
        self._origin: Tensor | None = None
        self._listed: Tensor | None = None

    def publish(self) -> _Held | None:
        shard = local(self.find())
        if shard is None or (shard.shape, shard.dtype) != self._form:
            self._listed = self._blank()
            return None
        memory = shard.data
        origin = self._origin = memory if self._origin is None else self._origin
        if memory.is_set_to(origin) and is_dense(memory):
            self._listed = memory
        else:
            self._listed = torch.empty_like(origin).copy_(memory)
        return _Held(shard, memory)

    def describe(self) -> Buffer:
        assert self._listed is not None
        return describe(self.name, self._listed, Role.STATE, compared=self._compared)

    def adopt(self, held: _Held) -> None:
        assert self._listed is not None
        if not held.shard.data.is_set_to(held.memory):
            held.shard.data = held.memory
        if not held.memory.is_set_to(self._listed):
            held.memory.copy_(self._listed)

    def release(self) -> None:
        self._origin = self._listed = None


def state_of(optimizer: Optimizer, parameter: Tensor, key: str) -> Any:
    return optimizer.state.get(parameter, {}).get(key)


def _find_rows(reach: Reach) -> Iterator[_Row]:
    """Moments are not compared as state, where they would outweigh the update."""
    names: dict[int, str] = {}

    def row(name: str, find: Callable[[], Any], compared: bool) -> Iterator[_Row]:
        if (shard := local(tensor := find())) is not None and id(tensor) not in names:
            names[id(tensor)] = name
            yield _Row(name, find, shard, compared and bool(shard.isfinite().all()))

    for place in reach.modules:
        is_model = place.root().value is reach.modules[0].value
        prefix = place.name().partition(".")[2] if is_model else place.name()
        for home in (place.value._parameters, place.value._buffers):
            for key in home:
                yield from row(f"{prefix}.{key}".lstrip("."), partial(home.get, key), True)
    for optimizer in (place.value for place in reach.optimizers):
        parameters = (p for group in optimizer.param_groups for p in group["params"])
        for index, parameter in enumerate(parameters):
            yield from row(f"parameter {index}", partial(lambda p: p, parameter), True)
            for key, value in optimizer.state.get(parameter, {}).items():
                if isinstance(value, Tensor) and value.dim():
                    name = f"{names.get(id(parameter), index)}.{key}"
                    yield from row(name, partial(state_of, optimizer, parameter, key), False)


def sharded_modules(model: nn.Module) -> list[Any]:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return [each for each in model.modules() if fsdp and isinstance(each, fsdp.FSDPModule)]


class Findings:
    """State that the step changes, and that we were not told of."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: dict[int, Any] = {}
        self.changes_batch = False

    def note(self, changed: Iterable[Place]) -> None:
        untold = [place for place in changed if not place.is_declared]
        self.changes_batch |= any(place.root().key == BATCH for place in untold)
        untold = [place for place in untold if place.root().key != BATCH]
        self.values.update(
            (id(p.value), p.value) for p in untold if hasattr(type(p.value), "nbytes")
        )
        names = dict.fromkeys(place.short_name() for place in untold)
        if new := [name for name in names if name not in self.names]:
            self.names += new
            warnings.warn(
                f"autotune: the step changes {', '.join(map(repr, new))}, which it was not told "
                "of. That is undone with each trial too; list it in state= to say so",
                stacklevel=1,
            )


@dataclass
class _Moment:
    held: list[_Held | None]  # for each row
    snapshot: Snapshot | None = None  # taken only if a step is to leave this state


class State:
    def __init__(self, subject: Subject, findings: Findings) -> None:
        self._subject, self._findings = subject, findings
        self._sharded = sharded_modules(subject.model)
        self._reshard()
        self._rows = list(_find_rows(subject.reach()))
        self._number = ctypes.c_uint64()
        self._steps = self._chosen = 0
        self._moments: dict[int, _Moment] = {}
        self._arguments: Any = None
        self._batch: Snapshot | None = None
        self._spills: Spills = {}
        self._is_batch_used = False
        self._is_listed = False  # and no step has run since, so the library may have written to it

    def _reshard(self) -> None:
        """After an evaluation, the outermost module holds whole parameters."""
        for module in self._sharded:
            module.reshard()

    def start_over(self, arguments: Any) -> None:
        """Between calls, the user may change anything."""
        self._arguments, self._batch = arguments, None
        self._is_listed = self._is_batch_used = False
        if self._moments:
            self._moments.clear()
            for row in self._rows:
                row.release()

    def buffers(self) -> Iterator[Buffer]:
        if not self._is_listed:
            self._publish()
        yield from (row.describe() for row in self._rows)
        address, size = ctypes.addressof(self._number), ctypes.sizeof(self._number)
        yield Buffer("Python's objects", address, size, Type.BYTES, Role.STATE)

    def _publish(self) -> None:
        self._reshard()
        moment = _Moment([row.publish() for row in self._rows])
        if not self._moments:  # now, so that it is not timed as a part of the step
            self._take_snapshot(moment)
        self._number.value, self._moments[self._steps] = self._steps, moment
        for number in list(self._moments)[1:-_RECENT]:
            if number != self._chosen:
                del self._moments[number]
        self._is_listed = True

    def _take_snapshot(self, moment: _Moment) -> None:
        rows = zip(self._rows, moment.held, strict=True)
        listed = {id(row.find()) for row, held in rows if held}
        reach = self._subject.reach(self._arguments)
        batch = reach.of_batch()
        of_batch = {id(place.value) for place in batch.tensors}
        if self._batch is None:
            changing = of_batch if self._findings.changes_batch else ()
            self._batch = Snapshot(batch, (), changing, {}, saves_gradients=False)
        changing = set(self._findings.values)
        reached = {id(place.value) for place in (*reach.tensors, *reach.arrays)}
        self._spills = {key: each for key, each in self._spills.items() if key in reached}
        first = next((each.snapshot for each in self._moments.values()), None)
        moment.snapshot = Snapshot(
            reach, listed | of_batch, changing, self._spills, saves_gradients=True, earlier=first
        )

    def _renew_batch(self) -> None:
        """A step may use its batch up, and several in a row are given the same."""
        if self._batch and self._is_batch_used:
            self._findings.note(self._batch.restore())
        self._is_batch_used = False

    def begin_step(self) -> None:
        self._renew_batch()
        if self._is_listed and (moment := self._moments[self._number.value]).snapshot is None:
            self._take_snapshot(moment)
        self._is_listed, self._is_batch_used = False, True
        self._steps += 1

    def adopt(self) -> bool:
        """Takes over what the library has written. Tells whether that undid a step."""
        if not self._is_listed:
            return False
        if (number := self._number.value) not in self._moments:
            raise Error("the library went back to a state that is no longer held")
        moment, goes_back = self._moments[number], number != self._steps
        changed = moment.snapshot.restore() if goes_back and moment.snapshot else []
        if goes_back:
            self._renew_batch()
        for row, held in zip(self._rows, moment.held, strict=True):
            if held:
                row.adopt(held)
        torch.clear_autocast_cache()  # inside the caller's autocast, nothing else would
        self._chosen = number
        self._findings.note(changed)
        return goes_back
