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
from autotune.torch._session import Settings
from autotune.torch._state import Subject
from autotune.torch._tuned_step import Arguments, TunedStep, Value
from autotune.torch._update import PASS_KNOBS, RECENT_UPDATES, has_forms, joined, tuned_update
from autotune.torch._wrappers import like, replaced

_LARGE = 1 << 22  # trained elements. Below it, whole steps are cheap enough to prove a form with.


def _is_worth_tuning_apart(subject: Subject, pin: str | None) -> bool:
    """By nothing that is timed, so that ranks and reruns agree."""
    sizes = (p.numel() for p in subject.trained().values() if not nn.parameter.is_lazy(p))
    return (
        len(subject.optimizers) == 1
        and has_forms(subject.optimizers[0])
        and sum(sizes) >= _LARGE
        and "optimizer" not in map(knob_of, terms_of(pin))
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
        self._seconds, self._passes = 0.0, 0

    def _split(self) -> None:
        train_step, [optimizer] = self._function, self._subject.optimizers
        as_written = optimizer.step
        update = self._update = tuned_update(lambda: as_written(), self._subject, self._settings)

        def attempt(*args: Any, **kwargs: Any) -> Any:
            nonlocal as_written
            if not self.is_only_training:
                return train_step(*args, **kwargs)
            as_written, began, updates = optimizer.step, time.perf_counter(), []

            def step(*args: Any, **kwargs: Any) -> Any:
                """A closure holds the forward and backward pass."""
                updates.append(True)
                return as_written(*args, **kwargs) if args or kwargs else update()

            with replaced(optimizer, "step", like(as_written, step)):
                value = train_step(*args, **kwargs)
            self._note_call(time.perf_counter() - began, len(updates))
            return value

        self._function, self._settings = attempt, replace(self._settings, knobs=PASS_KNOBS)

    def _note_call(self, seconds: float, updates: int) -> None:
        self._seconds, self._passes = self._seconds + seconds, self._passes + 1
        if updates:
            self._updates.append((self._seconds / updates, self._passes))
            self._seconds, self._passes = 0.0, 0

    def __call__(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if not self._calls and _is_worth_tuning_apart(self._subject, self._settings.pin):
            self._split()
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
            return {**whole, "config": {**whole["config"], **update["config"]}}
        seconds, calls = map(statistics.median, zip(*self._updates, strict=True))
        best, own = 1e3 * seconds, update["baseline_ms"]
        speedup = 1.0
        if whole["verdict"] == "winner":  # both of its times hold the optimizer as it was written
            saved = calls * (whole["baseline_ms"] - whole["best_ms"])
            speedup += saved / max(calls * whole["best_ms"] - own, update["best_ms"])
        return joined(whole, update, best, (best - update["best_ms"]) * speedup + own)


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
