#!/usr/bin/env python3
"""Holds the manual to the product: check_reference.py BUILD_FOLDER

docs/api.md must have every public name, the man pages every command and flag, and every relative
link must lead somewhere.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual
from manual import ROOT

API = "docs/api.md"
COMMON_FLAGS = {"--db", "--json", "--help"}
NOT_THE_PRODUCT = {"bench", "examples", "fuzz", "tests"}


def headers():
    return sorted((ROOT / "include").rglob("*.h"))


def declarations():
    text = "".join(path.read_text() for path in headers())
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def declared_names(text):
    """The names in a list of parameters or fields, such as `int a, b; void (*c)(int d);`."""
    text = re.sub(r"\(\*(\w+)\)\s*\([^)]*\)", r"\1", text)
    names = re.findall(r"(\w+|\.\.\.)\s*(?:[,;]|$)", text.strip())
    return [name for name in names if name != "void"]


def functions():
    """Each function of the headers, to its parameters."""
    pattern = r"^(?:AUTOTUNE_API|static inline)[^(;]*?(\w+)\(((?:[^()]|\([^()]*\))*)\)"
    return {name: declared_names(rest) for name, rest in re.findall(pattern, declarations(), re.M)}


def bodies(kind):
    return dict(re.findall(rf"typedef {kind} (\w+) \{{(.*?)\}}", declarations(), re.S))


def variables():
    folders = {
        path.parent for path in ROOT.glob("*/*.c") if path.parent.name not in NOT_THE_PRODUCT
    }
    sources = [path for folder in folders for path in folder.rglob("*.[ch]")]
    return {name for path in sources for name in re.findall(r'"(AUTOTUNE_\w+)"', path.read_text())}


def check_exports(build):
    inline = set(re.findall(r"^static inline[^(]*?(\w+)\(", declarations(), re.M))
    libraries = [build / "lib" / f"lib{name}.so" for name in ("autotune", "autotune_model")]
    table = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
    exported = set(re.findall(r" T (autotune_\w+)", table))
    for name in sorted(exported ^ (functions().keys() - inline)):
        yield f"{name} is {'not declared' if name in exported else 'not exported'}"


def check_api():
    text = manual.read(API)
    wanted = [f"`{name}({', '.join(each)})`" for name, each in functions().items()]
    wanted += [
        f"`{name}`" for name in re.findall(r"^typedef [^{;]*?(\w+) ?[{;]", declarations(), re.M)
    ]
    wanted += [f"`{name}`" for name in re.findall(r"^#define (\w+)[ (]", declarations(), re.M)]
    wanted += [f"## `{path.relative_to(ROOT / 'include')}`" for path in headers()]
    wanted += [f"| `{name}` |" for name in sorted(variables())]
    for body in bodies("enum").values():
        for name, number in re.findall(r"(\w+)(?: = (\d+))?", body):
            wanted.append(f"`{name}` ({number or 'a number that the header fixes'})")
    for words in wanted:
        if words not in text:
            yield f"{API} lacks {words}"
    for name, body in bodies("struct").items():
        table = re.search(rf"^\| `{name}` \|.*\n((?:\|.*\n)+)", text, re.M)
        first_cells = "".join(re.findall(r"^\|([^|]*)", table[1] if table else "", re.M))
        listed = {"size", *re.findall(r"`(\w+)`", first_cells)}
        for field in sorted(listed ^ set(declared_names(body))):
            yield f"{API} and the header disagree on whether {name} has '{field}'"


def check_structs_can_grow(build):
    """A field added in the padding at a struct's end would leave its size as it was."""
    lines = [f"#include <{path.relative_to(ROOT / 'include')}>" for path in headers()]
    lines.remove("#include <autotune/mpi.h>")
    for name, body in bodies("struct").items():
        last = declared_names(body)[-1]
        end = f"offsetof({name}, {last}) + sizeof((({name} *)0)->{last})"
        lines.append(f'_Static_assert(offsetof({name}, size) == 0, "{name} starts with size");')
        lines.append(f'_Static_assert({end} == sizeof({name}), "{name} ends without padding");')
    compiler = manual.cmake_setting(build, "CMAKE_C_COMPILER")
    line = [compiler, "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    done = subprocess.run(line, input="\n".join(lines), capture_output=True, text=True)
    if done.returncode != 0:
        yield f"a public struct cannot grow:\n{done.stderr}"


def check_functions_exist(page):
    named = re.findall(r"\b(autotune_\w+)(?:\(| \(\))", manual.read(page))
    for name in sorted(set(named) - functions().keys()):
        yield f"{page} names {name}(), which no header declares"


def check_man_page(build, program):
    page = f"man/{program}.1"
    text = manual.read(page)
    commands = manual.commands(build, program)
    synopses = dict(re.findall(rf'^\.SY "{program} (\S+)"\n(.*?)^\.YS', text, re.M | re.S))
    tags = re.findall(r"^\.T[PQ]\n\.B[IR]? (\S+)", text, re.M)
    for name in sorted(synopses.keys() ^ commands.keys() | commands.keys() - set(tags)):
        yield f"{page} and --help disagree on whether there is a command '{name}'"
    for name in sorted(synopses.keys() & commands.keys()):
        shown = set(re.findall(r"^\.OP (\S+) ?(\S*)$", synopses[name], re.M))
        flags = commands[name].flags
        taken = {(flag, flags[flag].lower()) for flag in flags.keys() - COMMON_FLAGS}
        for flag, value in sorted(shown ^ taken):
            yield f"{page} and --help disagree on whether {name} takes {flag} {value}"
    every_flag = {flag for command in commands.values() for flag in command.flags}
    for flag in sorted(every_flag ^ {tag for tag in tags if tag.startswith("--")}):
        yield f"{page} and --help disagree on whether there is an option {flag}"
    if program == "autotune":
        for name in sorted(variables() ^ set(re.findall(r"\bAUTOTUNE_\w+", text))):
            yield f"{page} and the sources disagree on whether there is a variable {name}"


def check_roff(page):
    if not shutil.which("groff"):
        print(f"NOT LINTED: {page}, since there is no groff")
        return
    line = ["groff", "-man", "-ww", "-z", ROOT / page]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode != 0 or done.stderr:
        yield f"{page}: {done.stderr}"


def anchors(page):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", manual.prose(page), re.M):
        plain = re.sub(r"[^\w -]", "", re.sub(r"\]\([^)]*\)", "", heading).lower())
        found.append(plain.replace(" ", "-"))
    return {
        f"{slug}-{found[:i].count(slug)}" if slug in found[:i] else slug
        for i, slug in enumerate(found)
    }


def check_links(page):
    text = manual.prose(page)
    for link in re.finditer(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)", text):
        path, anchor = link.groups()
        target = os.path.normpath(Path(page).parent / path) if path else page
        place = f"{page}:{manual.line_at(text, link.start())}"
        if not (ROOT / target).exists():
            yield f"{place}: there is no {target}"
        elif anchor and not (target.endswith(".md") and anchor in anchors(target)):
            yield f"{place}: {target} has no heading #{anchor}"


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    problems = [*check_exports(build), *check_api(), *check_structs_can_grow(build)]
    for program in manual.PROGRAMS:
        problems += check_man_page(build, program)
    for page in manual.man_pages():
        problems += [*check_roff(page), *check_functions_exist(page)]
    for page in manual.markdown_pages():
        problems += [*check_links(page), *check_functions_exist(page)]
    counts = f"{len(functions())} functions, {len(bodies('struct'))} structs"
    return manual.conclude(problems, f"{counts} and {len(variables())} variables")


if __name__ == "__main__":
    sys.exit(main())
