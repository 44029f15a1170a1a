"""A function that makes one update, as a workload for the library."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from autotune._library import Error, Role, Type
from autotune._workload import Buffer, Config
from autotune.torch._nudge import Nudge
from autotune.torch._outputs import Outputs
from autotune.torch._state import Findings, State, Subject, sharded_modules
from autotune.torch._switches import Switches


class Step:
    def __init__(
        self, subject: Subject, switches: Switches, findings: Findings, outputs: Outputs
    ) -> None:
        self._subject, self._switches, self._outputs = subject, switches, outputs
        self._state = State(subject, findings)
        self._noise = torch.Generator(subject.device)  # so a probe draws what the baseline does
        self._nudge: Nudge | None = None
        self._run: Callable[[], Any] = lambda: None
        # The library fills it with NaN before a step that it will check. Only those need outputs.
        self._check_mark = ctypes.c_uint32()
        self._has_outputs = False
        self.config = switches.own
        self.value: Any = None
        self.has_updated = False  # and that has not been undone
        self.is_only_training = True  # in this call so far, nothing is applied or checked
        self.failure: tuple[Exception, Config] | None = None  # of the last run

    @contextlib.contextmanager
    def holding(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[None]:
        """Gives the library a batch to run. Nothing is kept of it afterwards."""
        self._state.start_over((args, kwargs))
        self._run, self.has_updated = partial(function, *args, **kwargs), False
        self.is_only_training = True
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        self._run, self.failure = (lambda: None), None
        self._forget_outputs()
        self._state.start_over(None)

    def _forget_outputs(self) -> None:
        self._outputs.forget()
        self._has_outputs, self.value = False, None

    def compile_seconds(self, config: Config) -> float:
        return self._switches.trial_seconds(config)

    def apply(self, config: Config) -> None:
        self.config, self._nudge, self._has_outputs = config, None, False
        self.is_only_training = False
        if self._state.adopt():
            self.has_updated = False
            self._forget_outputs()

    def nudge(self, share: float) -> None:
        """The user's own compiled code would be compiled again, with other random numbers."""
        if not self._switches.survey.is_compiled:
            self._nudge = Nudge(share, self._noise)

    def _run_switched(self) -> Any:
        if self._nudge is None:
            return self._switches.run(self.config, self._run)
        config = {k: "eager" if k == "compile" else value for k, value in self.config.items()}
        with self._nudge.shaking(self._subject.model):
            return self._switches.run(config, self._run)

    def step(self) -> None:
        self._forget_outputs()
        self.has_updated, self.failure = False, None
        is_checked, self._check_mark.value = bool(self._check_mark.value), 0
        self.is_only_training &= not is_checked
        self._state.begin_step()
        self._outputs.is_recording = is_checked
        try:
            self.value = self._run_switched()
        except Exception as error:
            self.failure = error, self.config
            for root in sharded_modules(self._subject.model)[:1]:
                with contextlib.suppress(AttributeError, RuntimeError):  # it has several roots
                    root.reset_iter_state()
            raise
        finally:
            self._outputs.is_recording = False
        self._has_outputs, self.has_updated = is_checked, self._nudge is None

    def buffers(self) -> Iterator[Buffer]:
        yield Buffer("a mark", ctypes.addressof(self._check_mark), 1, Type.F32, Role.SCRATCH)
        try:
            yield from self._state.buffers()
            outputs = self._outputs
            yield from outputs.buffers(self.value) if self._has_outputs else outputs.to_come
        except Exception as error:  # as for want of memory
            raise Error(f"the step's state could not be copied: {error!r}") from error
