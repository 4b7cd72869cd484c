# SPDX-License-Identifier: GPL-3.0-or-later
"""A lab host with hand-written units, and the playbooks that take them over."""

from __future__ import annotations

import json
import shlex
import tempfile
from pathlib import Path
from typing import Any

from .deployment import Machine, Service
from .hosts import Host
from .playbooks import Run, host_variable

PYTHON = "/srv/env/bin/python"
PKILL_LOG = "/run/pkill-calls"


class Takeover(Machine):
    def __init__(self, host: Host, folder: Path) -> None:
        super().__init__(host)
        self._folder = folder
        # A stand-in that kills nothing.
        self.put("/usr/bin/pkill", f'#!/bin/sh\necho "$@" >> {PKILL_LOG}\n', "755")

    def with_stand_in(self) -> Takeover:
        self.host.shell(
            "python3 -m venv --without-pip /srv/env && "
            "python3 -m zipfile -e /lab/stand-in/wheels/sglang-99.0.1-*.whl /srv/env/lib/python3*/site-packages"
        )
        return self

    def build_runtime(self, version: str) -> None:
        playbook = Path(__file__).parent / "molecule/runtime.yml"
        run = Run(str(playbook), {self.host.name: {"sglang_runtime_version": version}}).wait()
        if not run.ok:
            raise AssertionError(f"the runtime was not built: {run}")

    def put(self, path: str, text: str, mode: str = "644") -> None:
        target = shlex.quote(path)
        self.host.shell(f"install -D -m {mode} /dev/null {target} && printf %s {shlex.quote(text)} > {target}")

    def run_unit(self, unit: str, text: str, service: Service, file: str | None = None) -> int:
        """Installs, enables and starts it. Returns its main PID once it answers as `service`."""
        self.put(f"/etc/systemd/system/{file or unit}", f"{text}\n[Install]\nWantedBy=multi-user.target\n")
        self.host.shell(f"systemctl daemon-reload && systemctl -q enable --now {unit}")
        self.await_answer(service)
        return self.main_pid(unit)

    def main_pid(self, unit: str) -> int:
        return int(self.host.shell(f"systemctl show --value -p MainPID {unit}"))

    def command(self, unit: str) -> list[str]:
        return (self.host.root / f"proc/{self.main_pid(unit)}/cmdline").read_text().split("\0")[:-1]

    def adopt(self) -> tuple[Run, dict[str, Service]]:
        """The run, and the services as Ansible reads them back from the files that it wrote."""
        self.dest = Path(tempfile.mkdtemp(dir=self._folder))
        run = self.play("adopt", sglang_adopt_dest=str(self.dest))
        if not run.ok:
            raise AssertionError(f"adopt failed: {run}")
        (self.dest / "hosts.json").write_text(json.dumps({"all": {"hosts": {self.host.name: None}}}))
        written = (self.dest / "host_vars").exists()
        entries: list[Any] = (
            host_variable("sglang_services", self.host.name, self.dest / "hosts.json") if written else []
        )
        return run, {entry["name"]: entry for entry in entries}
