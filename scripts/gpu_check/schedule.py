"""Runs parts in order, and neighbours that time nothing side by side."""

import itertools
import traceback
from concurrent.futures import ThreadPoolExecutor

from job import CORES, Failed, Job, Part, Site, Skipped, Unfinished
from ledger import Ledger, Outcome
from parts import BUILD


def attempt(part: Part, job: Job) -> str:
    try:
        part.work(job)
    except Skipped as reason:
        return f"skipped: {reason}"
    except Unfinished:
        if not job.faults:
            return "unfinished: the call's time ran out"
    except (Failed, OSError) as fault:
        job.expect(False, str(fault))
    except Exception as fault:  # such as an answer of another form: it costs only this part
        job.say(traceback.format_exc().splitlines())
        job.expect(False, repr(fault))
    return f"FAILED: {'; '.join(dict.fromkeys(job.faults))}" if job.faults else "passed"


def run_part(name: str, part: Part, site: Site, ledger: Ledger) -> None:
    if name != BUILD and not ledger.has_passed(BUILD):
        ledger.leave_out(name, "nothing was built")
    elif name != BUILD and site.seconds_left() < part.least:
        ledger.leave_out(name, "too little time was left")
    else:
        job = Job(site, part.limit, ledger.has_passed)
        result = attempt(part, job)
        ledger.enter(name, Outcome(result, round(job.seconds()), job.figures, job.log))
        print(f"{name}: {result} ({job.seconds():.0f} s)", flush=True)


def run_parts(parts: dict[str, Part], site: Site, ledger: Ledger) -> None:
    for name in parts:
        ledger.leave_out(name, "the check has not come to it")
    for alone, names in itertools.groupby(parts, lambda name: parts[name].alone):
        with ThreadPoolExecutor(1 if alone else max(1, CORES // 2)) as pool:
            for each in [pool.submit(run_part, name, parts[name], site, ledger) for name in names]:
                each.result()
