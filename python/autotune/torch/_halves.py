"""A framework's update, tuned in two halves: the forward and backward pass, and the optimizer's
step. Between them the framework clips and calls back, which therefore happens once."""

import contextlib
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from autotune.torch._knobs import knob_of, terms_of
from autotune.torch._messages import say
from autotune.torch._session import Settings
from autotune.torch._state import Subject
from autotune.torch._tune import as_state
from autotune.torch._tuned_step import TunedStep
from autotune.torch._update import PASS_KNOBS, RECENT_UPDATES, joined, retimed, tuned_update


@dataclass
class Job:
    model: nn.Module
    optimizer: Optimizer
    functions: Sequence[Callable[..., Any]]  # the user's code in the pass
    state: Sequence[Any]  # what the pass changes
    optimizer_state: Sequence[Any]  # what the optimizer's step changes
    updates: int | None
    passes_per_update: int
    pin: str | None


class Halves:
    """`run_pass` may be repeated. What must be seen once goes through `defer`."""

    def __init__(self, job: Job, run_pass: Callable[..., Any], update: Callable[..., Any]) -> None:
        self._job, self._run_pass = job, run_pass
        self._deferred: list[Callable[[], object]] = []
        self._rests: deque[float] = deque(maxlen=RECENT_UPDATES)
        self._seconds: list[deque[float]] = [deque(maxlen=RECENT_UPDATES) for _ in range(2)]
        self._began = self._inside = 0.0
        cpu = torch.device("cpu")
        of_pass = [term for term in terms_of(job.pin) if knob_of(term) != "optimizer"]
        passes = job.updates and job.updates * job.passes_per_update
        self._pass = TunedStep(
            self._attempt_pass,
            Subject(job.model, (), job.state, job.functions, cpu),
            Settings("forward and backward", ",".join(of_pass), passes, None, True, PASS_KNOBS),
        )
        self._update = tuned_update(
            update,
            Subject(job.model, [job.optimizer], job.optimizer_state, (), cpu),
            Settings("", job.pin, job.updates, None, True),
        )

    def defer(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        self._deferred.append(partial(function, *args, **kwargs))

    def _attempt_pass(self, *args: Any, **kwargs: Any) -> Any:
        self._deferred.clear()
        return self._run_pass(*args, **kwargs)

    def _timed(self, half: int, args: Any, kwargs: Any) -> Any:
        began = time.perf_counter()
        value = (self._pass, self._update)[half](*args, **kwargs)
        self._seconds[half].append(time.perf_counter() - began)
        self._inside += self._seconds[half][-1]
        return value

    def run_pass(self, /, *args: Any, **kwargs: Any) -> Any:
        self._began = self._began or time.perf_counter()
        value = self._timed(0, args, kwargs)
        deferred, self._deferred = self._deferred, []
        for call in deferred:
            call()
        return value

    def update(self, /, *args: Any, **kwargs: Any) -> Any:
        value = self._timed(1, args, kwargs)
        self.end_update()
        return value

    def end_update(self, *_: object) -> None:
        if self._began:
            self._rests.append(time.perf_counter() - self._began - self._inside)
        self._began, self._inside = time.perf_counter(), 0.0

    @property
    def result(self) -> dict[str, Any]:
        """Of a whole update, with what the framework does around the halves."""
        halves = self._pass.result, self._update.result
        if not self._rests:
            return retimed(joined(*halves), None, None)
        counts = self._job.passes_per_update, 1
        best = baseline = 1e3 * statistics.median(self._rests)
        for count, half, seconds in zip(counts, halves, self._seconds, strict=True):
            ms = count * (half.get("best_ms") or 1e3 * statistics.median(seconds or [0]))
            best, baseline = best + ms, baseline + ms * (half["speedup"] or 1)
        return retimed(joined(*halves), best, baseline)

    def close(self) -> None:
        self._pass.close()
        self._update.close()
        result = self.result
        if result["speedup"]:
            chosen = ", ".join(f"{knob}={value}" for knob, value in result["config"].items())
            say(f"{chosen}: an update was {result['speedup']:.2f}x as fast as untuned")


class Attachment:
    """What a framework's callback holds while the framework trains."""

    def __init__(self, *, state: Sequence[Any] = (), pin: str | None = None) -> None:
        self._state, self._pin = as_state(state), pin
        self._halves: Halves | None = None
        self._undo = contextlib.ExitStack()

    @property
    def result(self) -> dict[str, Any] | None:
        """The result so far; None before training."""
        return self._halves.result if self._halves else None
