"""The kept files and the tuning cache as one archive, which may travel to another machine."""

import contextlib
import os
import shutil
import sqlite3
import tarfile
from pathlib import Path

from job import Site

MOST_BYTES = 15_000_000
CACHE = "cache.db"


def copy_cache(site: Site) -> None:
    """Through SQLite, since the latest writes may still be in its log."""
    if not (site.work / CACHE).exists():
        return
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(site.work / CACHE, timeout=1)) as cache,
        contextlib.closing(sqlite3.connect(site.kept / CACHE)) as copy,
    ):
        cache.backup(copy)


def save(path: Path, site: Site) -> None:
    """Leaves out the largest files if it must."""
    copy_cache(site)
    files = sorted(site.kept.iterdir(), key=lambda each: each.stat().st_size)
    draft = site.work / path.name
    while True:
        with tarfile.open(draft, "w:gz", compresslevel=3) as packed:
            for each in files:
                with contextlib.suppress(OSError):  # a part beside this one is writing it
                    packed.add(each, each.name)
        if draft.stat().st_size <= MOST_BYTES:
            break
        print(f"{path.name} has no room for {files.pop().name}")
    os.replace(shutil.move(draft, path.with_name("draft")), path)


def restore(path: Path, site: Site) -> None:
    with contextlib.suppress(OSError, EOFError, tarfile.TarError), tarfile.open(path) as packed:
        for member in packed:
            content = packed.extractfile(member) if member.isfile() else None
            if content:
                (site.kept / Path(member.name).name).write_bytes(content.read())
    if (site.kept / CACHE).exists():
        shutil.copy(site.kept / CACHE, site.work)
