#!/usr/bin/env python3
"""Time mlp's step against PyTorch's, in turns of a dozen steps, and print the ratios.

Run it with a Python that has torch. Every combination of bf16 autocast, torch.compile and fused
AdamW is tried, with tcmalloc preloaded; the fastest stay in the race.
"""

import argparse
import ctypes.util
import itertools
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
WARM_UP, TIMED = 4, 8  # steps of each turn
QUALIFYING_ROUNDS, QUALIFIERS = 3, 3


class Contender:
    """A process that runs a block of steps on request, and sleeps in between."""

    def __init__(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        self.name = name
        self.turns_ms: list[float] = []
        self.process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.greeting = json.loads(self.read())

    def read(self) -> str:
        line: str = self.process.stdout.readline() if self.process.stdout else ""
        return line or sys.exit(f"{self.name} ended with status {self.process.wait()}")

    def take_turn(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.turns_ms.append(statistics.median(map(float, self.read().split()[WARM_UP:])))

    def median_ms(self) -> float:
        return statistics.median(self.turns_ms)


def race(contenders: list[Contender], rounds: int) -> None:
    for contender in contenders:
        contender.turns_ms.clear()
    for number in range(rounds):
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            contender.take_turn()


def ratio_quartiles(slower: Contender, faster: Contender) -> list[float]:
    pairs = zip(slower.turns_ms, faster.turns_ms, strict=True)
    return statistics.quantiles(a / b for a, b in pairs)


def start_ours(name: str, mode: str) -> Contender:
    server = BENCH.parent / "build" / "bench" / "step_server"
    return Contender(name, [str(server), "mlp", str(WARM_UP + TIMED)], {"AUTOTUNE_MODE": mode})


def start_torch() -> list[Contender]:
    """Eager fp32 comes first."""
    tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
    if not tcmalloc:
        sys.exit("a fair run needs tcmalloc: apt-get install libtcmalloc-minimal4")
    server = [sys.executable, str(BENCH / "torch_server.py"), str(WARM_UP + TIMED)]
    return [
        Contender(
            f"PyTorch {' '.join(switches) or 'eager fp32'}",
            [*server, *switches],
            {"LD_PRELOAD": tcmalloc},
        )
        for count in range(4)
        for switches in itertools.combinations(("--amp", "--compile", "--fused"), count)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    args = parser.parse_args()
    tuned = start_ours("autotune tuned", "auto")
    baseline = start_ours("autotune baseline", "off")
    peers = start_torch()
    eager = peers[0]
    race(peers, QUALIFYING_ROUNDS)
    peers = [eager, *sorted(peers[1:], key=Contender.median_ms)[:QUALIFIERS]]
    race([tuned, baseline, *peers], args.rounds)

    print(f"mlp on {tuned.greeting['device']}; PyTorch {eager.greeting['torch']}")
    for contender in (tuned, baseline, *peers):
        print(f"{contender.median_ms():8.2f} ms  {contender.name}")
    best = min(peers, key=lambda peer: ratio_quartiles(peer, tuned)[1])
    for slower, faster in ((baseline, tuned), (best, tuned), (eager, baseline)):
        low, median, high = ratio_quartiles(slower, faster)
        print(f"{faster.name} over {slower.name}: {median:.2f}x (quartiles {low:.2f}, {high:.2f})")


if __name__ == "__main__":
    main()
