#!/usr/bin/env python3
"""How autotune-db's commands grow with the cache: CPU seconds and peak memory at two sizes.

The entries are copies of the one in tests/fixtures/cache-v1.db, with three short trials each. Every
second one is a single op, every third is stale, and every tenth is a version of one key.
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each with the cache that it works on. Those that change one come last.
COMMANDS = [
    ("inspect", "team.db"),
    ("report --output report.html", "team.db"),
    ("report --json --output report.json", "team.db"),
    ("export --output all.json", "team.db"),
    ("import all.json", "imported.db"),
    ("merge team.db", "imported.db"),
    ("prune", "team.db"),
]
VARIED = {
    "id": "n",
    "key": "iif(n % 10, printf('%032x', n * 2654435761 % 4294967296), key)",
    "signature": "'layer ' || n || ' threads=2'",
    "nested": "n % 2",
    "validators": "json_set(validators, '$.workload', '' || n, '$.autotune', "
    "iif(n % 3, json_extract(validators, '$.autotune'), '0.0.1'))",
    "finalists": "json_array(json_extract(finalists, '$[0]'))",
}


def plant(path: Path, count: int) -> None:
    shutil.copyfile(ROOT / "tests/fixtures/cache-v1.db", path)
    cache = sqlite3.connect(path)
    columns = [row[1] for row in cache.execute("PRAGMA table_info(entries)")]
    values = ", ".join(VARIED.get(name, f'"{name}"') for name in columns)
    cache.executescript(f"""
        DELETE FROM trials WHERE number > 3;
        UPDATE trials SET samples_ms = json_object('screen', json_array(10.706255, 10.349146));
        WITH RECURSIVE numbers (n) AS (SELECT 2 UNION SELECT n + 1 FROM numbers WHERE n < {count})
            INSERT INTO entries SELECT {values} FROM numbers, entries;
        INSERT INTO trials SELECT id, number, trials.config, status, reason, inherited, started_s,
            step_ms, trials.peak_bytes, samples_ms, profile FROM entries, trials WHERE id > 1;
    """)
    cache.close()


def cost(program: Path, folder: Path, command: str, cache: str) -> tuple[float, float]:
    """CPU seconds, and MiB at the peak."""
    words = [str(program), *command.split(), "--db", cache]
    quiet = {**os.environ, "AUTOTUNE_LOG": "quiet"}
    child = subprocess.Popen(words, cwd=folder, env=quiet, stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(program: Path, count: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plant(folder / "team.db", count)
        cost(program, folder, "inspect 1", "team.db")  # brings its schema up to date
        costs = [cost(program, folder, command, cache) for command, cache in COMMANDS]
        page, export = ((folder / each).stat().st_size for each in ("report.html", "all.json"))
        print(f"{count:,} entries: a page of {page >> 10} KiB, an export of {export >> 20} MiB")
        return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--entries", type=int, nargs=2, default=[10_000, 100_000])
    args = parser.parse_args()
    few, many = (measure(args.build.resolve() / "bin/autotune-db", n) for n in args.entries)
    print("\n| Command | {:,} entries | {:,} | Ratio | Peak memory |".format(*args.entries))
    print("| --- | --- | --- | --- | --- |")
    for i, (command, _) in enumerate(COMMANDS):
        name = command.split(" --output")[0]
        (small, _), (large, peak) = few[i], many[i]
        print(
            f"| `{name}` | {small:.2f} s | {large:.1f} s | {large / small:.1f} | {peak:.0f} MiB |"
        )


if __name__ == "__main__":
    main()
