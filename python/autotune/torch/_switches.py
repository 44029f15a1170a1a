"""Makes a step run as a configuration says. What equals the user's own choice is not touched."""

import contextlib
import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim import Optimizer

from autotune._workload import Config
from autotune.torch._compile import MODES, Compiled, guess_seconds, make_room, repeated_blocks
from autotune.torch._dropout import SameMasks
from autotune.torch._flags import Flags
from autotune.torch._optimizers import in_form, place_counters
from autotune.torch._survey import Survey
from autotune.torch._wrappers import AUTOCAST, Callee, Entry, call_of, turning, wrapped

ATTENTION = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}


def convolutions(modules: Sequence[nn.Module]) -> list[nn.Module]:
    kinds = nn.Conv2d, nn.ConvTranspose2d
    return [each for module in modules for each in module.modules() if isinstance(each, kinds)]


@contextlib.contextmanager
def _on_threads(count: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


def _preferring(attention: str) -> Any:
    """A batch that this back end cannot take goes to the next."""
    order = sorted(ATTENTION, key=lambda name: name != attention)
    allowed = ["math"] if attention == "math" else order
    return sdpa_kernel([ATTENTION[name] for name in allowed], set_priority=True)


@dataclass
class Build:
    """What stands in for the modules' calls under some configurations."""

    wrappers: dict[nn.Module, Callee] = field(default_factory=dict)
    compiled: list[Compiled] = field(default_factory=list)

    def settle(self, shape: Hashable = None) -> None:
        for each in self.compiled:
            each.settle(shape)


class Switches:
    """`own` is the configuration that the user wrote."""

    def __init__(
        self, survey: Survey, optimizers: Sequence[Optimizer], device: torch.device, own: Config
    ) -> None:
        self.survey, self._optimizers, self._device, self.own = survey, optimizers, device, own
        self.is_dynamic = False  # the batches' shapes keep changing
        self._builds: dict[Hashable, Build] = {}
        self._compiled_in: dict[Hashable, tuple[str, float]] = {self._key(own): ("", 0)}
        self._guesses: dict[str, float] = {}
        self._step_seconds = 0.0  # of late, on the user's threads; a compilation hardly counts

    def _key(self, config: Config) -> Hashable:
        """What one compilation serves."""
        is_free = not self.survey.compiles_functions
        return frozenset(
            each for each in config.items() if not (is_free and each[0] == "optimizer")
        )

    def _changed(self, config: Config, knob: str) -> str | None:
        return config.get(knob) if config.get(knob) != self.own.get(knob) else None

    def _compiled_modules(self, scope: str) -> list[nn.Module]:
        return repeated_blocks(self.survey.entries) if scope == "blocks" else self.survey.entries

    def trial_seconds(self, config: Config) -> float:
        """What trying it may take, beyond two of the baseline's steps."""
        threads = self._changed(config, "threads")
        slowdown = int(self.own["threads"]) / int(threads) if threads else 1
        return self._compile_seconds(config) + 2 * self._step_seconds * max(slowdown - 1, 0)

    def _compile_seconds(self, config: Config) -> float:
        mode = config.get("compile", "eager")
        is_eager = mode == "eager" and not self.survey.is_compiled
        if is_eager or "compile" not in config or self._key(config) in self._compiled_in:
            return 0
        if mode not in self._guesses:
            self._guesses[mode] = guess_seconds(self._compiled_modules(mode))
        done = [each for each in self._compiled_in.values() if each[0]]
        alike = (seconds for other, seconds in done if (other == "blocks") == (mode == "blocks"))
        seconds = max(alike, default=self._guesses[mode])
        races_kernels = mode == "max-autotune" and self._device.type == "cuda"
        return 4 * seconds if races_kernels and all(each[0] != mode for each in done) else seconds

    def _masks(self, precision: str | None, is_turned: bool) -> SameMasks | None:
        widens = self._device.type == "cuda" and precision in AUTOCAST and not self.survey.autocast
        needed = self.survey.draws and (widens or is_turned)
        return SameMasks(straightens=is_turned, widens=widens) if needed else None

    def build(self, config: Config) -> Build:
        made, entries = Build(), self.survey.entries
        wrappers = made.wrappers
        precision, mode = self._changed(config, "precision"), config.get("compile")
        is_turned = self._changed(config, "layout") == "nhwc"
        if mode in (*MODES, "blocks"):
            for module in self._compiled_modules(mode):
                how = "default" if mode == "blocks" else mode
                wrappers[module] = Compiled(module, how, self._device, is_dynamic=self.is_dynamic)
            made.compiled = [each for each in wrappers.values() if isinstance(each, Compiled)]
        if made.compiled or self.survey.is_compiled:
            make_room(len(made.compiled))
        if is_turned:  # compiled code does not see the wrappers inside it
            outer = entries if self.survey.is_compiled else list(wrappers)
            for module in dict.fromkeys([*outer, *convolutions(entries)]):
                wrappers[module] = turning(wrappers.get(module) or call_of(module))
        if precision or is_turned:
            masks = self._masks(precision, is_turned)
            for module in entries:
                inner = wrappers.get(module) or call_of(module)
                wrappers[module] = Entry(inner, self._device, precision, masks, is_turned=is_turned)
        return made

    def flags(self, config: Config) -> Flags | None:
        precision = self._changed(config, "precision")
        return Flags.of(precision) if precision and self._device.type == "cuda" else None

    def _contexts(self, config: Config) -> Iterator[Callable[[], Any]]:
        if flags := self.flags(config):
            yield flags.written
        if threads := self._changed(config, "threads"):
            yield partial(_on_threads, int(threads))
        if attention := self._changed(config, "attention"):
            yield partial(_preferring, attention)
        if form := self._changed(config, "optimizer"):
            yield from (partial(in_form, optimizer, form) for optimizer in self._optimizers)

    def run(self, config: Config, step: Callable[[], Any]) -> Any:
        """Outside it, the model, the optimizers and the process are as the user has them."""
        if self._device.type == "cuda" and config.get("optimizer", "") == self.own.get("optimizer"):
            for optimizer in self._optimizers:
                place_counters(optimizer)
        began = time.monotonic()
        value = step() if config == self.own else self._run_switched(config, step)
        if not self._changed(config, "threads"):
            self._step_seconds = min(time.monotonic() - began, 2 * self._step_seconds or math.inf)
        return value

    def _run_switched(self, config: Config, step: Callable[[], Any]) -> Any:
        began, key = time.monotonic(), self._key(config)
        if (build := self._builds.get((key, self.is_dynamic))) is None:
            build = self._builds[key, self.is_dynamic] = self.build(config)
        with contextlib.ExitStack() as stack:
            for context in self._contexts(config):
                stack.enter_context(context())
            with wrapped(build.wrappers):
                value = step()
        build.settle()
        if build.compiled or self.survey.is_compiled:
            self._compiled_in.setdefault(key, (config.get("compile", ""), time.monotonic() - began))
        return value
