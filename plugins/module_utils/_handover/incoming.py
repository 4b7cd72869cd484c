# SPDX-License-Identifier: GPL-3.0-or-later
"""A new server is started, and awaited for as long as it makes progress."""

from __future__ import annotations

import re
import signal
import time
from collections.abc import Callable

from .. import _files
from .._errors import Failure
from .._host import processes, sockets
from .._report import Report
from .._service.revision import Revision
from .._service.service import Policy
from .._service.slots import GATE_VARIABLE, Slot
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
        self._process = processes.Process(0)
        self._began = time.time()

    @property
    def target(self) -> Target:
        url = sglang.url(self.revision.flags, self.revision.host, self._port)
        return Target(self.slot.name, url, self._keys, self.alive)

    def hold(self, *, gated: bool) -> None:
        """Until it is verified it does not restart, so that a crash cannot go unseen."""
        self.gate = None
        directives = syntax.section("Service", Restart="no", SuccessExitStatus="")
        if not self.policy.allow_kill_by_name:
            directives += self.revision.harmless_hooks()
        if gated:
            self.gate = gates.Gate(self.revision.host)
            if self.gate.exposed:
                _files.write(self.slot.shield, "")
                gates.shield(self.slot.shield.name, self.gate.port)
            flag = f"{GATE_VARIABLE}=--{sglang.GATE} {self.gate.port}"
            directives += syntax.section("Service", Environment=syntax.quoted(flag))
        self.slot.override(directives)

    def start(self) -> None:
        self.close()
        self._began = time.time()
        # Whether it worked is seen from the process.
        control.systemctl("start", self.slot.unit, check=False)
        self._status = control.status(self.slot.unit)
        self._process = processes.Process(self._status.main_pid)
        self._port = running_port(self._status.pids()) or self._port
        self._log = log.Follower(self.slot.unit, self._began)
        self._said: set[str] = set()
        self._stage = ""
        self._work = processes.Work()
        self.note_progress()

    def open_gate(self) -> None:
        """Open its gate, even one at which an interrupted restore has left it."""
        _command, port = sglang.without_gate(processes.command_line(self._process.pid))
        if gate := self.gate or (port and gates.Gate(self.revision.host, port)):
            # However long it has waited for us, it has not stalled.
            self.note_progress()
            wait_until(gate.reached, self.watch)
            gate.open()
            self.note_progress()

    def note_progress(self) -> None:
        self._progress_at = self._measured_at = time.monotonic()

    def alive(self) -> bool:
        return self._process.alive()

    def ready(self) -> bool:
        client = self.target.client
        # Asking is cheaper than searching /proc for the port's owner, so it comes first.
        if self.answered_at is None and not answers(client):
            return False
        return self._owns_its_port() and is_ready(client, 5, may_generate=True)

    def watch(self) -> None:
        """Raise if it has died or stalled."""
        self.require_alive()
        self._read_log()
        now = time.monotonic()
        if now - self._measured_at >= 1:
            self._measured_at, work = now, processes.work_of(self._status.pids())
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
        ending = _ending(control.status(self.slot.unit))
        raise ServerFailure(self.slot.name, f"the server {ending}\n{self.logged_cause()}")

    def logged_cause(self) -> str:
        found = diagnosis.diagnose(log.read(self.slot.unit, self._began))
        lines = [
            found.error and f"First error (last stage: {found.stage or 'none'}): {found.error}",
            found.cure and f"Likely cure: {found.cure}",
            f"Its log: journalctl -u {self.slot.unit}",
        ]
        return "\n".join(filter(None, lines))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _owns_its_port(self) -> bool:
        """A server whose port was taken logs that it is ready, and the other one answers."""
        if self.answered_at is None:
            now = time.monotonic()
            listeners = [each for each in sockets.on_port(self._port) if each.listening]
            self.answered_at = now if sockets.held_by(self._status.pids(), listeners) else None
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


def _ending(status: control.Status) -> str:
    if status.result == "oom-kill":
        return "was killed for lack of memory"
    if status.killed:
        return f"died ({signal.strsignal(status.exit_status)}, signal {status.exit_status})"
    return f"exited with status {status.exit_status}" if status.exit_status else "exited"
