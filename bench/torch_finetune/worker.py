"""A job in a process of its own, which steps only when it is told to."""

import contextlib
import logging
import multiprocessing
import os
import resource
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .by_hand import DEVICE, Config, set_form
from .jobs import JOBS, Result, Run

ENDLESS = 1_000_000  # steps
WARM_STEPS = 2  # after the first, which hold the compiling for other shapes


class Order(NamedTuple):
    job: str
    environment: Mapping[str, str]
    steps: int = ENDLESS
    is_tuned: bool = False
    config: Config | None = None


class Ending(NamedTuple):
    result: Result
    peak_bytes: int


def _serve(order: Order, parent: Connection) -> None:
    os.environ.update(order.environment)
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning|transformers|torch")
    torch.manual_seed(0)
    changes = dict(order.config or {})  # for the next step
    update = [0.0, 0.0]  # when the optimizer's step began and ended

    def note(edge: int) -> None:
        if "optimizer" in changes:  # only the sweep waits for the device
            torch.get_device_module(DEVICE).synchronize()
            update[edge] = time.perf_counter()

    def begin_update(optimizer: Optimizer, args: Any, kwargs: dict[str, Any]) -> Any:
        """Lightning's closure holds the forward and backward pass."""
        if "optimizer" in changes:
            set_form(optimizer, changes["optimizer"])
        with torch.enable_grad():
            kwargs.get("closure", lambda: None)()
        note(0)
        return args, {}

    if order.config:
        register_optimizer_step_pre_hook(begin_update)
        register_optimizer_step_post_hook(lambda *_: note(1))

    # The others' turns would pass for the framework's own work, in the speedup that is reported.
    clock, waited = time.perf_counter, 0.0
    time.perf_counter = lambda: clock() - waited

    def on_step(loss: float) -> bool:
        nonlocal changes, waited
        began = clock()
        parent.send((loss, update[1] - update[0]))
        goes_on, changes = parent.recv()
        waited += clock() - began
        return bool(goes_on)

    result = JOBS[order.job](Run(order.steps, order.is_tuned, order.config, on_step))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    parent.send(Ending(result, torch.cuda.max_memory_allocated() if DEVICE == "cuda" else peak))


class Worker:
    """It is ready when the first step has run. `seconds` has that with the start of the process,
    then each step, and then the ending."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self.seconds: list[float] = []
        self.updating: list[float] = []  # of each step's seconds, if it was set by hand
        self.losses: list[float] = []
        self._take_step()

    def _wait(self) -> Any:
        began = time.perf_counter()
        answer = self._pipe.recv()
        self.seconds.append(time.perf_counter() - began)
        return answer

    def _take_step(self) -> None:
        loss, updating = self._wait()
        self.losses.append(loss)
        self.updating.append(updating)

    def step(self, form: str | None) -> None:
        """One that was set by hand can change its optimizer's form."""
        self._pipe.send((True, {"optimizer": form} if form else {}))
        self._take_step()

    def end(self) -> Ending:
        self._pipe.send((False, {}))
        ending: Ending = self._wait()
        return ending


@contextlib.contextmanager
def _working(order: Order) -> Iterator[Worker]:
    context: Any = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(order, theirs))
    process.start()
    theirs.close()
    try:
        yield Worker(ours)
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def in_turns(orders: list[Order], steps: int, forms: Sequence[str] = ()) -> Iterator[list[Worker]]:
    """Each makes `steps` after its first. They take turns at each batch, and to go first, so that
    the machine's drift favours none. The `forms` of the optimizer follow one another."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_working(order)) for order in orders]
        for turn in range(steps):
            for worker in workers[:: 1 if turn % 2 else -1]:
                worker.step(forms[turn % len(forms)] if forms else None)
        yield workers
