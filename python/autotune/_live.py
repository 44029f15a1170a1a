"""autotune_live_step(), for a workload that is written in Python."""

import ctypes
from typing import Any

from autotune._boundary import Boundary
from autotune._library import Error, Status, library
from autotune._workload import Binding, Request, Workload, last_error, take_result


class Live:
    def __init__(self, workload: Workload, request: Request) -> None:
        self._boundary = Boundary()
        self._binding = Binding(workload, request, self._boundary)
        self._handle = ctypes.c_void_p()
        work, options = self._binding.work, self._binding.options
        with self._boundary.holding_signals(is_live=True):
            status = library.autotune_live_begin(work, options, self._handle)
            error = None if status == Status.OK else last_error(status)
        if error:
            raise error

    @property
    def is_broken(self) -> bool:
        """By Ctrl-C, or by a callback without which tuning cannot go on."""
        return self._boundary.fatal is not None

    def step(self) -> Error | None:
        """Gives the library's error, if it has one: the caller may still have an update to make."""
        try:
            with self._boundary.holding_signals(is_live=True):
                status = library.autotune_live_step(self._handle)
                return None if status == Status.OK else last_error(status)
        except Error as error:  # from a callback without which tuning cannot go on
            return error
        finally:
            self._boundary.last_failure = None

    def _ask(self, function: Any) -> dict[str, Any]:
        result = ctypes.c_void_p()
        if (status := function(self._handle, result)) != Status.OK:
            raise last_error(status)
        return take_result(result)

    def result(self) -> dict[str, Any]:
        return self._ask(library.autotune_live_result)

    def end(self) -> dict[str, Any]:
        self._boundary.fatal = None
        try:
            return self._ask(library.autotune_live_end)
        finally:
            self._handle = ctypes.c_void_p()
