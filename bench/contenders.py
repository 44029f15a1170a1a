"""Processes that serve steps, and take short turns so that the machine's drift cancels."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

# A turn has as many steps of each kind as fit these times, up to these counts.
WARM_UP_MS, MOST_WARM_UP = 250, 4
TIMED_MS, MOST_TIMED = 500, 8
SPIN_SECONDS = 0.2  # that the last contender's threads may stay busy
FEWEST_ROUNDS = 5


class Contender:
    """A process that runs a block of steps on request, and sleeps in between."""

    def __init__(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        print(f"starting {name}", file=sys.stderr)
        self.name = name
        self.turns_ms: list[float] = []
        self.last_status = ""
        self.process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.greeting = json.loads(self.read())
        self.precision: str = self.greeting["config"]["precision"]
        # The peak that counts is training's, not the compiler's.
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        self.step_ms = self.run(1)[0]

    def read(self) -> str:
        line: str = self.process.stdout.readline() if self.process.stdout else ""
        return line or sys.exit(f"{self.name} ended with status {self.process.wait()}")

    def run(self, steps: int) -> list[float]:
        print(steps, file=self.process.stdin, flush=True)
        return [float(word) for word in self.read().split()]

    def take_turn(self) -> None:
        warm_up = min(int(WARM_UP_MS / self.step_ms), MOST_WARM_UP)
        timed = max(1, min(int(TIMED_MS / self.step_ms), MOST_TIMED))
        if warm_up < MOST_WARM_UP:
            time.sleep(max(0, SPIN_SECONDS - warm_up * self.step_ms / 1e3))
        self.step_ms = statistics.median(self.run(warm_up + timed)[warm_up:])
        self.turns_ms.append(self.step_ms)

    def median_ms(self) -> float:
        return statistics.median(self.turns_ms)

    def is_running(self) -> bool:
        return self.process.returncode is None

    def status(self) -> str:
        if self.is_running():
            self.last_status = Path(f"/proc/{self.process.pid}/status").read_text()
        return self.last_status

    def status_mib(self, field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", self.status())[0]) // 1024

    def peak_mib(self) -> int:
        return self.status_mib("VmHWM")

    def peak_data_mib(self) -> int:
        """Without mapped libraries, which a CUDA build of PyTorch has far more of."""
        return self.peak_mib() - self.status_mib("RssFile")

    def stop(self) -> None:
        if self.is_running():
            self.status()
            self.process.communicate()


def race(contenders: list[Contender], rounds: int, seconds: float) -> None:
    """Those that have stopped keep the turns that they took."""
    deadline = time.monotonic() + seconds
    contenders = [each for each in contenders if each.is_running()]
    for contender in contenders:
        contender.turns_ms.clear()
    for number in range(rounds if contenders else 0):
        if number >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            contender.take_turn()


def ratio_quartiles(slower: Contender, faster: Contender) -> list[float]:
    pairs = zip(slower.turns_ms, faster.turns_ms, strict=True)
    return statistics.quantiles(a / b for a, b in pairs)
