"""tune(): the user's own step, tuned while it trains."""

import inspect
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from autotune.torch._identity import name_of
from autotune.torch._knobs import knob_of, terms_of
from autotune.torch._optimizers import place_counters
from autotune.torch._ranks import are_several
from autotune.torch._session import Settings
from autotune.torch._state import Subject
from autotune.torch._tuned_step import Arguments, TunedStep, Value
from autotune.torch._update import (
    PASS_KNOBS,
    RECENT_UPDATES,
    has_forms,
    joined,
    retimed,
    tuned_update,
)
from autotune.torch._wrappers import like, replaced

_LARGE = 1 << 22  # trained elements. Below it, whole steps are cheap enough to prove a form with.


def _is_worth_tuning_apart(subject: Subject, pin: str | None) -> bool:
    """By nothing that is timed, so that reruns agree. Ranks would wait in the optimizer's step
    for one that has failed before it."""
    sizes = (p.numel() for p in subject.trained().values() if not nn.parameter.is_lazy(p))
    return (
        len(subject.optimizers) == 1
        and has_forms(subject.optimizers[0])
        and sum(sizes) >= _LARGE
        and "optimizer" not in map(knob_of, terms_of(pin))
        and not are_several()
        and not subject.reach().has_compiled_function
    )


class LoopStep(TunedStep[Arguments, Value]):
    """A large model's optimizer has a search of its own, inside the steps that only train. The
    search of the whole step has the other knobs, and sees the optimizer only as it was written."""

    def __init__(
        self, function: Callable[Arguments, Value], subject: Subject, settings: Settings
    ) -> None:
        super().__init__(function, subject, settings)
        self._update: TunedStep[[], Any] | None = None
        self._updates: deque[tuple[float, int]] = deque(maxlen=RECENT_UPDATES)  # seconds, calls
        self._seconds, self._passes, self._updated = 0.0, 0, 0
        self._train_step, self._as_written = function, subject.optimizers[0].step

    def _step_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        """A closure holds the forward and backward pass. If the first update had one, or did not
        come this way, the form stays a knob of the whole step."""
        if args or kwargs or (self._session and not self._update):
            if self._update:
                place_counters(self._subject.optimizers[0])
            return self._as_written(*args, **kwargs)
        if not self._update:
            steps = self._settings.steps and max(self._settings.steps // self._calls, 1)
            settings = replace(self._settings, steps=steps)
            self._update = tuned_update(lambda: self._as_written(), self._subject, settings)
            self._settings = replace(self._settings, knobs=PASS_KNOBS)
        self._updated += 1
        return self._update()

    def _attempt(self, /, *args: Any, **kwargs: Any) -> Any:
        [optimizer] = self._subject.optimizers
        if not self.is_only_training:
            if self._update:
                place_counters(optimizer)
            return self._train_step(*args, **kwargs)
        self._as_written, self._updated, began = optimizer.step, 0, time.perf_counter()
        with replaced(optimizer, "step", like(optimizer.step, self._step_optimizer)):
            value = self._train_step(*args, **kwargs)
        self._note_call(time.perf_counter() - began, self._updated)
        return value

    def _note_call(self, seconds: float, updates: int) -> None:
        self._seconds, self._passes = self._seconds + seconds, self._passes + 1
        if updates:
            self._updates.append((self._seconds / updates, self._passes))
            self._seconds, self._passes = 0.0, 0

    def __call__(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        is_first = not self._calls and not self._is_over
        if is_first and _is_worth_tuning_apart(self._subject, self._settings.pin):
            self._function = self._attempt
        return super().__call__(*args, **kwargs)

    def close(self) -> None:
        super().close()
        if self._update:
            self._update.close()

    @property
    def result(self) -> dict[str, Any]:
        whole = super().result
        if not self._update:
            return whole
        update = self._update.result
        if not self._updates or update["verdict"] != "winner":
            return joined(whole, update)
        seconds, calls = map(statistics.median, zip(*self._updates, strict=True))
        best, own = 1e3 * seconds, update["baseline_ms"]
        speedup = 1.0
        if whole["verdict"] == "winner":  # both of its times hold the optimizer as it was written
            saved = calls * (whole["baseline_ms"] - whole["best_ms"])
            speedup += saved / max(calls * whole["best_ms"] - own, update["best_ms"])
        return retimed(joined(whole, update), best, (best - update["best_ms"]) * speedup + own)


def as_state(state: Iterable[Any]) -> list[Any]:
    if not isinstance(state, (list, tuple)):
        raise TypeError(f"state is a {type(state).__name__}; give a list, as in state=[scheduler]")
    for each in state:
        if isinstance(each, (int, float, str, bytes)):
            raise TypeError(f"state holds {each!r}, which cannot change; give what holds it")
    return [each for each in state if each is not None]


def tune(
    train_step: Callable[Arguments, Value],
    model: nn.Module,
    optimizer: Optimizer | Sequence[Optimizer],
    *,
    state: Sequence[Any] = (),
    pin: str | None = None,
    steps: int | None = None,
    db: str | os.PathLike[str] | None = None,
    verbose: bool = True,
) -> TunedStep[Arguments, Value]:
    """Gives a step that makes the same update as `train_step`, and gets faster as it trains.

    `state` lists what else the step changes, such as a scheduler. `pin` holds knobs still, as in
    "precision=fp32". `steps` is how many calls there will be, if that is known."""
    if not callable(train_step) or train_step is model:
        raise TypeError(
            f"train_step is a {type(train_step).__name__}; give a function that makes one update"
        )
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model is a {type(model).__name__}, not a torch.nn.Module")
    optimizers: list[Any] = list(optimizer) if isinstance(optimizer, (list, tuple)) else [optimizer]
    if not optimizers or not all(isinstance(each, Optimizer) for each in optimizers):
        raise TypeError(
            f"the optimizer is a {type(optimizer).__name__}, not a torch.optim.Optimizer"
        )
    if pin is not None and not isinstance(pin, str):
        raise TypeError(f"pin is a {type(pin).__name__}; give text such as 'precision=fp32'")
    if steps is not None and not (isinstance(steps, int) and steps > 0):
        raise ValueError(f"steps is {steps!r}; it must be a positive integer")
    named = inspect.unwrap(getattr(train_step, "func", train_step))  # a partial's, or a wrapper's
    package = (getattr(named, "__module__", None) or "").partition(".")[0]
    subject = Subject(
        model, optimizers, as_state(state), [train_step], torch.device("cpu"), package
    )
    if not subject.trained():
        raise ValueError("the optimizer has no parameter to train")
    return LoopStep(
        train_step, subject, Settings(name_of(named), pin, steps, db, quiet=not verbose)
    )
