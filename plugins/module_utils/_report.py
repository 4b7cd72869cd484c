# SPDX-License-Identifier: GPL-3.0-or-later
"""Work reports its phase, progress and warnings here, where secrets are taken out."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ._commands import run
from ._errors import explain
from ._records import encode
from ._secrets import IDENTIFIERS, Redactor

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
        """Say this, unless something was said in the last few seconds."""
        if time.monotonic() - self._said >= _PROGRESS_SECONDS:
            self.say(message)

    def warn(self, message: str) -> None:
        """Say this now, and again with the result."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.say(message)

    def run(self, argv: Sequence[str], label: Callable[[], str], **options: Any) -> None:
        """Run a long command, and show that it is alive."""
        # An idle run is spared this import.
        from concurrent.futures import ThreadPoolExecutor, wait

        began = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            command = pool.submit(run, argv, **options)
            while wait([command], timeout=_PROGRESS_SECONDS).not_done:
                self.say(f"{label()} ({time.monotonic() - began:.0f} s)")
        command.result()

    def seconds(self, service: str) -> dict[str, float]:
        """Return the time by phase, including the phases that the service went through together with others."""
        self._book_time()
        totals: dict[str, float] = defaultdict(float)
        for names, phases in self._seconds.items():
            if service in names.split("+"):
                for phase, seconds in phases.items():
                    totals[phase] += seconds
        return {phase: round(total, 2) for phase, total in totals.items()}

    def outcome_of(self, work: Callable[[], object]) -> dict[str, Any]:
        """Return the work's result or failure as data, with its warnings and without secrets."""
        try:
            result = encode(work())
        except Exception as error:
            result = {"failed": True, "msg": explain(error)}
        return dict(self.redact({**result, "notices": self.warnings}, keep=IDENTIFIERS))

    def _book_time(self) -> None:
        now = time.monotonic()
        self._seconds[self._service][self.phase] += now - self._entered
        self._entered = now
