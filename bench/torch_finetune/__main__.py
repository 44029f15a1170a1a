"""Fine-tunes three public models, untuned and tuned, and sweeps the same knobs by hand.

With the package, transformers, accelerate, lightning and timm installed, in bench/:

    python -m torch_finetune                  # distilgpt2, resnet18 and bert
    python -m torch_finetune bert --seconds 30 --pin compile=eager,threads=2

Every run is a process of its own, and sees the same batches. The untuned run and a tuned one, with
empty caches, take turns at each batch. At the end so do the untuned step, a rerun of ours and the
sweep's best."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from .by_hand import Config, space_of
from .jobs import JOBS
from .sweep import describe, sweep
from .worker import WARM_STEPS, Order, in_turns

FINALISTS = 2
SAMPLED_STEPS = 10
RACES = 3  # since two processes of one configuration may differ by 3% for as long as they run
WINDOWS = 10  # of the loss curve


def tell(order: Order, words: str) -> None:
    print(f"{order.job}: {words}", flush=True)


def seconds_of_a_step(plain: Order) -> float:
    """This also downloads the model, and warms the file cache."""
    with in_turns([plain], WARM_STEPS + SAMPLED_STEPS) as [worker]:
        return statistics.mean(worker.seconds[-SAMPLED_STEPS:])


def loss_gap(plain: list[float], tuned: list[float]) -> float:
    """The largest between the curves' means over a window, as a share of the untuned one's."""
    width = max(len(plain) // WINDOWS, 1)
    starts = range(0, len(plain) - width + 1, width)
    return max(abs(sum(tuned[i : i + width]) / sum(plain[i : i + width]) - 1) for i in starts)


def run_first(plain: Order, first: Order) -> dict[str, Any]:
    """Gives the tuned run's result."""
    with in_turns([plain._replace(steps=first.steps), first], first.steps - 1) as (untuned, tuned):
        peak, (result, tuned_peak) = untuned.end().peak_bytes, tuned.end()
    assert result
    seconds = sum(untuned.seconds)
    tell(first, f"{first.steps} steps, {result['verdict']}, on {describe(result['config'])}")
    tell(first, f"the first run took {sum(tuned.seconds) / seconds:.3f} of {seconds:.0f} s")
    tell(first, f"its memory peaked at {tuned_peak / peak:.2f} times {peak >> 20} MiB")
    tell(first, f"its loss curve is within {loss_gap(untuned.losses, tuned.losses):.2%}")
    return result


def race(orders: list[Order], rounds: int) -> list[float]:
    """Each one's time as a share of the first's: the median over batches."""
    with in_turns(orders, WARM_STEPS + rounds) as workers:
        times = [worker.seconds[-rounds:] for worker in workers]
    return [statistics.median(a / b for a, b in zip(own, times[0], strict=True)) for own in times]


def compare(job: str, given: argparse.Namespace, folder: Path) -> None:
    kept, space = given.keep or folder, space_of(job == "resnet18", given.pin)
    plain = Order(job, {"TORCHINDUCTOR_CACHE_DIR": f"{kept}/inductor"})
    best: list[Config] = []
    if given.sweep_steps:
        best = sweep(plain, space, given.sweep_steps, kept / f"{job}.json")[:FINALISTS]
    if not given.seconds:
        return
    ours = {
        "TORCHINDUCTOR_CACHE_DIR": f"{folder}/ours",
        "AUTOTUNE_DB": given.db or f"{folder}/cache.db",
        "AUTOTUNE_PIN": given.pin,
    }
    steps = round(given.seconds / seconds_of_a_step(plain))
    result = run_first(plain, Order(job, ours, steps, is_tuned=True))
    rerun = Order(job, {**ours, "AUTOTUNE_MODE": "cache-only"}, is_tuned=True)
    by_hand = [plain._replace(config=config) for config in best]
    races = [race([plain, rerun, *by_hand], given.rounds) for _ in range(RACES)]
    _, settled, *rivals = map(statistics.geometric_mean, zip(*races, strict=True))
    tell(plain, f"it reported {result['speedup'] or 1:.3f}x; from outside it is {1 / settled:.3f}x")
    for config, share in zip(best, rivals, strict=True):
        tell(plain, f"{describe(config)}: {1 / share:.3f}x; we take {settled / share:.3f} of it")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    add("--seconds", type=float, default=600, help="of the untuned run; 0 only sweeps")
    add("--pin", default="", help="narrows both the tuning and the sweep")
    add("--sweep-steps", type=int, default=4, help="of each configuration; 0 for no sweep")
    add("--rounds", type=int, default=12, help="of each final race")
    add("--keep", type=Path, help="a folder for the sweep, which a later run goes on from")
    add("--db", help="keep the answers in this cache")
    given = parser.parse_args()
    if unknown := set(given.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}; use {', '.join(JOBS)}")
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    for job in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            compare(job, given, Path(folder))


if __name__ == "__main__":
    main()
