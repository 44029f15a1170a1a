"""Every configuration, set by hand, in turns with the untuned step."""

import json
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path

from .by_hand import Config, configurations
from .worker import WARM_STEPS, Order, in_turns

AT_ONCE = 4  # processes beside the untuned one
HOPELESS = 1.4  # times the untuned step: a count of threads that is so slow is not compiled for


def describe(config: Config) -> str:
    return " ".join(f"{knob}={value}" for knob, value in config.items())


def _heat(
    plain: Order, configs: list[Config], forms: list[str], steps: int
) -> Iterator[tuple[Config, float]]:
    """Each with its share of the untuned time. The optimizer's step is timed apart, so one process
    and one compilation serve all its forms, and the rest of each step is a sample for all."""
    orders = [plain, *(plain._replace(config=config) for config in configs)]
    with in_turns(orders, WARM_STEPS + steps * len(forms), forms) as (untuned, *workers):
        timed = range(1 + WARM_STEPS, len(untuned.seconds))
    for config, own in zip(configs, workers, strict=True):
        for place, form in enumerate(forms):
            update = statistics.median(own.updating[1 + place :: len(forms)])
            shares = (
                (own.seconds[i] - own.updating[i] + update) / untuned.seconds[i] for i in timed
            )
            yield {**config, "optimizer": form}, statistics.median(shares)


def sweep(plain: Order, space: Mapping[str, list[str]], steps: int, kept: Path) -> list[Config]:
    """Fastest first, each with its optimizer's best form. What `kept` holds is not timed again."""
    shares: dict[str, float] = json.loads(kept.read_text()) if kept.exists() else {}
    forms = space["optimizer"]
    passes = configurations({**space, "optimizer": forms[:1]})

    def share(config: Config) -> float:
        return shares[describe(config)]

    def variants(config: Config) -> list[Config]:
        return [{**config, "optimizer": form} for form in forms]

    def is_timed(config: Config) -> bool:
        return shares.keys() >= set(map(describe, variants(config)))

    def is_hopeless(config: Config) -> bool:
        if config["compile"] == "eager" or config["threads"] == space["threads"][0]:
            return False
        return shares.get(describe({**config, "compile": "eager"}), 0) > HOPELESS

    for is_eager in (True, False):
        group = (each for each in passes if (each["compile"] == "eager") == is_eager)
        left = [each for each in group if not is_timed(each) and not is_hopeless(each)]
        for first in range(0, len(left), AT_ONCE):
            for config, found in _heat(plain, left[first : first + AT_ONCE], forms, steps):
                shares[describe(config)] = found
                print(f"  {describe(config)}: {1 / found:.3f}x", flush=True)
            kept.write_text(json.dumps(shares, indent=1))
    return sorted((min(variants(each), key=share) for each in passes if is_timed(each)), key=share)
