"""One part at work: the commands that it runs, its log, and its time limit."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))


@dataclass
class Site:
    """What the parts of one call share."""

    build: Path
    work: Path
    rehearsal: bool
    deadline: float

    @property
    def kept(self) -> Path:
        """What is put here goes to DIR, and comes back for the next call."""
        return self.work / "kept"

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def stop(self) -> None:
        self.deadline = 0

    def environment(self) -> dict[str, str]:
        ours = {
            "AUTOTUNE_DB": str(self.work / "cache.db"),
            "XDG_CACHE_HOME": str(self.build / "gpu-check-code"),
            "PYTHONUNBUFFERED": "1",
        }
        if sys.prefix != sys.base_prefix:  # NVIDIA's wheels may be there, though it is not active
            ours["VIRTUAL_ENV"] = sys.prefix
        if self.rehearsal:
            ours["LD_LIBRARY_PATH"] = str(self.build / "tests/doubles")
            ours["CUDA_VISIBLE_DEVICES"] = "0"
        settings = ("AUTOTUNE_MODE", "AUTOTUNE_PIN", "AUTOTUNE_BUDGET")
        return {name: value for name, value in os.environ.items() if name not in settings} | ours


class Skipped(Exception):
    """This machine cannot run the part."""


class Failed(Exception):
    """The part cannot go on."""


class Unfinished(Exception):
    """The call ended before the part had used its own time."""


def descendants(ancestor: int) -> list[int]:
    """Test runners start sessions of their own, which a signal to the group would miss."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(stat.read_text(errors="replace").rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [ancestor]
    for each in found:
        found += children.get(each, [])
    return found


def kill(process: subprocess.Popen[str]) -> None:
    for each in descendants(process.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)


class Job:
    def __init__(self, site: Site, limit: float, has_passed: Callable[[str], bool]) -> None:
        self.site = site
        self.has_passed = has_passed
        self.began = time.monotonic()
        self.deadline = self.began + limit
        self.log: list[str] = []
        self.faults: list[str] = []
        self.figures: list[str] = []

    def seconds(self) -> float:
        return time.monotonic() - self.began

    def say(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.log.append(f"{self.seconds():6.1f} {line.rstrip()}")

    def expect(self, holds: bool, fault: str) -> None:
        if not holds:
            self.faults.append(fault)
            self.say([f"FAILED: {fault}"])

    def wait(self, process: subprocess.Popen[str]) -> int:
        while time.monotonic() < min(self.deadline, self.site.deadline):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
        kill(process)
        raise Failed("out of time") if self.deadline <= self.site.deadline else Unfinished()

    def status_of(
        self, *command: object, into: Path | None = None, within: Path = ROOT, **settings: str
    ) -> int:
        """Output goes to the log, or `into` a file. `settings` join the environment."""
        words = [str(word) for word in command]
        shown = shlex.join([*(f"{name}={value}" for name, value in settings.items()), *words])
        self.say([f"$ {shown}".replace(f"{self.site.build}/", "")])
        with open(into, "w") if into else contextlib.nullcontext(subprocess.PIPE) as output:
            process = subprocess.Popen(
                words,
                cwd=within,
                env=self.site.environment() | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE if into else subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        messages = process.stderr if into else process.stdout
        reader = threading.Thread(target=self.say, args=[messages], daemon=True)
        reader.start()
        try:
            return self.wait(process)
        finally:
            with contextlib.suppress(ProcessLookupError):  # nothing may stay to share the GPU
                os.killpg(process.pid, signal.SIGKILL)
            reader.join(0.5)

    def run(
        self, *command: object, into: Path | None = None, within: Path = ROOT, **settings: str
    ) -> bool:
        """A failure fails the part, which still goes on."""
        status = self.status_of(*command, into=into, within=within, **settings)
        self.expect(status == 0, f"{Path(str(command[0])).name} ended with status {status}")
        return status == 0

    def ask(self, *command: object, **settings: str) -> Any:
        """Returns the JSON that a command prints."""
        with tempfile.NamedTemporaryFile(dir=self.site.work) as answer:
            if not self.run(*command, into=Path(answer.name), within=ROOT, **settings):
                raise Failed(self.faults.pop())
            text = Path(answer.name).read_text()
        self.say([json.dumps(json.loads(text))])
        return json.loads(text)


class Part(NamedTuple):
    work: Callable[[Job], None]
    least: float  # seconds, with fewer of which it is not worth starting
    limit: float
    alone: bool = True  # it times something, so nothing else may run
