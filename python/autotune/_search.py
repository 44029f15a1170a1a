"""autotune_search(), for a workload that is written in Python."""

import ctypes
from typing import Any

from autotune._boundary import Boundary
from autotune._library import Status, library
from autotune._workload import Binding, Request, Workload, last_error, take_result


def search(workload: Workload, request: Request) -> dict[str, Any]:
    """Gives the result's JSON. If the baseline raises an exception, so does this."""
    boundary, result = Boundary(), ctypes.c_void_p()
    binding = Binding(workload, request, boundary)
    try:
        with boundary.holding_signals():
            status = library.autotune_search(binding.work, binding.options, result)
            found = take_result(result) if status == Status.OK else None
        if found is not None:
            return found
        if status == Status.WORKLOAD and boundary.last_failure:
            raise boundary.last_failure
        raise last_error(status)
    finally:
        boundary.last_failure = None  # its traceback leads back to the workload
