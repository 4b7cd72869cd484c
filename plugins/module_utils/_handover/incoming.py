# SPDX-License-Identifier: GPL-3.0-or-later
"""A new server is started, and awaited for as long as it makes progress."""

from __future__ import annotations

import re
import signal
import time
from collections.abc import Callable

from .._errors import Failure
from .._host import processes, sockets
from .._report import Report
from .._service.revision import Revision
from .._service.service import Policy
from .._service.slots import Slot
from .._service.unit_text import GATE_VARIABLE
from .._sglang import command as sglang
from .._sglang import diagnosis
from .._sglang import gate as gates
from .._sglang.flags import Flags
from .._sglang.launch_line import running_port
from .._sglang.server import answers, is_ready
from .._systemd import control, log, syntax
from .verification import Target

# This matches what a line says apart from clocks and counters, unless the counter is a share of a total.
_SHARE_OR_WORD = re.compile(r"\d+/\d+|\d+%|[A-Za-z]+")


class ServerFailure(Failure):
    """This service's new process is to blame."""

    def __init__(self, service: str, message: str) -> None:
        super().__init__(message)
        self.service = service


class Incoming:
    def __init__(self, slot: Slot, revision: Revision, keys: Flags, policy: Policy, report: Report) -> None:
        self.slot, self.revision, self.policy = slot, revision, policy
        self._keys = keys
        self._port = revision.port
        self.gate: gates.Gate | None = None
        self.answered_at: float | None = None
        self._report = report
        self._log: log.Follower | None = None
        self._process, self.status = processes.Process(0), control.Status(False, "inactive", 0, "", "", 0, False, 0)
        self._began = time.time()

    @property
    def target(self) -> Target:
        url = sglang.url(self.revision.flags, self.revision.host, self._port)
        return Target(self.slot.name, url, self._keys, self.status, self._process, is_fresh=True)

    def hold(self, *, gated: bool) -> None:
        """Until it is verified it does not restart, so that a crash cannot go unseen."""
        self.gate = None
        directives = syntax.section("Service", Restart="no", SuccessExitStatus="")
        if not self.policy.allow_kill_by_name:
            directives += self.revision.harmless_hooks()
        if gated:
            self.gate = gates.Gate(self.revision.host)
            flag = f"{GATE_VARIABLE}=--{sglang.GATE} {self.gate.port}"
            directives += syntax.section("Service", Environment=syntax.quoted(flag))
        self.slot.override(directives)

    def start(self) -> None:
        """Return once it has a process. A hook may hold systemd's job up for ever, so that is not waited for."""
        self.close()
        self._began = time.time()
        control.systemctl("start", "--no-block", self.slot.unit, check=False)
        self._log = log.Follower(self.slot.unit, self._began)
        self._said: set[str] = set()
        self._stage = ""
        self._work = processes.Work()
        self.note_progress()
        while _is_yet_to_start(status := control.status(self.slot.unit)):
            self.status = status
            self._require_progress()
            time.sleep(0.01)
        self.status, self._process = status, processes.Process(status.main_pid)
        self._port = running_port(status.pids()) or self._port
        self._client = self.target.client

    def open_gate(self) -> None:
        if self.gate:
            self.gate.open()
            # However long it has waited for us, it has not stalled.
            self.note_progress()

    def note_progress(self) -> None:
        self._progress_at = self._measured_at = time.monotonic()

    def alive(self) -> bool:
        return self._process.alive()

    def ready(self) -> bool:
        # Asking is cheaper than searching /proc for the port's owner, so it comes first.
        if self.answered_at is None and not (answers(self._client) and self._owns_its_port()):
            return False
        # A hook that runs after the start may still fail it.
        return is_ready(self._client, 5, may_generate=True) and not control.status(self.slot.unit).has_job

    def watch(self) -> None:
        """Raise if it has died or stalled."""
        self.require_alive()
        self._require_progress()

    def _require_progress(self) -> None:
        self._read_log()
        now = time.monotonic()
        if now - self._measured_at >= 1:
            self._measured_at, work = now, processes.work_of(self.status.pids())
            if work.exceeds(self._work):
                self._work, self._progress_at = work, now
            self._report.progress(f"{self._stage or 'importing'} ({time.time() - self._began:.0f} s)")
        if now - self._progress_at > self.policy.stall_timeout:
            cure = diagnosis.stall_cure(log.read(self.slot.unit, self._began))
            waited = f"made no progress for {self.policy.stall_timeout} s (stall_timeout)"
            raise ServerFailure(self.slot.name, f"the server {waited} after {self._stage or 'its start'}. {cure}")

    def require_alive(self) -> None:
        if self.alive():
            return
        # Its workers may still be logging the cause, and systemd has yet to see the exit.
        time.sleep(0.2)
        hook = control.failed_hook(self.slot.unit)
        ending = f"its hook {hook}" if hook else f"the server {_ending(control.status(self.slot.unit))}"
        raise ServerFailure(self.slot.name, f"{ending}\n{self.logged_cause()}")

    def logged_cause(self) -> str:
        found = diagnosis.diagnose(log.read(self.slot.unit, self._began))
        lines = [
            found.error and f"First error (last stage: {found.stage or 'none'}): {found.error}",
            found.place and f"Raised in {found.place}",
            found.cure and f"Likely cure: {found.cure}",
            f"Its log: journalctl -u {self.slot.unit}",
        ]
        return "\n".join(filter(None, lines))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _owns_its_port(self) -> bool:
        """A server whose port was taken logs that it is ready, and the other one answers."""
        now = time.monotonic()
        listeners = [each for each in sockets.on_port(self._port) if each.listening]
        self.answered_at = now if sockets.held_by(self.status.pids(), listeners) else None
        return self.answered_at is not None

    def _read_log(self) -> None:
        if not self._log:
            return
        for logged_at, line in self._log.news():
            if self.gate:
                self.gate.observe(logged_at, line)
            gist = " ".join(_SHARE_OR_WORD.findall(line))
            if gist not in self._said:
                self._said.add(gist)
                self._progress_at = time.monotonic()
            self._stage = diagnosis.stage_of(line) or self._stage


def wait_until(condition: Callable[[], bool], watch: Callable[[], None], seconds: float = 0.05) -> None:
    watch()
    while not condition():
        time.sleep(seconds)
        watch()


def _is_yet_to_start(status: control.Status) -> bool:
    is_past_its_start = status.step == "start-post" or (status.main_pid and status.state != "deactivating")
    return status.has_job and not is_past_its_start


def _ending(status: control.Status) -> str:
    if status.result == "timeout":
        return "was ended by the unit's TimeoutStartSec"
    if status.result == "oom-kill":
        return "was killed for lack of memory"
    if status.killed:
        return f"died ({signal.strsignal(status.exit_status)}, signal {status.exit_status})"
    return f"exited with status {status.exit_status}" if status.exit_status else "exited"
