"""The parts that need PyTorch."""

import importlib.util
import os
import sys

from job import ROOT, Job, Skipped
from speed import Workload

# Compiling every mode of a large model would take a whole loan, and CUDA Graphs save it nothing.
EAGER = "tf32,fused,amp,channels-last"
LARGE_PEERS = [f"--torch={EAGER}", f"--torch={EAGER},compile"]


def need_torch(job: Job) -> None:
    if job.site.rehearsal:
        raise Skipped("PyTorch cannot run on the doubles")
    if not importlib.util.find_spec("torch"):
        raise Skipped("python3 has no PyTorch")


def compiler_cache(job: Job, work: Workload) -> dict[str, str]:
    return {"TORCHINDUCTOR_CACHE_DIR": str(job.site.build / f"inductor-{work.model}")}


def compile_ahead(job: Job, work: Workload) -> None:
    """Fills torch.compile's cache, while other parts use the other cores."""
    need_torch(job)
    switches = ["--tf32", "--fused", "--amp", "--compile=default"]
    switches += ["--channels-last"] if work.model.startswith("resnet") else []
    server = [sys.executable, "bench/torch_server.py", f"--model={work.model}", *work.options()]
    cache = compiler_cache(job, work)
    try:
        job.run(*server, *switches, into=None, within=ROOT, **cache)
    finally:  # it timed its kernels' settings on a shared GPU, so it must time them again
        for choice in ROOT.joinpath(*cache.values()).rglob("*.best_config"):
            choice.unlink()


def race(job: Job, work: Workload, search_part: str, peers: list[str]) -> None:
    """If the search has not passed, our side is the step with every switch on."""
    need_torch(job)
    kept = job.site.kept / f"torch-{search_part}.txt"
    command = [sys.executable, "bench/versus_torch.py", f"--build={job.site.build}"]
    command += [f"--model={work.model}", *work.options(), *peers]
    command += [] if job.has_passed(search_part) else ["--no-search"]
    job.run(*command, into=kept, within=ROOT, **compiler_cache(job, work))
    lines = kept.read_text().splitlines()
    job.say(lines)
    job.figures += [" ".join(line.split()) for line in lines if " MiB  " in line or "x (" in line]


def package(job: Job) -> None:
    need_torch(job)
    build = job.site.build
    cache = job.site.work / "python.db"
    libraries = [str(build / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    job.run("cmake", "--build", build, "--target", "autotune")
    job.run(
        *(sys.executable, "bench/torch_sweep.py", "--model=mlp", "--budget=150", "--seconds=10"),
        f"--db={cache}",
        PYTHONPATH=str(ROOT / "python"),
        LD_LIBRARY_PATH=":".join(libraries),
    )
    job.run(build / "bin/autotune-db", "trials", 1, "--db", cache)
