# SPDX-License-Identifier: GPL-3.0-or-later
"""A server that a series of tests change in turn, because each start of real SGLang takes half a minute."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .deployment import Machine, changed
from .hosts import Host
from .playbooks import Run, host_variable


class Server:
    """The scenario's service, and the configuration in which it was last good."""

    def __init__(self, host: str, inventory: Path) -> None:
        self.machine = Machine(Host(host))
        (self.service,) = host_variable("sglang_services", host, inventory)
        self.client = self.machine.client(self.service)

    @property
    def pid(self) -> int:
        return self.machine.pid(self.service)

    @property
    def version(self) -> str:
        return self.client.request("/server_info").json()["version"]

    def attempt(self, **changes: Any) -> Run:
        return self.machine.attempt(changed(self.service, **changes))

    def change(self, **changes: Any) -> Run:
        service = changed(self.service, **changes)
        run = self.machine.deploy(service)
        self.service = service
        return run

    def assert_last_good_serves(self) -> None:
        """What runs is the last good revision, alone, and a rollout of it finds nothing to do."""
        assert "Paris" in self.client.message()["content"]
        environment = self.machine.environment(self.service)
        assert {name: value for name, value in environment.items() if name.startswith("LAB_")} == {
            name: value for name, value in self.service["env"].items() if name.startswith("LAB_")
        }
        assert len(self.machine.active_units()) == 1
        pid = self.pid
        self.machine.deploy(self.service)
        assert self.pid == pid
