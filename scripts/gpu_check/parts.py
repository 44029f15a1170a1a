"""Every part by name, and the usual ones in order."""

from collections.abc import Callable
from typing import Any

import building
import correctness
import pytorch
import speed
from job import Part
from speed import Workload

BUILD = "build"
SUITES = ["cudnn", "kernels", "device", "training", "folded_norms", "search", "user_kernel", "gemm"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
LARGE_BATCHES = {"mlp": 4096, "resnet18": 512, "resnet50": 256, "gpt-tiny": 64, "gpt2": 32}
PUBLISHED = ["gpt2", "resnet50"]


def timed(least: int, limit: int, work: Callable[..., None], *arguments: Any) -> Part:
    return Part(lambda job: work(job, *arguments), least, limit)


def untimed(least: int, limit: int, work: Callable[..., None], *arguments: Any) -> Part:
    return timed(least, limit, work, *arguments)._replace(alone=False)


def parts_for(model: str) -> dict[str, Part]:
    usual = Workload(model, budget=15 if model == "mlp" else 60)
    large = Workload(model, LARGE_BATCHES[model])
    racing = "torch" if model == "mlp" else f"torch-{model}"
    peers = pytorch.LARGE_PEERS if model in PUBLISHED else []
    parts = {
        model: timed(usual.budget, usual.budget + 75, speed.search, usual, model != "mlp"),
        f"large-{model}": timed(70, 130, speed.search, large, True),
        f"ops-{model}": timed(10, 60, speed.kernel_times, large),
        f"variants-{model}": timed(40, 100, speed.kernel_times, large, 25),
        racing: timed(60, 470, pytorch.race, usual, model, []),
        f"large-{racing}": timed(40, 240, pytorch.race, large, f"large-{model}", peers),
    }
    if peers:
        parts[f"compile-torch-{model}"] = untimed(60, 180, pytorch.compile_ahead, large)
    return parts


PARTS = {
    BUILD: timed(0, 600, building.build),
    "kernels": untimed(5, 240, correctness.suite, "kernels", *correctness.SMALL),
    "engines": untimed(5, 90, correctness.suite, "cudnn", *correctness.SMALL),
    "passes": untimed(5, 60, correctness.suite, "passes"),
    "fixtures": untimed(5, 40, correctness.fixtures),
    "timers": timed(5, 60, speed.timers),
    "doctor": untimed(30, 300, correctness.doctor),
    **{f"tests-{each}": untimed(15, 240, correctness.suite, each) for each in SUITES},
    "gemm": timed(20, 120, speed.gemm),
    "example": timed(20, 70, speed.example),
    **{f"sanitizer-{each}": untimed(40, 240, correctness.sanitizer, each) for each in SANITIZERS},
    "python": timed(180, 470, pytorch.package),
    **{name: part for model in LARGE_BATCHES for name, part in parts_for(model).items()},
}

GROUPS = {
    "tests": [f"tests-{each}" for each in SUITES],
    "sanitizer": [f"sanitizer-{each}" for each in SANITIZERS],
}


def spelled_out(names: list[str]) -> list[str]:
    return [each for name in names for each in GROUPS.get(name, [name])]


USUAL = spelled_out(
    [
        *("kernels", "engines", "passes", "fixtures", "timers", "mlp"),
        *(
            f"{kind}-{model}"
            for kind in ("large", "compile-torch", "large-torch", "ops")
            for model in PUBLISHED
        ),
        *("tests", "doctor", "gemm", "example", "sanitizer", "resnet18", "gpt-tiny", "torch"),
    ]
)
