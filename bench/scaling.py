#!/usr/bin/env python3
"""What ten times the budget finds, and what ten times the batch costs.

`budget` races the winners of two cold searches. `batch` races one configuration, the winner's
switches with the default kernels, at the usual batch and at ten times that.
"""

import argparse
import re
import tempfile
from pathlib import Path

from contenders import Contender, race, ratio_quartiles

MODELS = ["mlp", "gpt-tiny", "resnet18", "resnet50"]
SWITCHES = ("precision", "compile", "optimizer", "layout")
DEFAULT_BUDGET, FACTOR, MOST_ROUNDS = 60, 10, 400


def serve(args: argparse.Namespace, model: str, mode: str, *flags: str) -> Contender:
    command = [str(args.build / "bench" / "step_server"), f"--model={model}", *flags]
    return Contender(" ".join([model, *flags]), command, {"AUTOTUNE_MODE": mode})


def search(args: argparse.Namespace, model: str, budget: int, db: str) -> Contender:
    """The winner, in a process that holds none of the search's memory."""
    flags = f"--budget={budget}", f"--db={db}"
    searcher = serve(args, model, "auto", *flags)
    searcher.stop()
    result = searcher.greeting
    print(f"{model}: {result['source']}, {result['trials']} trials in {result['search_s']:.0f} s")
    return serve(args, model, "cache-only", *flags)


def settle(args: argparse.Namespace, first: Contender, second: Contender) -> str:
    race([first, second], MOST_ROUNDS, args.seconds)
    low, median, high = ratio_quartiles(first, second)
    return f"{median:.3f} (quartiles {low:.3f}, {high:.3f}; {len(first.turns_ms)} rounds)"


def compare_budgets(args: argparse.Namespace, model: str, folder: str) -> list[Contender]:
    short = search(args, model, DEFAULT_BUDGET, f"{folder}/short.db")
    long = search(args, model, FACTOR * DEFAULT_BUDGET, f"{folder}/long.db")
    print(f"{model}: the short search's step over the long one's: {settle(args, short, long)}")
    return [short, long]


def compare_batches(args: argparse.Namespace, model: str, folder: str) -> list[Contender]:
    tuned = search(args, model, DEFAULT_BUDGET, f"{folder}/short.db")
    config = tuned.greeting["config"]
    pins = [f"--pin={knob}={config[knob]}" for knob in SWITCHES if knob in config]
    batch = int(re.findall(r"batch=(\d+)", tuned.greeting["signature"])[0])
    usual = serve(args, model, "off", *pins)
    large = serve(args, model, "off", *pins, f"--batch={FACTOR * batch}")
    print(f"{model}: the large batch's step over the usual one's: {settle(args, large, usual)}")
    peaks = large.peak_mib(), usual.peak_mib()
    print(f"{model}: its peak RSS: {peaks[0]} over {peaks[1]} MiB, {peaks[0] / peaks[1]:.2f}")
    return [tuned, usual, large]


def main() -> None:
    comparisons = {"budget": compare_budgets, "batch": compare_batches}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="+", choices=comparisons)
    parser.add_argument("--model", action="append", choices=MODELS, help="may be repeated")
    parser.add_argument("--seconds", type=float, default=30, help="for each race")
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    args = parser.parse_args()
    for model in args.model or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            for what in args.what:
                for contender in comparisons[what](args, model, folder):
                    contender.stop()


if __name__ == "__main__":
    main()
