"""The parts that time our own steps."""

import json
from typing import Any, NamedTuple

from correctness import need_cudnn
from job import Job, Skipped

TIMERS_AGREE_WITHIN = 0.05


class Workload(NamedTuple):
    model: str
    batch: int | None = None  # the model's own
    budget: int = 60

    def as_run(self, job: Job) -> "Workload":
        """On the doubles only the smallest step is quick enough."""
        if self.model.startswith("resnet"):
            need_cudnn(job)
        return Workload("mlp", 1, 5) if job.site.rehearsal else self

    def options(self) -> list[str]:
        return ["--device=cuda", *([f"--batch={self.batch}"] if self.batch else [])]

    def all_on(self) -> list[str]:
        pins = ["precision=bf16", "compile=max-autotune", "optimizer=fused"]
        pins += ["layout=nhwc"] if self.model.startswith("resnet") else []
        return [f"--model={self.model}", "--no-tune", *(f"--pin={each}" for each in pins)]


def judge_search(job: Job, tuning: dict[str, Any], must_gain: bool) -> None:
    config = tuning["config"]
    switches = [config[knob] for knob in ("precision", "compile", "optimizer")]
    job.figures.append(
        f"{tuning['signature']}: {tuning['baseline_ms']} ms to {tuning['best_ms']} ms,"
        f" {tuning['speedup']:.2f}x, with {', '.join(switches)};"
        f" {tuning['trials']} trials in {tuning['search_s']:.1f} s"
    )
    if must_gain:
        gained = tuning["speedup_ci"][0] > 1 and config["precision"] != "fp32"
        job.expect(gained, "the search kept fp32 or found no gain, where bf16 must give one")


def search(job: Job, asked: Workload, must_gain: bool) -> None:
    """Tunes and trains, and then trains to the same weights from the cache."""
    work = asked.as_run(job)
    programs = job.site.build / "bin"
    train = [programs / "autotune", "train", work.model, *work.options(), "--json"]
    train += [f"--budget={work.budget}", f"--steps={2 if job.site.rehearsal else 10}"]
    first = job.ask(*train, AUTOTUNE_MODE="retune", AUTOTUNE_LOG="info")
    judge_search(job, first["tuning"], must_gain and not job.site.rehearsal)
    for view in ("inspect", "trials"):
        job.run(programs / "autotune-db", view, first["tuning"]["id"])
    again = job.ask(*train, AUTOTUNE_MODE="cache-only")
    job.expect(again["tuning"]["source"] == "cache", "the rerun did not come from the cache")
    job.expect(again["weights_hash"] == first["weights_hash"], "the rerun gave other weights")


def kernel_times(job: Job, asked: Workload, variant_seconds: int = 0) -> None:
    work = asked.as_run(job)
    kept = job.site.kept / f"{'variants' if variant_seconds else 'ops'}-{asked.model}.jsonl"
    seconds = min(variant_seconds, 1) if job.site.rehearsal else variant_seconds
    more = [f"--seconds={seconds}"] if seconds else []
    job.run(
        job.site.build / "bench/kernel_times", *work.options(), *work.all_on(), *more, into=kept
    )
    step, *rows = map(json.loads, kept.read_text().splitlines())
    job.figures.append(
        f"{work.model} at batch {work.batch} with every switch on: {step['step_ms']} ms by"
        f" {step['timer']}; {step['set_up_s']:.1f} s to set up, {step['audit_s']:.1f} s to audit"
    )
    job.say(f"{row['ms']:9.3f} ms {row['calls']:3} x {row['op']}" for row in rows if "calls" in row)


def judge_timers(job: Job, mode: str, medians: dict[str, float]) -> None:
    readings = ", ".join(f"{name} {ms:.4g} ms" for name, ms in medians.items())
    job.figures.append(f"{mode}: {readings}")
    if "cupti" not in medians:
        job.expect(False, "CUPTI does not trace here")
    else:
        apart = abs(medians["cupti"] / medians["events"] - 1)
        job.expect(apart <= TIMERS_AGREE_WITHIN, f"CUPTI and events are {apart:.0%} apart")


def timers(job: Job) -> None:
    """On a step that is long beside its launches, which the two count differently."""
    work = Workload("mlp", 16384).as_run(job)
    for mode in ["eager"] if job.site.rehearsal else ["eager", "reduce-overhead"]:
        command = [job.site.build / "bench/timers", *work.options(), "--no-tune"]
        judge_timers(job, mode, job.ask(*command, f"--pin=compile={mode}"))


def gemm(job: Job) -> None:
    side, batch = (32, 1) if job.site.rehearsal else (4096, 128)
    shapes = job.site.work / "shapes.csv"
    shapes.write_text(
        "".join(
            f"GemmAndBiasTunableOp_{kind}_TN,tn_{side}_{batch}_{side}\n"
            f"GemmStridedBatchedTunableOp_{kind}_NN,nn_64_32_32_B_{side // 8}\n"
            for kind in ("float", "tf32", "BFloat16", "Half")
        )
    )
    tune = [job.site.build / "bin/autotune", "gemm", shapes, "--device=cuda", "--budget=5"]
    job.run(*tune, AUTOTUNE_MODE="retune")
    if not job.site.rehearsal:
        job.run(job.site.build / "bench/gemm_overhead", "cuda")


def example(job: Job) -> None:
    build = job.site.build
    trainer: list[object] = [build / "tests/cuda_trainer_on_doubles", 33, 100]
    if not job.site.rehearsal:
        if "NVCC-NOTFOUND" in (build / "CMakeCache.txt").read_text():
            raise Skipped("there is no nvcc")
        job.run("cmake", "--build", build, "--target", "cuda_trainer")
        trainer = [build / "examples/cuda_trainer"]
    job.run(*trainer, AUTOTUNE_MODE="retune", AUTOTUNE_BUDGET="20")
    job.run(*trainer, AUTOTUNE_BUDGET="20")
