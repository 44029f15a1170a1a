"""The part that builds what the others run."""

import shutil

from job import CORES, ROOT, Failed, Job

PACK = ROOT / "gpu-pack.tar.xz"


def unpack(job: Job) -> list[str]:
    """Returns the options that lead CMake to our dependencies."""
    if not PACK.exists():
        job.say([f"There is no {PACK.name}, so this machine must have our dependencies itself."])
        return []
    pack = job.site.build / "pack"
    pack.mkdir(exist_ok=True)
    job.run("cmake", "-E", "tar", "xf", PACK, within=pack)
    # The old kind of run path also serves the packed libraries' own dependencies.
    flags = f"-Wl,--disable-new-dtags,-rpath,{pack}/lib"
    return [
        f"-DCMAKE_PREFIX_PATH={pack}",
        *(f"-DCMAKE_{kind}_LINKER_FLAGS={flags}" for kind in ("EXE", "SHARED")),
    ]


def configure(job: Job) -> None:
    """The packed headers of CUDA and cuDNN serve only where the machine lacks its own."""
    folder = job.site.build
    cache = folder / "CMakeCache.txt"
    cmake = ["cmake", "-S", ROOT, "-B", folder, "-DAUTOTUNE_CUDA=ON", *unpack(job)]
    cmake += ["-G", "Ninja"] if shutil.which("ninja") else []
    for headers in ([], [f"-DCUDAToolkit_ROOT={folder}/pack/cuda"]):
        cache.unlink(missing_ok=True)
        if job.status_of(*cmake, *headers) == 0:
            break
    else:
        raise Failed("CMake cannot configure")
    if "cudnn_graph_h-NOTFOUND" in cache.read_text() and (folder / "pack/cudnn").exists():
        job.run(*cmake, f"-DCUDA_FOLDER_OF_cudnn_graph_h={folder}/pack/cudnn")


def build(job: Job) -> None:
    """Not nvcc's work, so that a fault there costs the example alone."""
    folder = job.site.build
    if not (folder / "build.ninja").exists() and not (folder / "Makefile").exists():
        configure(job)
    target = "gpu_check_rehearsal" if job.site.rehearsal else "gpu_check_programs"
    output = job.site.work / "build.txt"
    command = ["cmake", "--build", folder, "--parallel", CORES, "--target", target]
    if not job.run(*command, into=output):
        job.say(line for line in output.read_text().splitlines() if not line.startswith("["))
