"""scripts/gpu-check's limits, report and verdicts, on parts that need no GPU and no build."""

import sqlite3
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/gpu_check"))

import schedule
import speed
from job import Job, Part, Site
from ledger import Ledger
from parts import BUILD, PARTS, USUAL


def running(*command: object, limit: float = 60, least: float = 0) -> Part:
    return Part(lambda job: print(job.run(*command)), least, limit)


class GpuCheck(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.out = self.root / "out"

    def start(self, machine: str = "first") -> Ledger:
        site = Site(self.root / machine, self.root / machine / "work", True, time.monotonic() + 600)
        return Ledger(self.out, site)

    def check(self, **parts: Part) -> dict[str, str]:
        ledger = self.start()
        schedule.run_parts({BUILD: running("true")} | parts, ledger.site, ledger)
        return {name: each.result for name, each in ledger.outcomes.items()}

    def test_a_part_that_fails_or_hangs_costs_only_itself(self) -> None:
        results = self.check(
            fails=running("false"),
            hangs=running("sh", "-c", "setsid sleep 600 & wait", limit=0.3),
            absent=running(self.root / "no such program"),
            garbled=Part(lambda job: job.ask("echo", "{"), 0, 60),
            long=running("true", least=6000),
            last=running("cat", self.out / "report.md"),
        )
        self.assertEqual(results["fails"], "FAILED: false ended with status 1")
        self.assertEqual(results["hangs"], "FAILED: out of time")
        self.assertRegex(results["absent"], "^FAILED")
        self.assertRegex(results["garbled"], "^FAILED")
        self.assertEqual(results["long"], "not run: too little time was left")
        self.assertEqual(results["last"], "passed")
        seen_by_last = (self.out / "report.md").read_text().partition("## last")[2]
        self.assertIn("| hangs | FAILED: out of time |", seen_by_last)
        self.assertEqual(len(list(self.out.iterdir())), 3)

    def test_the_end_of_the_call_stops_a_part_and_does_not_fail_it(self) -> None:
        def outlast(job: Job) -> None:
            job.site.stop()
            job.run("sleep", 600)

        results = self.check(cut=Part(outlast, 0, 60), after=running("true"))
        self.assertRegex(results["cut"], "^unfinished")
        self.assertRegex(results["after"], "^not run")

    def test_another_machine_takes_up_what_the_first_left(self) -> None:
        def tune(job: Job) -> None:
            sqlite3.connect(job.site.environment()["AUTOTUNE_DB"]).execute("create table won (x)")

        self.check(tuned=Part(tune, 0, 60), broken=running("false"))
        second = self.start("second")
        self.assertEqual(second.still_to_do(["tuned", "broken", "new"]), ["new", "broken"])
        sqlite3.connect(second.site.environment()["AUTOTUNE_DB"]).execute("select * from won")
        with mock.patch("ledger.sources_hash", return_value="edited"):
            self.assertEqual(self.start("third").still_to_do(["tuned"]), ["tuned"])

    def test_only_parts_that_time_nothing_share_the_machine(self) -> None:
        meeting = threading.Barrier(2, timeout=30)
        events: list[str] = []

        def meet(job: Job) -> None:
            meeting.wait()
            job.run("sleep", 0.05)
            events.append("met")

        shared = Part(meet, 0, 60, alone=False)
        timed = Part(lambda job: events.append("timed"), 0, 60)
        with mock.patch("schedule.CORES", 16):
            self.check(one=shared, other=shared, timed=timed)
        self.assertEqual(events, ["met", "met", "timed"])

    def test_a_search_without_a_gain_and_timers_that_disagree_fail(self) -> None:
        def searched(precision: str, low: float) -> Part:
            tuning = dict.fromkeys(["signature", "baseline_ms", "best_ms", "trials", "search_s"], 1)
            config = {"precision": precision, "compile": "eager", "optimizer": "fused"}
            found = {**tuning, "config": config, "speedup": low, "speedup_ci": [low, low]}
            return Part(lambda job: speed.judge_search(job, found, True), 0, 60)

        def timed(**medians: float) -> Part:
            return Part(lambda job: speed.judge_timers(job, "eager", medians), 0, 60)

        results = self.check(
            gains=searched("bf16", 9),
            ties=searched("bf16", 1),
            stays=searched("fp32", 1.1),
            agree=timed(cupti=2.98, events=3),
            disagree=timed(cupti=2.7, events=3),
            untraced=timed(events=3),
        )
        passed = [name for name, result in results.items() if result == "passed"]
        self.assertEqual(passed, [BUILD, "gains", "agree"])

    def test_every_usual_part_exists(self) -> None:
        self.assertLessEqual(set(USUAL), set(PARTS))


if __name__ == "__main__":
    unittest.main(buffer=True)
