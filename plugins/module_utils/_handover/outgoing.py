# SPDX-License-Identifier: GPL-3.0-or-later
"""An old server is stopped without cutting a stream, and awaited until its memory is free."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from .._errors import Failure
from .._host.processes import Process, work_of
from .._report import Report
from .._service.revision import Revision
from .._service.slots import Slot
from .._service.snapshot import is_serving
from .._sglang.command import GOOD_EXITS, STOPPING
from .._sglang.launch_line import servers_among
from .._systemd import control
from .._systemd.syntax import section

_SECONDS_TO_DIE = 120
# The time from SIGINT to the exit has SGLang's part, and the kernel's for the memory that it takes back.
_SECONDS_TO_CLOSE, _BYTES_FREED_PER_SECOND = 0.25, 12e9


@dataclass(frozen=True)
class Outgoing:
    slot: Slot
    revision: Revision
    timeout: int

    def hold(self) -> None:
        """Until the handover ends, a `systemctl restart` must not put it back beside its successor."""
        stopping = {**STOPPING, "TimeoutStopSec": str(self.timeout + 5), "SuccessExitStatus": f"{GOOD_EXITS} SIGKILL"}
        if self.revision.is_behind_script:
            # A script would die of SIGINT and take its server along, so the server gets it from us.
            stopping["KillSignal"] = "SIGCONT"
        held = [*section("Unit", RefuseManualStart="yes"), *section("Service", **stopping, ExecStop="")]
        self.slot.override([*held, *self.revision.harmless_hooks()])


class Drain:
    """It looks at the server when it is made, so that `stop` has nothing left to find out."""

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing
        status = control.status(outgoing.slot.unit)
        servers = servers_among(status.pids()) if outgoing.revision.is_behind_script else []
        self._main = Process(servers[0] if servers else status.main_pid)
        self._workers = [Process(pid) for pid in status.pids() if pid != self._main.pid]
        self.serving = is_serving(status, outgoing.revision.port)
        self._status = status
        self._killed_at: float | None = None

    def seconds_if_idle(self) -> float:
        return _SECONDS_TO_CLOSE + work_of(self._status.pids()).resident / _BYTES_FREED_PER_SECOND

    def interrupt_wrapped_server(self) -> None:
        if self.outgoing.revision.is_behind_script:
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
