"""Plants bugs in a PyTorch trainer's fast path, and counts what the check lets through.

With the package installed and autotune-db on the PATH, in bench/:

    python -m torch_mutation bugs
    python -m torch_mutation correct --seeds 200

The default budget holds 3,000 steps of 20 ms, or 60 of 2 s. The search's effort follows from that
count, so step and budget are scaled together here, and nobody waits for 2 s steps."""

import argparse
import collections
import functools
import itertools
import multiprocessing
import os
from collections.abc import Iterator

import torch
import torch._dynamo  # or each job's first optimizer spends seconds on it

from .bugs import Bug
from .effect import distances, times_rounding
from .verdict import Case, Verdict, judge

Judged = Iterator[tuple[Case, Verdict]]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["bugs", "correct"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--precision", nargs="+", choices=["fp32", "bf16"], default=["fp32", "bf16"]
    )
    parser.add_argument("--budget-steps", nargs="+", type=int, default=[3000, 60])
    parser.add_argument("--only", nargs="+", choices=Bug.__members__, metavar="BUG")
    parser.add_argument("--step-ms", type=float, default=100, help="more, on a busy machine")
    parser.add_argument("--jobs", type=int, default=4, help="steps mostly sleep")
    return parser.parse_args()


def classify(case: Case, verdict: Verdict) -> str:
    if case.bug is None:
        return verdict.outcome
    is_large = times_rounding(case.seed, case.precision, case.bug) > 1
    return f"{'above' if is_large else 'within'} rounding and {verdict.outcome}"


def report(judged: Judged) -> None:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case, verdict in judged:
        setting = f"{case.precision}, {case.budget_steps} steps"
        counts[setting][classify(case, verdict)] += 1
        what = "correct"
        if case.bug:
            size = times_rounding(case.seed, case.precision, case.bug)
            what = f"{case.bug.name} ({size:.2g} x rounding)"
        print(f"{what}, {setting}, seed {case.seed}:", *verdict, flush=True)
    for setting, outcomes in counts.items():
        print(f"{setting}:", ", ".join(f"{n} {outcome}" for outcome, n in sorted(outcomes.items())))


def main() -> None:
    given = read_arguments()
    os.environ["AUTOTUNE_TOTAL_BUDGET"] = "1e9"  # each process makes many searches
    torch.set_num_threads(1)
    bugs = [None] if given.what == "correct" else [Bug[n] for n in given.only or Bug.__members__]
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    cases = [
        Case(bug, precision, steps, seed)
        for seed, bug, precision, steps in itertools.product(
            seeds, bugs, given.precision, given.budget_steps
        )
    ]
    work = functools.partial(judge, step_seconds=1e-3 * given.step_ms)
    # Forked before the first step, since PyTorch's threads do not survive a fork.
    with multiprocessing.get_context("fork").Pool(given.jobs) as pool:
        report(zip(cases, pool.imap(work, cases), strict=True))
    for precision in ("fp64", *given.precision):
        first, last = distances(seeds[0], precision, None).tolist()
        print(f"correct {precision} moves the update by {first:.2g}, and over 16 steps {last:.2g}")


if __name__ == "__main__":
    main()
