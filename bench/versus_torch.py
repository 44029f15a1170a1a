#!/usr/bin/env python3
"""Time a model's step against PyTorch's, in short turns, and print the ratios.

Run it with a Python that has torch. PyTorch's eager configurations race first: fused AdamW with and
without bf16 autocast and, for the ResNets, channels-last. The fastest is then compiled, in each
mode that suits the device. On a CPU tcmalloc is preloaded, and on a GPU TF32 is on.
"""

import argparse
import ctypes.util
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import torch
from torch_models import BUILTINS

BENCH = Path(__file__).resolve().parent
# A turn has as many steps of each kind as fit these times, up to these counts.
WARM_UP_MS, MOST_WARM_UP = 250, 4
TIMED_MS, MOST_TIMED = 500, 8
SPIN_SECONDS = 0.2  # that the last contender's threads may stay busy
QUALIFYING_ROUNDS, QUALIFIERS, FEWEST_ROUNDS = 3, 3, 5
TYPES = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


class Contender:
    """A process that runs a block of steps on request, and sleeps in between."""

    def __init__(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        print(f"starting {name}", file=sys.stderr)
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

    def peak_mib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024

    def stop(self) -> None:
        self.process.communicate()


def race(contenders: list[Contender], rounds: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for contender in contenders:
        contender.turns_ms.clear()
    for number in range(rounds):
        if number >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            contender.take_turn()


def qualify(contenders: list[Contender], places: int) -> list[Contender]:
    """Stops all but the fastest."""
    if len(contenders) <= places:
        return contenders
    race(contenders, QUALIFYING_ROUNDS, 0)
    ranked = sorted(contenders, key=Contender.median_ms)
    for loser in ranked[places:]:
        loser.stop()
    return ranked[:places]


def ratio_quartiles(slower: Contender, faster: Contender) -> list[float]:
    pairs = zip(slower.turns_ms, faster.turns_ms, strict=True)
    return statistics.quantiles(a / b for a, b in pairs)


def workload(args: argparse.Namespace) -> list[str]:
    return [f"--model={args.model}", f"--device={args.device}", f"--batch={args.batch}"]


def start_ours(args: argparse.Namespace, name: str, mode: str) -> Contender:
    command = [str(args.build / "bench" / "step_server"), *workload(args)]
    contender = Contender(name, command, {"AUTOTUNE_MODE": mode})
    if contender.greeting["source"] == "search" and contender.greeting["id"]:
        contender.stop()  # from the cache, it holds none of the search's memory
        contender = Contender(name, command, {"AUTOTUNE_MODE": mode})
    return contender


def start_torch(args: argparse.Namespace, switches: list[str]) -> Contender:
    environment = {}
    if args.device == "cpu":
        tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
        if not tcmalloc:
            sys.exit("a fair run needs tcmalloc: apt-get install libtcmalloc-minimal4")
        environment["LD_PRELOAD"] = f"{tcmalloc} {os.environ.get('LD_PRELOAD', '')}".strip()
    command = [sys.executable, str(BENCH / "torch_server.py"), *workload(args), *switches]
    return Contender(f"PyTorch {' '.join(switches) or 'eager fp32'}", command, environment)


def has_bf16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported())
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & {*Path("/proc/cpuinfo").read_text().split()})


def start_peers(args: argparse.Namespace) -> list[Contender]:
    """PyTorch's fastest configurations, plain eager fp32 aside."""
    axes = [
        ["--tf32" if args.device == "cuda" else ""],
        ["--fused", ""] if args.exhaustive else ["--fused"],
        ["", "--amp"] if args.amp else [""],
        ["", "--channels-last"] if BUILTINS[args.model].takes_images else [""],
    ]
    settings = [list(filter(None, each)) for each in itertools.product(*axes)]
    eager = {start_torch(args, switches): switches for switches in settings if switches}
    peers = qualify(list(eager), 1)
    modes = ["default", "reduce-overhead", "max-autotune"] if args.device == "cuda" else ["default"]
    bases = settings if args.exhaustive else [eager[peers[0]]]
    for switches, mode in itertools.product(bases, modes if args.compile else []):
        peers = qualify([*peers, start_torch(args, [*switches, f"--compile={mode}"])], QUALIFIERS)
    return peers


def product_rate(device: str, precision: str) -> float:
    """The best FLOP/s of a large matrix product."""
    size = 8192 if device == "cuda" else 1024
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    matrix = torch.randn(size, size, device=device, dtype=TYPES[precision])
    result = torch.empty_like(matrix)
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        torch.mm(matrix, matrix, out=result)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


def measure_peaks(args: argparse.Namespace, precisions: Iterable[str]) -> dict[str, float]:
    """Matrix units, which peak.c has no loop for, show in a product."""
    loops = {}
    if args.device == "cpu":
        loops = json.loads(subprocess.check_output([args.build / "bench" / "peak"]))
    return {each: max(loops.get(each, 0), product_rate(args.device, each)) for each in precisions}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    optional = argparse.BooleanOptionalAction
    parser.add_argument("--model", choices=BUILTINS, default="mlp")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, help="default: the model's")
    parser.add_argument("--rounds", type=int, default=60, help="of the final race, at most")
    parser.add_argument("--seconds", type=float, default=45, help="after which it starts no more")
    parser.add_argument("--amp", action=optional, help="try autocast (default: if bf16 is native)")
    parser.add_argument("--compile", action=optional, default=True, help="try torch.compile")
    parser.add_argument("--exhaustive", action="store_true", help="compile every combination")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    args = parser.parse_args()
    args.batch = args.batch or BUILTINS[args.model].batch
    if args.rounds < 2:
        parser.error("quartiles need 2 rounds or more")
    if args.amp is None:
        args.amp = has_bf16(args.device)
        if not args.amp:
            print("bf16 autocast is skipped: this device has no bf16 instructions (--amp tries it)")
    return args


def print_table(args: argparse.Namespace, contenders: list[Contender]) -> None:
    flops = BUILTINS[args.model].step_flops(args.batch)
    peaks = measure_peaks(args, sorted({contender.precision for contender in contenders}))
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in peaks.items())
    print(f"{flops / 1e9:.4g} GFLOP a step; the measured peak is {rates}")
    print(f"{'step':>12}  {'of peak':>11}  {'peak RSS':>9}")
    for each in contenders:
        share = flops / (each.median_ms() / 1e3) / peaks[each.precision]
        print(
            f"{each.median_ms():9.2f} ms  {share:6.0%} {each.precision}"
            f"  {each.peak_mib():5} MiB  {each.name}"
        )


def main() -> None:
    args = read_arguments()
    tuned = start_ours(args, "autotune tuned", "auto")
    baseline = start_ours(args, "autotune baseline", "off")
    eager = start_torch(args, [])
    peers = [eager, *start_peers(args)]
    race([tuned, baseline, *peers], args.rounds, args.seconds)

    print(f"{tuned.greeting['signature']} on {tuned.greeting['device']}")
    print(f"PyTorch {torch.__version__}, {len(tuned.turns_ms)} rounds")
    print_table(args, [tuned, baseline, *peers])
    best = min(peers, key=lambda peer: ratio_quartiles(peer, tuned)[1])
    for slower, faster in ((baseline, tuned), (best, tuned), (eager, baseline)):
        low, median, high = ratio_quartiles(slower, faster)
        print(f"{faster.name} over {slower.name}: {median:.2f}x (quartiles {low:.2f}, {high:.2f})")


if __name__ == "__main__":
    main()
