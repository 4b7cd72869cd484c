# SPDX-License-Identifier: GPL-3.0-or-later
"""A unit's log is read from journald."""

from __future__ import annotations

import queue
import re
import threading
from collections import deque
from collections.abc import Iterator

from .._commands import STDOUT, run, spawn

MOST_LINES = 20_000
_LONGEST_LINE = 2_000
_ENTRY = re.compile(r"(\d+\.\d+) \S+: (.*)")


def read(unit: str, since: float) -> list[str]:
    # This returns once journald has stored everything that was logged before.
    run(["journalctl", "--sync"], check=False)
    # Beside --since, systemd 252 would count --lines from the start.
    with spawn([*_query(unit, since), "--output=cat"], stderr=STDOUT) as process:
        return list(deque((line.rstrip("\n")[:_LONGEST_LINE] for line in process.stdout or ()), MOST_LINES))


class Follower:
    def __init__(self, unit: str, since: float) -> None:
        argv = [*_query(unit, since), "--follow", "--no-tail", "--output=short-unix", "--no-hostname"]
        self._process = spawn(argv, stderr=STDOUT)
        self._entries: queue.Queue[tuple[float, str]] = queue.Queue(MOST_LINES)
        threading.Thread(target=self._collect, daemon=True).start()

    def news(self) -> Iterator[tuple[float, str]]:
        """Yield the time and text of each line since the last call, without waiting."""
        for _entry in range(self._entries.qsize()):
            yield self._entries.get()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _collect(self) -> None:
        logged = 0.0
        for line in self._process.stdout or ():
            # A redrawn progress bar continues its entry on lines without a prefix.
            entry = _ENTRY.match(line)
            logged = float(entry[1]) if entry else logged
            self._entries.put((logged, (entry[2] if entry else line.strip())[:_LONGEST_LINE]))


def _query(unit: str, since: float) -> list[str]:
    return ["journalctl", "--quiet", "--all", f"--unit={unit}", f"--since=@{since:.6f}"]
