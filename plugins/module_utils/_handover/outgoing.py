# SPDX-License-Identifier: GPL-3.0-or-later
"""An old server is stopped without cutting a stream, and awaited until its memory is free."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._errors import Failure
from .._host import accounts, processes, sockets
from .._host.lull import Listener
from .._host.processes import Process, work_of
from .._http import Client
from .._report import Report
from .._service.revision import Revision
from .._service.slots import Slot
from .._service.snapshot import is_serving
from .._sglang import resources
from .._sglang.activity import Activity
from .._sglang.command import API_KEY, GOOD_EXITS, STOPPING, has_several_front_ends, url
from .._sglang.flags import Flags, value_of
from .._sglang.launch_line import running_port, servers_among
from .._systemd import control
from .._systemd.syntax import section

_SECONDS_TO_DIE = 120
# The time from SIGINT to the exit has SGLang's part, and the kernel's for the memory that it takes back.
_SECONDS_TO_CLOSE, _BYTES_FREED_PER_SECOND = 0.3, 12e9
# A server with nothing left to do gets this long to end by itself.
_GRACE_SECONDS = 1.0
_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Outgoing:
    slot: Slot
    revision: Revision
    keys: Flags
    timeout: int

    def hold(self) -> None:
        """Until the handover ends, a `systemctl restart` must not put it back beside its successor."""
        stopping = {**STOPPING, "TimeoutStopSec": str(self.timeout + 5), "SuccessExitStatus": f"{GOOD_EXITS} SIGKILL"}
        if self.revision.is_behind_script:
            # A script would die of SIGINT and take its server along, so the server gets it from us.
            stopping["KillSignal"] = "SIGCONT"
        # The condition never holds, so that no unit that wants it starts it either. A crash restart ignores it.
        refusing = section("Unit", RefuseManualStart="yes", ConditionPathExists="!/")
        held = [*refusing, *section("Service", **stopping, ExecStop="")]
        self.slot.override([*held, *self.revision.harmless_hooks()])

    def scratch_files(self) -> list[Path]:
        """List what is of no use once it has stopped, which is known only if nothing else runs as its user."""
        account = accounts.find(self.revision.user)
        if not (account and accounts.is_ours(account)):
            return []
        others = set(processes.all_pids()) - set(control.status(self.slot.unit).pids())
        users = [pid for pid in others if processes.status(pid, "Uid").startswith(f"{account.pw_uid}\t")]
        # Validation runs as that user too.
        is_shared = any(processes.cgroup(pid) != processes.cgroup(os.getpid()) for pid in users)
        return [] if is_shared else resources.scratch_files(account.pw_uid)


class Drain:
    """It looks at the server when it is made, so that `stop` has nothing left to find out."""

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing, revision = outgoing, outgoing.revision
        self.status = status = control.status(outgoing.slot.unit)
        pids = status.pids()
        servers = servers_among(pids) if revision.is_behind_script else []
        self._main = Process(servers[0] if servers else status.main_pid)
        self._workers = [Process(pid) for pid in pids if pid != self._main.pid]
        self.serving = is_serving(status, revision.port)
        port = running_port(pids) or revision.port
        client = Client(url(revision.flags, revision.host, port), value_of(outgoing.keys, API_KEY), 1.5, False)
        self._activity = Activity(pids, port, client)
        self.listener = Listener(port, self._activity.load, self._activity.is_stuck)
        # Each closes its connections only for SIGINT, whereas their supervisor would send them SIGTERM.
        is_supervised = has_several_front_ends(revision.flags)
        listeners = [each for each in sockets.on_port(port) if each.listening]
        self._front_ends = [each for each in self._workers if is_supervised and sockets.held_by([each.pid], listeners)]
        self._killed_at: float | None = None
        self._looked_at = self._worked_at = 0.0

    def seconds_if_idle(self) -> float:
        return _SECONDS_TO_CLOSE + work_of(self.status.pids()).resident / _BYTES_FREED_PER_SECOND

    def interrupt_the_rest(self) -> None:
        """Signal the processes that systemd does not."""
        if self.outgoing.revision.is_behind_script:
            self._main.interrupt()
        for front_end in self._front_ends:
            front_end.interrupt()

    def done(self, elapsed: float, report: Report) -> bool:
        busy_workers = any(worker.alive() for worker in self._workers)
        if not busy_workers and not self._main.alive():
            return True
        name = self.outgoing.slot.name
        if self._killed_at is not None:
            if elapsed - self._killed_at > _SECONDS_TO_DIE:
                raise Failure(f"{self.outgoing.slot.unit} does not die even by SIGKILL; its driver or disk may hang")
        elif not self.serving or (self._workers and not busy_workers) or not self._main.alive():
            # SGLang ends its workers after its last response. All that follows is Python taking itself apart.
            self._kill(elapsed)
        elif elapsed - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = elapsed
            if self._activity.has_work():
                self._worked_at = elapsed
            if self._activity.is_stuck():
                report.warn(f"{name}: the old server was frozen, so its requests could not finish.")
                self._kill(elapsed)
            elif elapsed - self._worked_at >= _GRACE_SECONDS:
                self._kill(elapsed)
            elif elapsed > (limit := self.outgoing.timeout):
                report.warn(f"{name}: requests were still running after drain_timeout ({limit} s) and were cut.")
                self._kill(elapsed)
        return False

    def _kill(self, elapsed: float) -> None:
        self._workers += map(Process, self.status.pids())
        self._killed_at = elapsed
        # It may have exited this instant.
        control.systemctl("kill", "--signal=SIGKILL", self.outgoing.slot.unit, check=False)


def stop(drains: Sequence[Drain], report: Report) -> None:
    if not drains:
        return
    began = time.monotonic()
    control.systemctl("stop", "--no-block", *(drain.outgoing.slot.unit for drain in drains), check=False)
    for drain in drains:
        drain.interrupt_the_rest()
    while drains := [drain for drain in drains if not drain.done(time.monotonic() - began, report)]:
        report.progress(f"waiting for running requests ({time.monotonic() - began:.0f} s)")
        time.sleep(0.005)
