# SPDX-License-Identifier: GPL-3.0-or-later
"""A host in a folder. The collection's files are real; systemd, the servers and their answers are stand-ins."""

import getpass
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess

from ansible_collections.gpufleet.inference.plugins.module_utils import _paths
from ansible_collections.gpufleet.inference.plugins.module_utils._checks import suite
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Outcome
from ansible_collections.gpufleet.inference.plugins.module_utils._handover import journal, restore, steps, verification
from ansible_collections.gpufleet.inference.plugins.module_utils._handover.incoming import Incoming
from ansible_collections.gpufleet.inference.plugins.module_utils._host import accounts, netfilter, processes
from ansible_collections.gpufleet.inference.plugins.module_utils._operations import transaction
from ansible_collections.gpufleet.inference.plugins.module_utils._plan.decide import decide
from ansible_collections.gpufleet.inference.plugins.module_utils._preparation import fetch
from ansible_collections.gpufleet.inference.plugins.module_utils._preparation.validate import Validator
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report
from ansible_collections.gpufleet.inference.plugins.module_utils._service import defaults, service, snapshot
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Request
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.validation import Installation
from ansible_collections.gpufleet.inference.plugins.module_utils._systemd import control

PLACES = {name: value for name, value in vars(_paths).items() if isinstance(value, Path)}


def entry(**options):
    given = {"name": "api", "model": "/m", "python": "/py", "user": getpass.getuser(), "api_key": "first-key"}
    return given | {"reasoning_parser": "none", "tool_call_parser": "none"} | options


def with_revision(change):
    """What validation would add."""
    new = defaults.new_revision(
        change.store.last_number + 1, change.service, change.config, Installation("1", [], {}), {}
    )
    return replace(change, revision=change.revision or new)


class InstantSwap:
    def __init__(self, outgoing, incoming, report, plain=None):
        self.outgoing, self.incoming, self.plain, self.label, self.stopped_at = outgoing, incoming, {}, "api", None

    def take_charge(self, _watch=None):
        for server in self.outgoing:
            server.hold()
        for server in self.incoming:
            server.hold(gated=False)
        control.systemctl("daemon-reload")

    warm = take_charge

    def admit_clients(self):
        pass

    def stop_old(self, in_a_lull=True):
        for server in self.outgoing:
            control.systemctl("stop", server.slot.unit)

    def start_new(self):
        for server in self.incoming:
            control.systemctl("start", server.slot.unit)

    def await_standbys(self, watch):
        pass

    def outage(self, server):
        return 0.0

    def close(self):
        pass


class ScratchHost:
    def __init__(self, root, monkeypatch):
        self.root, self.boots, self.starts = root, 0, 0
        # The PID and the text of each running unit, by its own name.
        self.running = {}
        # Like systemd, it learns of an alias only at a reload.
        self.aliases = {}
        # The checks get the texts of the running units, and what is expected of them.
        self.checks = lambda texts, expected: [Outcome("same_process", "passed", "")]
        for name, path in PLACES.items():
            monkeypatch.setattr(_paths, name, root / path.relative_to("/"))
        monkeypatch.setattr(os, "fsync", lambda _descriptor: None)
        monkeypatch.setattr(
            control, "run", lambda argv, **_options: CompletedProcess(argv, 0, self.systemctl(*argv[1:]))
        )
        monkeypatch.setattr(processes, "command_line", self._command_line)
        monkeypatch.setattr(accounts, "root_with", lambda _group: (os.getuid(), os.getgid()))
        monkeypatch.setattr(netfilter, "obstacle", lambda: None)
        monkeypatch.setattr(netfilter, "remove_table", lambda _name: None)
        monkeypatch.setattr(control, "dependents", lambda _unit: [])
        monkeypatch.setattr(journal, "_boot", lambda: str(self.boots))
        monkeypatch.setattr(steps, "Swap", InstantSwap)
        monkeypatch.setattr(restore, "Swap", InstantSwap)
        monkeypatch.setattr(Incoming, "alive", lambda _self: True)
        monkeypatch.setattr(Incoming, "logged_cause", lambda _self: "")
        monkeypatch.setattr(suite.Suite, "run", lambda run: self.checks(self.texts(), run.expectations))
        monkeypatch.setattr(verification, "fingerprint_of", lambda _live, _keys: None)
        monkeypatch.setattr(snapshot, "is_serving", lambda status, _port=0: bool(status.main_pid))
        monkeypatch.setattr(fetch, "fetch", lambda _change, _report: False)
        monkeypatch.setattr(Validator, "validate", lambda _self, change, recall: self.prepare(change))
        self.prepare, self.observe = with_revision, snapshot.take

    def plan(self, *entries, **options):
        request = Request(list(entries), prune=False, **options)
        return request, decide(request, service.parse_all(entries, {}), self.observe(going_back=True))

    def run(self, *entries, **options):
        return transaction.Transaction(*self.plan(*entries, **options), Report(), check_mode=False).run()

    def handover(self, *entries):
        changes = list(map(self.prepare, self.plan(*entries)[1].changes))
        return steps.Handover(changes, Validator(Report(), ExitStack(), False), Report())

    def texts(self):
        return "".join(text for _pid, text in self.running.values())

    def boot(self):
        shutil.rmtree(self.root / "run", ignore_errors=True)
        self.running, self.boots = {}, self.boots + 1
        self.systemctl("daemon-reload")
        for link in _paths.UNITS.glob("multi-user.target.wants/*"):
            self.systemctl("start", link.name)

    def systemctl(self, verb, *words):
        if verb == "daemon-reload":
            renamed = {self._file(unit).name: server for unit, server in self.running.items()}
            assert len(renamed) == len(self.running), "two servers have been given one name"
            self.running, self.aliases = renamed, {}
            for link in (*_paths.CLAIMS.glob("*.service"), *_paths.UNITS.glob("*.service")):
                self.aliases.setdefault(link.name, self._file(link.name).name)
        units = [self.aliases.get(word, word) for word in words if not word.startswith("-")]
        for unit in units:
            if verb in ("stop", "restart"):
                self.running.pop(unit, None)
            if verb in ("start", "restart") and self._file(unit).exists() and unit not in self.running:
                self.starts += 1
                self.running[unit] = (10**7 + self.starts, self._file(unit).read_text())
        return "\n\n".join(map(self._shown, units))

    def _file(self, unit):
        path = _paths.CLAIMS / unit if os.path.lexists(_paths.CLAIMS / unit) else _paths.UNITS / unit
        return self._file(path.readlink().name) if path.is_symlink() and path.readlink().name != unit else path

    def _shown(self, unit):
        pid = self.running.get(unit, (0,))[0]
        known = f"LoadState=loaded ActiveState={'active' if pid else 'inactive'} MainPID={pid} ControlGroup= Result="
        return f"Id={unit} {known} ExecMainStatus=0 ExecMainCode=0 NRestarts=0".replace(" ", "\n")

    def _command_line(self, pid):
        text = next((text for known, text in self.running.values() if known == pid), "")
        return text.partition("ExecStart=")[2].partition("$")[0].replace("\\", "").split()
