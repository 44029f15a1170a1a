#!/usr/bin/env python3
"""Time mlp's step against PyTorch's, in turns of a dozen steps, and print the ratios.

Run it with a Python that has torch. On a CPU, every combination of bf16 autocast, torch.compile and
fused AdamW is tried, with tcmalloc preloaded. On a GPU, TF32 and fused AdamW are on, and each
compile mode is tried with and without autocast. The fastest stay in the race.
"""

import argparse
import ctypes.util
import functools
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

    @functools.cached_property
    def greeting(self) -> dict[str, str]:
        """Waits until the process is ready."""
        return dict(json.loads(self.read()))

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


def wait_for(contenders: list[Contender]) -> list[Contender]:
    return [contender for contender in contenders if contender.greeting]


def start_ours(args: argparse.Namespace, name: str, mode: str) -> Contender:
    server = str(args.build / "bench" / "step_server")
    command = [server, args.device, str(args.batch), str(WARM_UP + TIMED)]
    return wait_for([Contender(name, command, {"AUTOTUNE_MODE": mode})])[0]


def start_torch(args: argparse.Namespace, switches: list[str]) -> Contender:
    environment = {}
    if args.device == "cpu":
        tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
        if not tcmalloc:
            sys.exit("a fair run needs tcmalloc: apt-get install libtcmalloc-minimal4")
        environment["LD_PRELOAD"] = tcmalloc
    server = [sys.executable, str(BENCH / "torch_server.py")]
    command = [*server, args.device, str(args.batch), str(WARM_UP + TIMED), *switches]
    return Contender(f"PyTorch {' '.join(switches) or 'eager fp32'}", command, environment)


def start_peers(args: argparse.Namespace) -> list[Contender]:
    """Eager fp32 comes first."""
    if args.device == "cpu":
        axes = [["", "--amp"], ["", "--compile=default"], ["", "--fused"]]
        settings = [list(filter(None, each)) for each in itertools.product(*axes)]
        return wait_for([start_torch(args, switches) for switches in settings])
    bases = [["--tf32", "--fused"], ["--tf32", "--fused", "--amp"]]
    modes = [[], ["--compile=default"], ["--compile=reduce-overhead"]]
    settings = [[], *(base + mode for base in bases for mode in modes)]
    peers = wait_for([start_torch(args, switches) for switches in settings])
    for base in bases:  # this mode takes its own timings, so it compiles alone
        peers += wait_for([start_torch(args, [*base, "--compile=max-autotune"])])
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    args = parser.parse_args()
    tuned = start_ours(args, "autotune tuned", "auto")
    baseline = start_ours(args, "autotune baseline", "off")
    peers = start_peers(args)
    eager = peers[0]
    race(peers, QUALIFYING_ROUNDS)
    peers = [eager, *sorted(peers[1:], key=Contender.median_ms)[:QUALIFIERS]]
    race([tuned, baseline, *peers], args.rounds)

    print(f"{tuned.greeting['signature']} on {tuned.greeting['device']}")
    print(f"PyTorch {eager.greeting['torch']}")
    for contender in (tuned, baseline, *peers):
        print(f"{contender.median_ms():8.2f} ms  {contender.name}")
    best = min(peers, key=lambda peer: ratio_quartiles(peer, tuned)[1])
    for slower, faster in ((baseline, tuned), (best, tuned), (eager, baseline)):
        low, median, high = ratio_quartiles(slower, faster)
        print(f"{faster.name} over {slower.name}: {median:.2f}x (quartiles {low:.2f}, {high:.2f})")


if __name__ == "__main__":
    main()
