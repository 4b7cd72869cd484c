# SPDX-License-Identifier: GPL-3.0-or-later
"""A job keeps its request, events and result in a folder, where a later module can follow it."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _paths, _records
from .._systemd import control

# systemd starts no second unit of this name, which makes it the host's lock.
UNIT = "gpufleet-rollout.service"
RUNS = _paths.VOLATILE / "runs"
# A follower that returned for every line would spend more on ssh than the rollout on its work.
_GATHER_SECONDS = 2
_SILENT_SECONDS = 20


class Job:
    def __init__(self, name: str) -> None:
        self.name, self.folder = name, RUNS / name
        self.request, self.code = self.folder / "request.json", self.folder / "code"
        self.events = self.folder / "events.jsonl"
        self.started, self.collected = self.folder / "started", self.folder / "collected"

    def result(self) -> dict[str, Any] | None:
        return _records.read(dict, self.folder / "result.json")

    def finish(self, result: dict[str, Any]) -> None:
        _records.write(self.folder / "result.json", result)

    def news(self, after: int, *, collect: bool) -> dict[str, Any]:
        """Wait for events beyond the first `after`, or for the outcome. With `collect`, no later run reports that."""
        events, outcome = self._follow(after)
        if outcome and collect:
            with suppress(FileNotFoundError):
                self.collected.touch()
        return {"events": events, "outcome": outcome}

    def _follow(self, after: int) -> tuple[list[dict[str, Any]], dict[str, Any] | None]:
        began = time.monotonic()
        while True:
            # The request goes last, in the unit's own recovery step.
            ended = not self.request.exists()
            waited = time.monotonic() - began
            if ended or waited >= _GATHER_SECONDS:
                ended = ended or history()[-1:] != [self.name] or not busy()
                events = self._events()[after:]
                if ended:
                    lost = {"failed": True, "msg": "the rollout ended without a result; run it again to recover"}
                    return events, self.result() or lost
                if events or waited >= _SILENT_SECONDS:
                    return events, None
                _wait_for_removal(self.request, 1)
            time.sleep(0.03)

    def _events(self) -> list[dict[str, Any]]:
        text = self.events.read_text(encoding="utf-8") if self.events.exists() else ""
        # What follows the last newline is still being written.
        return [json.loads(line) for line in text.split("\n")[:-1]]


def history() -> list[str]:
    """Name the jobs since the host booted, oldest first."""
    return sorted(marker.parent.name for marker in RUNS.glob("*/started"))


def new_name() -> str:
    """Names sort by the time since boot, which cannot be set back, and after the hexadecimal ones of release 0.1.0."""
    return f"run-{time.monotonic_ns():020d}"


def latest() -> Job | None:
    return next(map(Job, reversed(history())), None)


def busy() -> bool:
    return control.status(UNIT).state not in ("inactive", "failed")


def _wait_for_removal(path: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while path.exists() and time.monotonic() < deadline:
        time.sleep(0.03)
