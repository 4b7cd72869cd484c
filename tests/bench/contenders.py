# SPDX-License-Identifier: GPL-3.0-or-later
"""The two ways to deploy, side by side on one host, with one runtime."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.clients import Client
from lab.deployment import Machine, Service, changed
from lab.playbooks import Run
from lab.processes import LabError

_CONVENTIONAL = Path(__file__).parent / "conventional/playbook.yml"


@dataclass(frozen=True)
class Contender:
    name: str
    machine: Machine
    playbook: str
    services_variable: str
    first_port: int
    variables: dict[str, Any]

    @property
    def client(self) -> Client:
        """Of the first service."""
        return self.machine.client({"port": self.first_port})

    def attempt(self, services: list[Service], **variables: Any) -> Run:
        placed = [changed(service, port=self.first_port + number) for number, service in enumerate(services)]
        variables |= {**self.variables, self.services_variable: placed}
        return Run(self.playbook, {self.machine.host.name: variables}).wait()

    def deploy(self, services: list[Service]) -> Run:
        run = self.attempt(services)
        if not run.ok:
            raise LabError(f"{self.name} failed: {run}")
        return run


def deploy_both(machine: Machine, services: list[Service]) -> tuple[Contender, Contender]:
    ours = Contender("ours", machine, "gpufleet.inference.rollout", "sglang_services", 30000, {})
    ours.deploy(services)
    runtime = {"conventional_python": machine.argv(services[0])[0]}
    baseline = Contender("baseline", machine, str(_CONVENTIONAL), "conventional_services", 31000, runtime)
    baseline.deploy(services)
    return ours, baseline
