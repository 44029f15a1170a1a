#!/usr/bin/env python3
"""Time models' steps against PyTorch's, in short turns, and print the ratios.

Run it with a Python that has torch. PyTorch's eager configurations race first: fused AdamW with and
without bf16 autocast and, for the ResNets, channels-last. The fastest is then compiled, in each
mode that suits the device. --torch names configurations instead. On a CPU tcmalloc is preloaded.
On a GPU each contender takes all its turns and ends before the next starts, so that each has the
card's whole memory.
"""

import argparse
import ctypes.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch
from contenders import Contender, race, ratio_quartiles
from torch_models import BUILTINS

BENCH = Path(__file__).resolve().parent
MODELS = ["mlp", "gpt-tiny", "resnet18", "resnet50", "gpt2"]
CPU_BATCHES = {"gpt2": 1}  # at its usual batch, a step takes half a minute
SWITCHES = {"amp", "channels-last", "compile", "fused", "tf32"}
QUALIFYING_ROUNDS, QUALIFIERS = 3, 2
ROUNDS_ALONE = 5
TYPES = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "int16": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


def qualify(contenders: list[Contender], places: int) -> list[Contender]:
    """Stops all but the fastest."""
    if len(contenders) <= places:
        return contenders
    race(contenders, QUALIFYING_ROUNDS, 0)
    ranked = sorted(contenders, key=Contender.median_ms)
    for loser in ranked[places:]:
        loser.stop()
    return ranked[:places]


def workload(args: argparse.Namespace) -> list[str]:
    return [f"--model={args.model}", f"--device={args.device}", f"--batch={args.batch}"]


def all_on_pins(args: argparse.Namespace) -> list[str]:
    pins = ["compile=max-autotune", "optimizer=fused"]
    if args.bf16 and has_bf16(args.device, {"avx512_bf16"}):
        pins.append("precision=bf16")
    if BUILTINS[args.model].takes_images:
        pins.append("layout=nhwc")
    return pins


def admit(args: argparse.Namespace, contender: Contender) -> Contender:
    if args.one_at_a_time:
        race([contender], ROUNDS_ALONE, 0)
        contender.stop()
        print(f"{contender.name}: {contender.median_ms():.2f} ms", file=sys.stderr)
    return contender


def start_ours(args: argparse.Namespace, name: str, mode: str, pins: list[str]) -> Contender:
    command = [str(args.build / "bench" / "step_server"), *workload(args)]
    limits = ["precision=fp32"] if args.fp32 else [] if args.bf16 else ["precision!=bf16"]
    command += [f"--pin={pin}" for pin in pins + limits]
    contender = Contender(name, command, {"AUTOTUNE_MODE": mode})
    if contender.greeting["source"] == "search" and contender.greeting["id"]:
        contender.stop()  # from the cache, it holds none of the search's memory
        contender = Contender(name, command, {"AUTOTUNE_MODE": mode})
    return admit(args, contender)


def start_torch(args: argparse.Namespace, switches: list[str]) -> Contender:
    environment = {}
    if args.device == "cpu":
        tcmalloc = ctypes.util.find_library("tcmalloc_minimal")
        if not tcmalloc:
            sys.exit("a fair run needs tcmalloc: apt-get install libtcmalloc-minimal4")
        # Without its own Sleef, conda-forge's torch.compile silently emits scalar code.
        sleef = map(str, Path(sys.prefix, "lib").glob("libsleef.so"))
        environment["LD_PRELOAD"] = " ".join([tcmalloc, *sleef, os.environ.get("LD_PRELOAD", "")])
    command = [sys.executable, str(BENCH / "torch_server.py"), *workload(args), *switches]
    name = f"PyTorch {' '.join(switches) or 'eager fp32'}"
    return admit(args, Contender(name, command, environment))


def has_bf16(device: str, cpu_flags: set[str]) -> bool:
    if device == "cuda":
        return bool(torch.cuda.get_device_capability()[0] >= 8)
    return bool(cpu_flags & {*Path("/proc/cpuinfo").read_text().split()})


def named_switches(text: str) -> list[str]:
    words = [] if text == "eager" else text.split(",")
    for word in words:
        if word.partition("=")[0] not in SWITCHES:
            known = ", ".join(sorted(SWITCHES))
            raise argparse.ArgumentTypeError(f"'{word}' is none of {known}")
    return ["--compile=default" if word == "compile" else f"--{word}" for word in words]


def start_named_peers(args: argparse.Namespace) -> list[Contender]:
    moot = "" if BUILTINS[args.model].takes_images else "--channels-last"
    return [start_torch(args, [each for each in named if each != moot]) for named in args.torch]


def start_fastest_peers(args: argparse.Namespace) -> list[Contender]:
    axes = [
        ["--tf32" if args.device == "cuda" else ""],
        ["--fused", ""] if args.exhaustive else ["--fused"],
        ["", "--amp"] if args.amp else [""],
        ["", "--channels-last"] if BUILTINS[args.model].takes_images else [""],
    ]
    settings = [list(filter(None, each)) for each in itertools.product(*axes)]
    eager = {start_torch(args, switches): switches for switches in settings}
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
    """The best of the whole run so far, since a busy neighbour can halve one reading.

    Matrix units, which peak.c has no loop for, show in a product.
    """
    loops = {}
    if args.device == "cpu":
        loops = json.loads(subprocess.check_output([args.build / "bench" / "peak"]))
    peaks: dict[str, float] = args.peaks
    for each in precisions:
        peaks[each] = max(peaks.get(each, 0), loops.get(each, 0), product_rate(args.device, each))
    return peaks


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    optional = argparse.BooleanOptionalAction
    parser.add_argument(
        "--model",
        dest="models",
        action="append",
        choices=BUILTINS,
        help=f"may be repeated (default: {', '.join(MODELS)})",
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, help="default: the model's")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each model's batch")
    parser.add_argument("--fp32", action="store_true", help="neither side rounds its products")
    parser.add_argument("--bf16", action=optional, default=True, help="on both sides, if native")
    parser.add_argument("--rounds", type=int, default=60, help="of the final race, at most")
    parser.add_argument("--seconds", type=float, default=40, help="after which it starts no more")
    parser.add_argument(
        "--torch",
        action="append",
        type=named_switches,
        metavar="SWITCHES",
        help="skip the sweep: 'eager', or a list such as amp,fused,channels-last,compile[=MODE];"
        " may be repeated",
    )
    parser.add_argument("--amp", action=optional, help="try autocast (default: if bf16 is native)")
    parser.add_argument("--compile", action=optional, default=True, help="try torch.compile")
    parser.add_argument("--exhaustive", action="store_true", help="compile every combination")
    parser.add_argument(
        "--search",
        action=optional,
        default=True,
        help="without it, the step with every switch on stands for the tuned one",
    )
    parser.add_argument("--one-at-a-time", action=optional, help="default: on a GPU")
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build")
    parser.set_defaults(peaks={})
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("quartiles need 2 rounds or more")
    if args.one_at_a_time is None:
        args.one_at_a_time = args.device == "cuda"
    args.bf16 &= not args.fp32
    if args.amp is None and not args.torch and args.bf16:
        args.amp = has_bf16(args.device, {"avx512_bf16", "amx_bf16", "bf16"})
        if not args.amp:
            print("bf16 autocast is skipped: this device has no bf16 instructions (--amp tries it)")
    return args


class Outcome(NamedTuple):
    steps_ms: list[float]  # baseline, every switch on, tuned, PyTorch's best
    ratios: list[float]  # tuned, over every switch on and over PyTorch's best
    shares: list[float]  # of the peak: tuned, PyTorch's best
    peaks_mib: list[int]  # tuned, and the least of PyTorch's
    data_peaks_mib: list[int]


def print_contenders(
    args: argparse.Namespace, contenders: list[Contender]
) -> dict[Contender, float]:
    """Returns each one's share of the peak."""
    flops = BUILTINS[args.model].step_flops(args.batch)
    peaks = measure_peaks(args, sorted({contender.precision for contender in contenders}))
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in peaks.items())
    print(f"{flops / 1e9:.4g} GFLOP a step; the measured peak is {rates}")
    print(f"{'step':>12}  {'of peak':>11}  {'peak RSS':>9}  {'less code':>9}")
    shares = {each: flops / (each.median_ms() / 1e3) / peaks[each.precision] for each in contenders}
    for each in contenders:
        print(
            f"{each.median_ms():9.2f} ms  {shares[each]:6.0%} {each.precision}"
            f"  {each.peak_mib():5} MiB  {each.peak_data_mib():5} MiB  {each.name}"
        )
    return shares


def compare(args: argparse.Namespace) -> Outcome:
    searched = start_ours(args, "autotune tuned", "auto", []) if args.search else None
    baseline = start_ours(args, "autotune baseline", "off", [])
    all_on = start_ours(args, "autotune every switch on", "off", all_on_pins(args))
    peers = start_named_peers(args) if args.torch else start_fastest_peers(args)
    tuned = searched or all_on
    contenders = list(dict.fromkeys([baseline, all_on, tuned, *peers]))
    race(contenders, args.rounds, args.seconds)
    for each in contenders:
        each.stop()

    print(f"{tuned.greeting['signature']} on {tuned.greeting['device']}")
    print(f"PyTorch {torch.__version__}, {len(tuned.turns_ms)} rounds")
    shares = print_contenders(args, contenders)
    best = min(peers, key=lambda peer: ratio_quartiles(peer, tuned)[1])
    for other in (baseline, all_on, best) if searched else (baseline, best):
        low, median, high = ratio_quartiles(other, tuned)
        print(f"{tuned.name} over {other.name}: {median:.2f}x (quartiles {low:.2f}, {high:.2f})")
    print(flush=True)
    return Outcome(
        [each.median_ms() for each in (baseline, all_on, tuned, best)],
        [ratio_quartiles(other, tuned)[1] for other in (all_on, best)],
        [shares[tuned], shares[best]],
        [tuned.peak_mib(), min(peer.peak_mib() for peer in peers)],
        [tuned.peak_data_mib(), min(peer.peak_data_mib() for peer in peers)],
    )


def print_summary(outcomes: dict[str, Outcome]) -> None:
    headings = ["Model", "Baseline", "Every switch on", "Tuned", "PyTorch"]
    headings += ["Over every switch on", "Over PyTorch"]
    headings += ["Of peak: ours, PyTorch's", "Peak RSS: ours, PyTorch's", "Less mapped code"]
    rows = [headings, ["---"] * len(headings)]
    for model, outcome in outcomes.items():
        memory = [outcome.peaks_mib, outcome.data_peaks_mib]
        rows.append(
            [
                f"`{model}`",
                *(f"{ms:.4g} ms" for ms in outcome.steps_ms),
                *(f"{ratio:.2f}x" for ratio in outcome.ratios),
                ", ".join(f"{share:.0%}" for share in outcome.shares),
                *(f"{ours}, {theirs} MiB ({ours / theirs:.0%})" for ours, theirs in memory),
            ]
        )
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()
    for index, other in enumerate(("every switch on", "PyTorch's best")):
        mean = statistics.geometric_mean(outcome.ratios[index] for outcome in outcomes.values())
        print(f"geometric mean of tuned over {other}: {mean:.2f}x")


def main() -> None:
    args = read_arguments()
    outcomes = {}
    for model in args.models or MODELS:
        usual = (CPU_BATCHES if args.device == "cpu" else {}).get(model, BUILTINS[model].batch)
        chosen = {"model": model, "batch": args.batch or max(1, round(args.scale * usual))}
        outcomes[model] = compare(argparse.Namespace(**(vars(args) | chosen)))
    print_summary(outcomes)


if __name__ == "__main__":
    main()
