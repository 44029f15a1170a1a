"""Settle on a real GPU what CI cannot, with no network and no root.

With no PART it runs the usual ones, the most telling first, and leaves out those that DIR says
have passed with the same sources on the same card. It builds in build-gpu/ or $BUILD_DIR, with
gpu-pack.tar.xz if scripts/gpu-pack has made one.
"""

import argparse
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

from job import ROOT, Site
from ledger import Ledger
from parts import BUILD, GROUPS, PARTS, USUAL, spelled_out
from schedule import run_parts

WRITING_SECONDS = 4  # kept back to stop the last part and write the report


def read_arguments() -> argparse.Namespace:
    others = [name for name in PARTS if name not in USUAL]
    lists = [f"the usual parts: {' '.join(USUAL)}", f"only when named: {' '.join(others)}"]
    lists.append(f"for all whose names begin so: {' '.join(GROUPS)}")
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-check",
        description=__doc__,
        epilog="\n\n".join(textwrap.fill(each, 96, break_on_hyphens=False) for each in lists),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="run these, in this order")
    parser.add_argument(
        "--seconds", type=int, default=1480, metavar="N", help="end within N (default: 1480)"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="for the report (default: build-gpu/gpu-check)"
    )
    parser.add_argument("--rehearse", action="store_true", help="run on the test doubles")
    args = parser.parse_intermixed_args()
    if args.seconds <= WRITING_SECONDS:
        parser.error(f"--seconds must be above {WRITING_SECONDS}")
    args.parts = spelled_out(args.parts)
    for name in args.parts:
        if name not in PARTS:
            parser.error(f"there is no part '{name}'; the parts are: {' '.join(PARTS)}")
    return args


def main() -> int:
    began = time.monotonic()
    args = read_arguments()
    build = ROOT / os.environ.get("BUILD_DIR", "build-gpu")
    stem = "gpu-check-rehearsal" if args.rehearse else "gpu-check"
    site = Site(
        build, build / f"{stem}-work", args.rehearse, began + args.seconds - WRITING_SECONDS
    )
    for stopping in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stopping, lambda *_: site.stop())
    try:
        ledger = Ledger((args.out or build / stem).resolve(), site)
    except OSError as error:
        sys.exit(f"gpu-check: {error}")
    wanted = list(dict.fromkeys([BUILD, *(args.parts or ledger.still_to_do(USUAL))]))
    run_parts({name: PARTS[name] for name in wanted}, site, ledger)
    print(f"\n{ledger.summary()}\nThe report is {ledger.report_path}")
    return int(any(ledger.has_failed(name) for name in wanted))


if __name__ == "__main__":
    sys.exit(main())
