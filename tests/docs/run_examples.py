#!/usr/bin/env python3
"""Compiles and runs the manual's C blocks, and runs its commands: run_examples.py BUILD_FOLDER

Each C block needs a file in wrappers/ with a line `//> PAGE: WORDS`, which is replaced by the one
block of that page that has those words. The wrapper supplies the rest of a program, and exits with
0 only if the block did its job.

Each line of a shell block, and the example of each --help, runs in a scratch folder with a tiny
budget, unless TOO_MUCH says why it cannot. Wherever a command is named, it and its flags must
exist. A JSON block is read as a kernel's spec. tests/python/test_manual.py runs the Python blocks.
"""

import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import manual
from manual import ROOT

HERE = Path(__file__).resolve().parent
MARKER = re.compile(r"^ *//> (\S+): (.+)$", re.M)
LOOKS_LIKE_C = re.compile(r"^\s*#include\b|\bautotune_\w+\(.*;", re.M)
WARNINGS = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
INVOCATION = re.compile(r"(?:[A-Z_]+=\S* +)*(?:\S*bin/)?(autotune(?:-db)?) +(\S.*)")

TOO_MUCH = {
    r"--device cuda|_cuda\.json|^scripts/gpu-": "it needs a GPU",
    r"\bbuild/(bench|tests)/": "it takes minutes, for a figure",
    r"\bpython (bench/|-m torch_(mutation|finetune)\b)": "it takes minutes, for a figure",
    r"autotune \w+ (gpt2|resnet50)\b": "it takes minutes, for a figure",
    r"-- xgboost ": "it needs XGBoost",
    r"\bmpirun ": "it needs an MPI launcher",
}
RUN_ELSEWHERE = {"docs/install.md"}  # by .ci/install
SHELLS = ("", "sh", "bash", "shell", "console")

# The last of a repeated flag wins.
SHRUNK = {
    "search": "--budget 0.5 --batch 2",
    "train": "--budget 0.5 --batch 2",
    "bench": "--budget 0.5 --batch 2 --seconds 0.01 --label timed",
    "kernel": "--budget 0.5",
    "gemm": "--budget 5 --candidate-steps 20 --rotating 0",
}


class ExampleError(Exception):
    pass


class Scratch:
    """A folder that is also the home, so that the default cache is in it."""

    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AUTOTUNE_") and name != "XDG_CACHE_HOME"
        } | {
            "HOME": str(folder),
            "PATH": f"{build / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
            "AUTOTUNE_BUDGET": "1",
            # One rank, on loopback, with no daemon.
            "OMPI_MCA_ess_singleton_isolated": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_oob_tcp_if_include": "lo",
        }
        folder.mkdir()
        shutil.copytree(ROOT / "examples/kernels", folder / "examples/kernels")

    def run(self, line, **variables):
        done = subprocess.run(
            ["sh", "-c", line],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode != 0:
            raise ExampleError(f"{line}\nended with status {done.returncode}:\n{done.stderr}")
        return done.stdout

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def fill_wrapper(wrapper, c_blocks, wrapped):
    """The wrapper's text with its blocks in it. Diagnostics point at the page."""
    text = wrapper.read_text()

    def block_for(marker):
        page, words = marker.groups()
        found = [block for block in c_blocks if block.page == page and words in block.text]
        if len(found) != 1:
            raise ExampleError(f"{len(found)} C blocks of {page} have '{words}'; one should")
        wrapped.add(found[0])
        # A fragment's #include must not land inside a function.
        code = re.sub(
            r"^#include.*", lambda m: includes.append(m[0]) or "", found[0].text, flags=re.M
        )
        after = manual.line_at(text, marker.end()) + 1
        return f'#line {found[0].line} "{page}"\n{code}#line {after} "{wrapper.name}"'

    includes = []
    body = MARKER.sub(block_for, text)
    return "\n".join([*includes, f'#line 1 "{wrapper.name}"', body])


def run_wrapper(scratch, name, source):
    build = scratch.build
    uses_mpi = "<autotune/mpi.h>" in source
    compiler = manual.cmake_setting(build, "MPI_C_COMPILER" if uses_mpi else "CMAKE_C_COMPILER")
    if uses_mpi and not compiler:
        print(f"NOT RUN: {name}, since the build found no MPI")
        return
    sanitizers = manual.cmake_setting(build, "AUTOTUNE_SANITIZE")
    scratch.write(f"{name}.c", source)
    words = [
        compiler,
        *WARNINGS,
        f"-I{ROOT}/include",
        f"-I{HERE}/wrappers",
        f"{name}.c",
        "-o",
        name,
    ]
    words += [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib"]
    if re.search(r"<autotune/(model|gemm|kernel)\.h>", source):
        words += ["-lautotune_model"]
    words += ["-lautotune", "-lm"] + ([f"-fsanitize={sanitizers}"] if sanitizers else [])
    scratch.run(shlex.join(words))
    leaks = {"ASAN_OPTIONS": "detect_leaks=0"} if uses_mpi else {}  # MPI's own
    scratch.run(f"./{name}", AUTOTUNE_DB=f"{name}.db", **leaks)


def run_c_blocks(scratch, blocks, problems):
    c_blocks = [block for block in blocks if block.language == "c"]
    for path in (ROOT / "examples/kernels").iterdir():
        shutil.copy(path, scratch.folder)
    wrapped = set()
    for wrapper in sorted(HERE.glob("wrappers/*.c.in")):
        try:
            source = fill_wrapper(wrapper, c_blocks, wrapped)
            run_wrapper(scratch, wrapper.name.removesuffix(".c.in"), source)
        except ExampleError as error:
            problems.append(f"{wrapper.relative_to(ROOT)}: {error}")
    for block in blocks:
        if block.language == "c" and block not in wrapped:
            problems.append(f"{block.place}: no file in tests/docs/wrappers/ wraps this C block")
        elif block.language not in ("c", "python") and LOOKS_LIKE_C.search(block.text):
            problems.append(f"{block.place}: this looks like C; fence it as ```c, and wrap it")
    return len(c_blocks)


def make_inputs(scratch):
    """The files and records that the manual's commands speak of."""
    for split in ("train", "t10k"):
        pixels = bytes(i % 251 for i in range(2 * 28 * 28))
        header = struct.pack(">4i", 0x803, 2, 28, 28)
        scratch.write(f"images/{split}-images-idx3-ubyte", header + pixels)
        scratch.write(f"images/{split}-labels-idx1-ubyte", struct.pack(">2i2B", 0x801, 2, 3, 7))
    scratch.write("text/train.txt", "Measure, then choose. " * 40)
    product = "GemmTunableOp_float_TN,tn_8_6_4_ld_4_4_8"
    scratch.write("tunableop_untuned0.csv", f"{product}\n")
    scratch.write("tunableop_results0.csv", f"Validator,PT_VERSION,2.9.0\n{product},Default,0.1\n")
    for name in ("gemm", "gemm_on_another_gpu", "gemm_RTX3090", "gemm_RTX2080Ti"):
        scratch.write(f"{name}.csv", "tile,time_ms\n8,3\n16,2\n32,\n")
    for name in ("train", "trainer"):
        scratch.write(name, '#!/bin/sh\necho "loss 2.3026, $((8 + ${2:-0})) ms"\n')
        (scratch.folder / name).chmod(0o755)
    scratch.write("Makefile", "train:\n\t@touch train\n")

    scratch.run(f"autotune gemm tunableop_untuned0.csv {SHRUNK['gemm']}")  # entry 1
    for name in ("node1.db", "node2.db"):
        shutil.copy(scratch.folder / ".cache/autotune/cache.db", scratch.folder / name)
    # One run under three labels, so that no gate depends on the clock.
    scratch.run(f"autotune bench mlp {SHRUNK['bench']}")
    archive = json.loads(scratch.run("autotune-db export"))
    measured = archive["measurements"][0]
    labels = ("stable", "fix", "backout")
    archive["measurements"] = [measured | {"label": label} for label in labels]
    # A product as a GPU would have tuned it, for the export to TunableOp.
    tuned = next(entry for entry in archive["entries"] if entry["signature"].startswith("gemm "))
    on_gpu = {
        "key": tuned["key"][::-1],
        "signature": re.sub(r" threads=\d+", "", tuned["signature"]),
        "config": {"variant": "cublaslt_id_6_tile_2"},
    }
    archive["entries"] = [tuned | on_gpu]
    scratch.write("planted.json", json.dumps(archive))
    scratch.run("autotune-db import planted.json")


def shell_lines(block):
    """The commands of a block, without prompts or comments."""
    if block.language not in SHELLS or block.page in RUN_ELSEWHERE:
        return []
    lines = block.text.replace("\\\n", " ").splitlines()
    if any(line.startswith("$ ") for line in lines):  # the other lines are output
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    lines = [re.sub(r"(^|\s+)#.*", "", line).strip() for line in lines]
    return [(block.place, line) for line in lines if line]


def mentions(page):
    text = manual.prose(page)
    spans = [(m.start(), " ".join(m[1].split())) for m in re.finditer(r"`([^`]+)`", text)]
    return [
        (f"{page}:{manual.line_at(text, start)}", span)
        for start, span in spans
        if INVOCATION.fullmatch(span)
    ]


def check_exists(line, known):
    for name in re.findall(r"(?<!\S)(?:build/)?((?:bench|examples|scripts|tests)/[\w./-]+)", line):
        if not (ROOT / name).exists() and not (ROOT / f"{name}.c").exists():
            raise ExampleError(f"there is no {name}")
    found = INVOCATION.fullmatch(line)
    if not found:
        return
    program, rest = found.groups()
    name, *words = re.split(r" (?:--|\||&&) ", rest)[0].split()
    if name in ("--help", "--version", "COMMAND"):
        return
    if name not in known[program]:
        raise ExampleError(f"{program} has no command '{name}'")
    for flag in re.findall(manual.FLAG, " ".join(words)):
        if flag not in known[program][name].flags:
            raise ExampleError(f"{program} {name} does not take {flag}")


def run_command(scratch, line):
    """False if it cannot run here."""
    for pattern, reason in TOO_MUCH.items():
        if re.search(pattern, line):
            print(f"not run, since {reason}: {line}")
            return False
    found = INVOCATION.fullmatch(line)
    if not found:
        scratch.run(line)
        return True
    program, rest = found.groups()
    variables = re.match(r"(?:[A-Z_]+=\S* +)*", line)[0]
    data = "text" if rest.startswith("train gpt") else "images"
    rest = re.sub(r"--data \S+", f"--data {data}", re.split(r" [|&>]", rest)[0])
    rest = re.sub(r"--steps \d+", "--steps 2", rest)
    shrunk = SHRUNK.get(rest.split()[0], "") if program == "autotune" else ""
    if re.match(r"train (?!mlp)", rest):
        shrunk += " --no-tune"
    if rest.startswith("command "):  # it ends by itself, and fails if one run outlasts the budget
        variables += "AUTOTUNE_BUDGET=60 "
    scratch.run(f"{variables}{program} {rest} {shrunk}")
    return True


def run_commands(scratch, blocks, problems):
    known = {program: manual.commands(scratch.build, program) for program in manual.PROGRAMS}
    examples = [each for block in blocks for each in shell_lines(block)]
    for block in blocks:
        if block.language == "json":
            scratch.write(f"spec{block.line}.json", block.text)
            examples.append((block.place, f"autotune kernel spec{block.line}.json --dry-run"))
    for program, commands in known.items():
        examples += [(f"{program} {name} --help", each.example) for name, each in commands.items()]
    named = [each for page in manual.markdown_pages() for each in mentions(page)]
    make_inputs(scratch)
    ran = 0
    for index, (place, line) in enumerate(examples + named):
        try:
            check_exists(line, known)
            ran += index < len(examples) and run_command(scratch, line)
        except ExampleError as error:
            problems.append(f"{place}: {error}")
    return ran, len(examples) + len(named)


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    pages = manual.markdown_pages() + manual.man_pages()
    blocks = [block for page in pages for block in manual.blocks(page)]
    problems = []
    with tempfile.TemporaryDirectory(prefix="autotune-docs-") as folder:
        compiled = run_c_blocks(Scratch(build, Path(folder, "c")), blocks, problems)
        ran, seen = run_commands(Scratch(build, Path(folder, "sh")), blocks, problems)
    return manual.conclude(problems, f"{compiled} C blocks, and {seen} commands of which {ran} ran")


if __name__ == "__main__":
    sys.exit(main())
