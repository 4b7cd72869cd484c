# SPDX-License-Identifier: GPL-3.0-or-later
"""Stopping servers without cutting a stream, and knowing when their memory is free."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from .._adoption.discovery import servers_among
from .._errors import Failure
from .._host.processes import Process, work_of
from .._jobs.report import Report
from .._systemd import control
from .deployment import is_serving
from .original_slot import without_killing
from .revision import Revision
from .slots import Slot

_SECONDS_TO_DIE = 120
# From SIGINT to the exit, with a little to spare: SGLang's part, and the kernel's for the memory that it takes back.
_SECONDS_TO_CLOSE, _BYTES_FREED_PER_SECOND = 0.25, 12e9


@dataclass
class Outgoing:
    slot: Slot
    revision: Revision
    timeout: int

    @property
    def wrapped(self) -> bool:
        return bool(self.revision.original and self.revision.original["wrapped"])

    def hold(self) -> None:
        """Until the handover ends, a `systemctl restart` must not put it back beside its successor."""
        self.slot.override(
            [
                ["Unit", "RefuseManualStart", "yes"],
                # A script would die of SIGINT and take its server along, so that one gets it from us.
                ["Service", "KillSignal", "SIGCONT" if self.wrapped else "SIGINT"],
                ["Service", "KillMode", "mixed"],
                ["Service", "ExecStop", ""],
                *without_killing(self.revision),
                ["Service", "TimeoutStopSec", str(self.timeout + 5)],
                ["Service", "SuccessExitStatus", "1 130 SIGKILL"],
            ]
        )


class Drain:
    """Looks at the server when it is made, so that `stop` has nothing left to find out."""

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing
        status = control.status(outgoing.slot.unit)
        servers = servers_among(status.pids()) if outgoing.wrapped else []
        self._main = Process(servers[0] if servers else status.main_pid)
        self._workers = [Process(pid) for pid in status.pids() if pid != self._main.pid]
        self.serving = is_serving(status, outgoing.revision.port)
        self._status = status
        self._killed_at: float | None = None

    def seconds_if_idle(self) -> float:
        return _SECONDS_TO_CLOSE + work_of(self._status.pids()).resident / _BYTES_FREED_PER_SECOND

    def interrupt_wrapped_server(self) -> None:
        if self.outgoing.wrapped:
            self._main.interrupt()

    def done(self, elapsed: float, report: Report) -> bool:
        busy_workers = any(worker.alive() for worker in self._workers)
        if not busy_workers and not self._main.alive():
            return True
        if self._killed_at is not None:
            if elapsed - self._killed_at > _SECONDS_TO_DIE:
                raise Failure(f"{self.outgoing.slot.unit} does not die even by SIGKILL; its driver or disk may hang")
        elif not self.serving or (self._workers and not busy_workers) or not self._main.alive():
            # SGLang ends its workers after its last response. All that follows is Python taking itself apart.
            self._kill(elapsed)
        elif elapsed > self.outgoing.timeout:
            name, limit = self.outgoing.slot.name, self.outgoing.timeout
            report.warn(f"{name}: requests were still running after drain_timeout ({limit} s) and were cut.")
            self._kill(elapsed)
        return False

    def _kill(self, elapsed: float) -> None:
        self._workers += map(Process, self._status.pids())
        self._killed_at = elapsed
        # It may have exited this instant.
        control.systemctl("kill", "--signal=SIGKILL", self.outgoing.slot.unit, check=False)


def stop(drains: Sequence[Drain], report: Report) -> None:
    if not drains:
        return
    began = time.monotonic()
    control.systemctl("stop", "--no-block", *(drain.outgoing.slot.unit for drain in drains), check=False)
    for drain in drains:
        drain.interrupt_wrapped_server()
    while drains := [drain for drain in drains if not drain.done(time.monotonic() - began, report)]:
        report.progress(f"waiting for running requests ({time.monotonic() - began:.0f} s)")
        time.sleep(0.005)
