# SPDX-License-Identifier: GPL-3.0-or-later
"""Read files into the page cache.

Each window of a file is read, and then mapped as SGLang will map it. Unlike a hint, a read makes the kernel use large
folios, which are ten times quicker to map. On ZFS it fills only the ARC, and the mapping does the rest.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .._commands import run

_THREADS = 8
# A window counts as this process's memory, so it is small.
_WINDOW = 2 << 20
_STRETCH = 128 * _WINDOW
_LIBC = ctypes.CDLL(None)


@dataclass
class Warmth:
    total: int
    warm: int = 0
    read: int = 0


def cost(path: Path) -> int:
    """Return the memory that the file takes when warm. ZFS keeps a second copy of mapped pages in its ARC."""
    return path.stat().st_size * (2 if _file_system(path.parent) == "zfs" else 1)


def warm(files: Sequence[Path], budget: int, on_progress: Callable[[Warmth], None]) -> Warmth:
    """Bring as much of the files into memory as `budget` bytes hold. An error in `on_progress` stops the work."""
    total = sum(path.stat().st_size for path in files)
    stretches = list(_stretches(files, budget))
    stop = threading.Event()
    # Each stretch has its own tally, so that threads share nothing.
    tallies = [Warmth(end - start) for _path, start, end in stretches]

    def so_far() -> Warmth:
        return Warmth(total, sum(tally.warm for tally in tallies), sum(tally.read for tally in tallies))

    with ThreadPoolExecutor(_THREADS) as pool:
        jobs = [
            pool.submit(_fault_in, *stretch, tally, stop) for stretch, tally in zip(stretches, tallies, strict=True)
        ]
        try:
            while wait(jobs, timeout=0.25).not_done:
                on_progress(so_far())
        finally:
            stop.set()
    for job in jobs:
        job.result()
    return so_far()


def _stretches(files: Sequence[Path], budget: int) -> Iterator[tuple[Path, int, int]]:
    for path in files:
        if size := path.stat().st_size:
            needed = cost(path)
            length = min(size, max(0, budget) * size // needed)
            budget -= needed
            yield from ((path, start, min(start + _STRETCH, length)) for start in range(0, length, _STRETCH))


def _fault_in(path: Path, start: int, end: int, tally: Warmth, stop: threading.Event) -> None:
    with path.open("rb") as file:
        # Ask only once: skipping the windows that were read ahead would break the read-ahead and its large folios.
        missing = _missing_bytes(path, file.fileno(), start, end - start)
        for offset in range(start, end, _WINDOW):
            if stop.is_set():
                return
            length = min(_WINDOW, end - offset)
            if missing:
                os.pread(file.fileno(), length, offset)
                flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
                mmap.mmap(file.fileno(), length, flags, mmap.PROT_READ, offset=offset).close()
            tally.warm += length
            tally.read = min(tally.warm, missing)


def _missing_bytes(path: Path, descriptor: int, offset: int, length: int) -> int:
    # For other files the kernel calls every page resident.
    if not (os.access(path, os.W_OK) or os.fstat(descriptor).st_uid == os.geteuid()):
        return length
    pages = ctypes.create_string_buffer(-(-length // mmap.PAGESIZE))
    # ctypes gives the address only of a writable mapping; a private one is never written here.
    with mmap.mmap(descriptor, length, access=mmap.ACCESS_COPY, offset=offset) as window:
        address = ctypes.addressof(ctypes.c_char.from_buffer(window))
        failed = _LIBC.mincore(ctypes.c_void_p(address), ctypes.c_size_t(length), pages)
    return length if failed else pages.raw.count(0) * mmap.PAGESIZE


@cache
def _file_system(folder: Path) -> str:
    return run(["stat", "--file-system", "--format=%T", str(folder)]).stdout.strip()
