# SPDX-License-Identifier: GPL-3.0-or-later
"""What a piece of work says about itself: its phase, progress and warnings, without secrets."""

from __future__ import annotations

import json
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .._errors import Failure
from .._secrets import Redactor

_PROGRESS_SECONDS = 5


class Report:
    def __init__(self, events: Path | None = None) -> None:
        self.redact = Redactor()
        self.warnings: list[str] = []
        self.phase = "compare"
        self._service = self._pinned = ""
        self._events = events
        self._entered = self._said = time.monotonic()
        self._seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def enter(self, service: str, phase: str, message: str) -> None:
        self._book_time()
        self._service, self.phase = service, self._pinned or phase
        self.say(message)

    @contextmanager
    def within(self, phase: str) -> Iterator[None]:
        """Count the phases entered meanwhile as this one."""
        self._pinned = phase
        try:
            yield
        finally:
            self._pinned = ""

    def say(self, message: str) -> None:
        self._said = time.monotonic()
        event = {"time": time.time(), "service": self._service, "phase": self.phase, "message": self.redact(message)}
        if self._events:
            # A full disk must not stop a recovery.
            with suppress(OSError), self._events.open("a", encoding="utf-8") as file:
                file.write(json.dumps(event) + "\n")

    def progress(self, message: str) -> None:
        """Like `say`, but at most once in a few seconds."""
        if time.monotonic() - self._said >= _PROGRESS_SECONDS:
            self.say(message)

    def warn(self, message: str) -> None:
        """Said now, and again with the result."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(message)

    def seconds(self, service: str) -> dict[str, float]:
        """Time by phase, including the phases that the service went through together with others."""
        self._book_time()
        totals: dict[str, float] = defaultdict(float)
        for names, phases in self._seconds.items():
            for phase in phases if service in names.split("+") else ():
                totals[phase] += phases[phase]
        return {phase: round(total, 2) for phase, total in totals.items()}

    def outcome_of(self, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The work's result or failure, with its warnings and without secrets."""
        try:
            result = work()
        except (Failure, OSError) as error:
            result = {"failed": True, "msg": str(error)}
        except Exception:
            result = {"failed": True, "msg": f"This is a fault in gpufleet.inference:\n{traceback.format_exc()}"}
        return dict(self.redact({**result, "notices": self.warnings}))

    def _book_time(self) -> None:
        now = time.monotonic()
        self._seconds[self._service][self.phase] += now - self._entered
        self._entered = now
