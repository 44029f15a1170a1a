"""The wall-clock time of a repeated action."""

import time
from collections.abc import Callable
from typing import TypedDict

import torch

_WARM_UP = 10


class Timing(TypedDict):
    total_time: float  # in seconds
    iterations: int
    ms_per_iteration: float
    throughput: float  # in iterations a second


def measure(action: Callable[[], object], device: torch.device, iterations: int) -> Timing:
    if iterations < 1:
        raise ValueError(f"iterations is {iterations}; it must be 1 or more")

    def run(count: int) -> float:
        for _ in range(count):
            action()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    began = run(min(_WARM_UP, max(iterations, 3)))
    seconds = run(iterations) - began
    return Timing(
        total_time=seconds,
        iterations=iterations,
        ms_per_iteration=1e3 * seconds / iterations,
        throughput=iterations / seconds,
    )
