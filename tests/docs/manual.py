"""What the manual's pages hold, and what the programs' help says."""

import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("autotune", "autotune-db")
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
FENCED = re.compile(r"^ *(`{3,}|~{3,}) *([^\s`]*)[^\n`]*\n(.*?)^ *\1 *$", re.M | re.S)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
MAN_EXAMPLE = re.compile(r"^\.EX\n(.*?)^\.EE$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    @property
    def place(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True)
class Command:
    flags: dict  # to the placeholder of its value, which is empty for a switch
    example: str


def markdown_pages():
    return ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def man_pages():
    return sorted(f"man/{path.name}" for path in ROOT.glob("man/*.[1-9]"))


def read(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return text.replace("\\-", "-").replace("\\e", "\\") if page.startswith("man/") else text


def line_at(text, position):
    return text.count("\n", 0, position) + 1


def prose(page):
    """A Markdown page without its fenced blocks, and with its line numbers."""
    return FENCED.sub(lambda found: "\n" * found[0].count("\n"), read(page))


def blocks(page):
    """A page's code blocks in order. One that names no language has an empty one."""
    text = read(page)
    if page.startswith("man/"):
        language = "c" if page.endswith(".3") else "sh"
        found = [(line_at(text, m.start(1)), language, m[1]) for m in MAN_EXAMPLE.finditer(text)]
    else:
        rest = prose(page)
        found = [(line_at(text, m.start(3)), m[2].lower(), m[3]) for m in FENCED.finditer(text)]
        found += [(line_at(rest, m.start()), "", m[0]) for m in INDENTED.finditer(rest)]
    return [Block(page, line, kind, textwrap.dedent(code)) for line, kind, code in sorted(found)]


def commands(build, program):
    """Each command of a program, as its --help describes it."""

    def help_of(*words):
        line = [build / "bin" / program, *words, "--help"]
        return subprocess.run(line, check=True, capture_output=True, text=True).stdout

    listed = help_of().split("Commands:\n")[1].split("\n\n")[0]
    found = {}
    for name in re.findall(r"^  (\S+)", listed, re.M):
        options, example = help_of(name).split("Options:\n")[1].split("Example:\n")
        flags = re.findall(rf"^  ({FLAG})(?: ([A-Z_=]+)(?= |$))?", options, re.M)
        found[name] = Command(dict(flags), example.strip())
    return found


def cmake_setting(build, name):
    found = re.search(rf"^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found and not found[1].endswith("NOTFOUND") else ""


def conclude(problems, summary):
    """Prints the outcome, and returns the exit status."""
    for problem in problems:
        print(f"error: {problem}")
    print(f"{summary}: {len(problems)} failed")
    return 1 if problems else 0
