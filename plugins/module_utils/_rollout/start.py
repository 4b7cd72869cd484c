# SPDX-License-Identifier: GPL-3.0-or-later
"""Starting a server and waiting for as long as it makes progress."""

from __future__ import annotations

import re
import signal
import time
from collections.abc import Callable

from .. import _files
from .._engine import diagnosis, gate_flag
from .._engine import gate as gates
from .._engine.client import Client
from .._engine.flags import Flags, api_key
from .._errors import Failure
from .._host import processes, sockets
from .._jobs.report import Report
from .._systemd import control, journal, syntax
from .deployment import running_port
from .original_slot import without_killing
from .revision import Revision
from .service import Policy
from .slots import GATE_VARIABLE, Slot

# What a line says apart from clocks and counters, unless the counter is a share of a total.
_SHARE_OR_WORD = re.compile(r"\d+/\d+|\d+%|[A-Za-z]+")


class ServerFailure(Failure):
    """This service's new process is to blame."""

    def __init__(self, service: str, message: str) -> None:
        super().__init__(message)
        self.service = service


class Incoming:
    def __init__(self, slot: Slot, revision: Revision, keys: Flags, policy: Policy, report: Report) -> None:
        self.slot, self.revision, self.policy = slot, revision, policy
        self._key = api_key(keys)
        self._port = revision.port
        self.gate: gates.Gate | None = None
        self.answered_at: float | None = None
        self._report = report
        self._log: journal.Follower | None = None
        self._process = processes.Process(0)
        self._began = time.time()

    @property
    def client(self) -> Client:
        return Client(self.revision.url_at(self._port), self._key, validate_certs=False)

    def hold(self, *, gated: bool) -> None:
        """Until it is verified it does not restart, so that a crash cannot go unseen."""
        self.gate = None
        directives = [["Service", "Restart", "no"], ["Service", "SuccessExitStatus", ""]]
        if self.revision.original:
            directives += [] if self.policy.allow_kill_by_name else without_killing(self.revision)
        if gated:
            self.gate = gates.Gate(self.revision.host)
            if self.gate.exposed:
                _files.write(self.slot.shield, "")
                gates.shield(self.slot.shield.name, self.gate.port)
            flag = f"{GATE_VARIABLE}=--{gate_flag.FLAG} {self.gate.port}"
            directives.append(["Service", "Environment", syntax.quoted(flag)])
        self.slot.override(directives)

    def start(self) -> None:
        self.close()
        self._began = time.time()
        # Whether it worked is seen from the process.
        control.systemctl("start", self.slot.unit, check=False)
        self._status = control.status(self.slot.unit)
        self._process = processes.Process(self._status.main_pid)
        self._port = running_port(self._status) or self._port
        self._log = journal.Follower(self.slot.unit, self._began)
        self._said: set[str] = set()
        self._stage = ""
        self._work = processes.Work()
        self.note_progress()

    def open_gate(self) -> None:
        """Also the gate at which an interrupted restore may have left it."""
        _command, port = gate_flag.split(processes.command_line(self._process.pid))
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
        status = self.client.status("/ready", timeout=5)
        if status is None or not self._owns_its_port():
            return False
        # Before 0.5.23 there is only /health, which generates a token.
        return (self.client.status("/health", timeout=30) if status in (401, 404) else status) == 200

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
            cure = diagnosis.stall_cure(journal.read(self.slot.unit, self._began))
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
        found = diagnosis.diagnose(journal.read(self.slot.unit, self._began))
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
        for logged_at, line in self._log.news() if self._log else ():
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
