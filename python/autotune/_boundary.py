"""Carries exceptions across C, which would otherwise print them and go on with garbage."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from autotune._library import library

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
        self.first_failure: Exception | None = None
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
            self.first_failure = self.first_failure or error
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

    @contextlib.contextmanager
    def holding_signals(self) -> Iterator[None]:
        """A handler runs at whatever Python comes next, such as a callback's first line, outside
        any `try`. So what it raises is kept, and interrupts only a step."""
        handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        if threading.current_thread() is threading.main_thread():
            handlers = {n: h for n in signal.valid_signals() if callable(h := signal.getsignal(n))}

        def relay(number: int, frame: FrameType | None) -> None:
            if number in _REQUESTS:
                self.fatal = self.fatal or Interrupted(number)
            else:
                self.insist(lambda: handlers[number](number, frame))
            if self.fatal and self._interruptible:
                self._interruptible = False
                raise KeyboardInterrupt  # which no `except Exception` in the step can swallow

        try:
            for number in handlers:
                signal.signal(number, relay)
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is relay:
                    signal.signal(number, handler)
        if self.fatal:
            raise self.fatal
