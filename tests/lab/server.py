# SPDX-License-Identifier: GPL-3.0-or-later
"""A server that several tests share, because each start of real SGLang takes half a minute."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .deployment import Machine, changed
from .hosts import Host
from .playbooks import Run, host_variable


class Server:
    """The scenario's service, and the configuration in which it was last good."""

    def __init__(self, host: str, inventory: Path, machine: Machine | None = None) -> None:
        self.machine = machine or Machine(Host(host))
        (self.service,) = host_variable("sglang_services", host, inventory)
        self._converged = self.service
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

    def reset(self) -> None:
        """Return to the inventory's service, which costs no start if that is what runs."""
        self.service = self._converged
        self.change()

    def grammar(self) -> dict[str, Any]:
        """As the collection has had it from this server's own parser."""
        revisions = (self.machine.host.root / "var/lib/gpufleet/sglang" / self.service["name"]).glob("revisions/*")
        return json.loads(max(revisions, key=lambda path: int(path.stem)).read_text())["grammar"]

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
