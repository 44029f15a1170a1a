"""A function that makes one update, tuned while it trains."""

import contextlib
import weakref
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

from autotune._workload import WorkloadError
from autotune.torch._messages import warn_untuned
from autotune.torch._session import FirstStep, Session, Settings
from autotune.torch._snapshot import Snapshot
from autotune.torch._state import Findings, Subject
from autotune.torch._survey import surveying
from autotune.torch._trees import shape_of, tensors_in
from autotune.torch._wrappers import outside_graphs

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_MOST_IDLE_CALLS = 64  # without an update: for accumulation, or while a loss scale settles
_WATCHED_CALLS = 1000  # for shapes that keep changing


class TunedStep(Generic[Arguments, Value]):
    """Call it as the step itself. The first update runs as written, and shows what can be tuned."""

    def __init__(
        self, function: Callable[Arguments, Value], subject: Subject, settings: Settings
    ) -> None:
        self._function, self._subject, self._settings = function, subject, settings
        self._findings = Findings()
        self._session: Session | None = None
        self._end: Callable[[], object] = lambda: None
        self._last: dict[str, Any] = {"source": "baseline", "verdict": None, "config": {}}
        self._is_over = False
        self._calls = self._idle_calls = 0
        self._shapes: Counter[Hashable] = Counter()
        self._parameters: list[Tensor] = []
        self._trained: list[int] = []

    @property
    def result(self) -> dict[str, Any]:
        """The result so far."""
        found = self._session.result() if self._session else self._last
        return {"speedup": 1.0, **found, "state_found": list(self._findings.names)}

    @property
    def is_only_training(self) -> bool:
        """The step that is under way is being tuned, but is no part of a look or an audit."""
        return self._session.step.is_only_training if self._session else not self._is_over

    def close(self) -> None:
        """Stores the result, as the end of the process does too. Later calls run as written."""
        self._is_over = True
        self._end_session()

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            self._end()
            self._last = session.result()

    def _now_trained(self) -> list[int]:
        groups = [
            group["params"] for each in self._subject.optimizers for group in each.param_groups
        ]
        return [id(p) for group in groups or [self._parameters] for p in group if p.requires_grad]

    def __call__(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if self._is_over:
            return self._function(*args, **kwargs)
        if self._session and self._trained != self._now_trained():
            self._end_session()
        self._calls += 1
        if self._calls <= _WATCHED_CALLS:
            self._shapes[shape_of(args, kwargs)] += 1
            if self._session:
                others = self._calls - max(self._shapes.values())
                self._session.switches.is_dynamic |= 4 * others > self._calls
        value: Value = self._run(args, kwargs) if self._session else self._run_first(args, kwargs)
        return value

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        assert self._session
        try:
            value, error = self._session.run(self._function, args, kwargs)
        finally:
            if self._session.is_broken:
                self._end_session()
        if error:
            self.close()
            warn_untuned(error)
        return value

    def _run_first(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Optimizers and lazy modules make their state in it."""
        subject = self._subject
        device = next((p.device for p in subject.model.parameters()), torch.device("cpu"))
        subject = self._subject = replace(subject, device=device)
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"the model is on '{device}'; autotune tunes for 'cpu' and 'cuda'")
        reach = subject.reach((args, kwargs))
        inputs = tensors_in([args, sorted(kwargs.items())])
        declared = {id(place.value) for place in reach.tensors if place.is_declared}
        before = Snapshot(reach, declared, (), None, saves_gradients=False)
        updated: dict[int, bool] = {}
        with contextlib.ExitStack() as stack:
            for optimizer in subject.optimizers:
                note = outside_graphs(lambda each, *_: updated.update({id(each): True}))
                stack.enter_context(optimizer.register_step_post_hook(note))
            survey = stack.enter_context(surveying(subject.model, reach, device))
            value = self._function(*args, **kwargs)
        self._findings.note(before.changes())
        if updated or not subject.optimizers:
            gradients = [p.grad for p in subject.trained().values() if p.grad is not None]
            are_zero = bool(gradients) and not any(g.is_sparse or g.any() for g in gradients)
            self._begin(FirstStep(survey, reach, inputs, clears_in_place=are_zero))
        elif (idle := self._idle_calls + 1) == _MOST_IDLE_CALLS:
            self.close()
            warn_untuned(f"{idle} calls of the step without one of optimizer.step()")
        else:
            self._idle_calls = idle
        return value

    def _begin(self, first: FirstStep) -> None:
        steps = self._settings.steps
        settings = replace(self._settings, steps=steps and max(steps - self._calls, 1))
        try:
            self._session = Session(self._subject, settings, first, self._findings)
        except Exception as error:
            self.close()
            if isinstance(error, WorkloadError):  # such as a pin of no knob
                raise
            warn_untuned(error)
            return
        self._end = weakref.finalize(self, self._session.end)
        self._parameters = list(self._subject.model.parameters())
        self._trained, self._idle_calls = self._now_trained(), 0
