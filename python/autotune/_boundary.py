"""Carries exceptions across C, which would otherwise print them and go on with garbage."""

import _signal  # `signal` wraps each of its answers in an enum, which is too slow for every step
import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from autotune._library import library

_SIGNALS = [int(number) for number in signal.valid_signals()]
_REQUESTS = {
    getattr(signal, f"SIG{name}") for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2")
}


class Interrupted(BaseException):
    """A signal ended the search. Its handler may save a checkpoint, so it has not run yet: raise
    the signal again once the trainer is itself."""

    def __init__(self, number: int) -> None:
        self.number = number


class Boundary:
    def __init__(self) -> None:
        self.fatal: BaseException | None = None  # ends the search, and is raised after it
        self.last_failure: Exception | None = None
        self._interruptible = False

    def attempt(self, action: Callable[[], object], *, interruptible: bool = False) -> int:
        """Runs a callback whose Exception fails one configuration alone. Gives C's return code."""
        if interruptible and self.fatal:
            return 1
        try:
            try:
                self._interruptible = interruptible
                action()
            finally:
                self._interruptible = False
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # or they keep a step's activations
            self.last_failure = error
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            library.autotune_set_error(b"%s", reason.encode(errors="replace"))
            return 1
        except BaseException as error:
            self.fatal = self.fatal or error
            return 1
        return 0

    def insist(self, action: Callable[[], object]) -> int:
        """Runs a callback without which the search cannot go on."""
        try:
            action()
        except BaseException as error:
            self.fatal = self.fatal or error
            return 1
        return 0

    def _interrupt_step(self) -> None:
        if self.fatal and self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt  # which no `except Exception` in the step can swallow

    @contextlib.contextmanager
    def holding_signals(self, *, is_live: bool = False) -> Iterator[None]:
        """A handler runs at whatever Python comes next, such as a callback's first line, outside
        any `try`. So what it raises is kept, and interrupts only a step. One that may save a
        checkpoint must not see a trial's state: it ends a search, and waits for a live step."""
        handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            handlers = {n: h for n in _SIGNALS if callable(h := _signal.getsignal(n))}
        waiting: list[int] = []

        def relay(number: int, frame: FrameType | None) -> None:
            if number in _REQUESTS and not is_live:
                self.fatal = self.fatal or Interrupted(number)
            elif number in _REQUESTS and handlers[number] is not signal.default_int_handler:
                waiting.append(number)
            else:
                self.insist(lambda: handlers[number](number, frame))
            self._interrupt_step()

        try:
            for number in handlers:
                _signal.signal(number, relay)
            yield
        finally:
            for number, handler in handlers.items():
                if _signal.getsignal(number) is relay:
                    _signal.signal(number, handler)
        for number in dict.fromkeys(waiting):
            handlers[number](number, None)
        if self.fatal:
            raise self.fatal
