"""What is known so far, as three files in DIR: report.md, state.json and kept.tar.gz."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

import archive
from job import ROOT, Site

SOURCES = {".c", ".h", ".cu", ".cuh", ".py", ".cmake", ".txt"}
LOG_ENDS, LONGEST_LINE = 150, 1500  # with which every part's log fits in a few megabytes


class Outcome(NamedTuple):
    result: str
    seconds: int | None
    figures: list[str]
    log: list[str]


def sources_hash() -> str:
    digest = hashlib.sha256()
    for folder in sorted(ROOT.iterdir()):
        if folder.name.startswith((".", "build")) or not folder.is_dir():
            continue
        for path in sorted(folder.rglob("*")):
            if path.suffix in SOURCES and path.is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def card(site: Site) -> str:
    if site.rehearsal:
        return "the test doubles, as a rehearsal: no time here is a GPU's"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError, IndexError):
        listed = subprocess.check_output(query, text=True, timeout=min(10, site.seconds_left()))
        return listed.splitlines()[0].replace(", ", ", driver ")
    return "a card that nvidia-smi does not name"


def abridged(log: list[str]) -> list[str]:
    if len(log) > 2 * LOG_ENDS:
        log = [*log[:LOG_ENDS], f"... {len(log) - 2 * LOG_ENDS} lines ...", *log[-LOG_ENDS:]]
    return [line[:LONGEST_LINE] for line in log]


class Ledger:
    def __init__(self, folder: Path, site: Site) -> None:
        self.site = site
        self.report_path = folder / "report.md"
        self.state_path = folder / "state.json"
        self.archive_path = folder / "kept.tar.gz"
        self.subject = f"Sources {sources_hash()} on {card(site)}."
        self.lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(site.work, ignore_errors=True)
        site.kept.mkdir(parents=True)
        self.outcomes = self.earlier_outcomes()

    def earlier_outcomes(self) -> dict[str, Outcome]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            state = json.loads(self.state_path.read_text())
            if state["subject"] == self.subject:
                archive.restore(self.archive_path, self.site)
                return {name: Outcome(**each) for name, each in state["parts"].items()}
        return {}

    def has_passed(self, name: str) -> bool:
        return name in self.outcomes and self.outcomes[name].result == "passed"

    def has_failed(self, name: str) -> bool:
        return name in self.outcomes and self.outcomes[name].result.startswith("FAILED")

    def still_to_do(self, names: list[str]) -> list[str]:
        """Failures go last, or one that hangs would keep the rest from ever running."""
        return sorted((name for name in names if not self.has_passed(name)), key=self.has_failed)

    def leave_out(self, name: str, reason: str) -> None:
        with self.lock:
            if name not in self.outcomes or self.outcomes[name].seconds is None:
                self.outcomes[name] = Outcome(f"not run: {reason}", None, [], [])
                self.write()

    def enter(self, name: str, outcome: Outcome) -> None:
        with self.lock:
            (self.site.kept / f"{name}.log").write_text("\n".join([*outcome.log, ""]))
            self.outcomes[name] = outcome._replace(log=abridged(outcome.log))
            self.write()
            archive.save(self.archive_path, self.site)

    def summary(self) -> str:
        lines = [self.subject, "", "| Part | Result | Seconds |", "| --- | --- | --- |"]
        for name, each in self.outcomes.items():
            seconds = "" if each.seconds is None else each.seconds
            lines.append(f"| {name} | {each.result} | {seconds} |")
        lines.append("")
        for name, each in self.outcomes.items():
            lines += [f"- {name}: {figure}" for figure in each.figures]
        return "\n".join(lines)

    def write(self) -> None:
        lines = ["# autotune's GPU check", "", self.summary()]
        for name, each in self.outcomes.items():
            if each.log:
                lines += ["", f"## {name}", "", *(f"    {line}" for line in each.log)]
        parts = {name: each._asdict() for name, each in self.outcomes.items()}
        state = json.dumps({"subject": self.subject, "parts": parts})
        for path, text in ((self.report_path, "\n".join(lines)), (self.state_path, state)):
            draft = path.with_name("draft")
            draft.write_text(text + "\n")
            os.replace(draft, path)
