# SPDX-License-Identifier: GPL-3.0-or-later
"""The two ways to deploy, in turn on one host, with one runtime."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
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
    unit_prefix: str
    first_port: int
    variables: dict[str, Any]

    @property
    def client(self) -> Client:
        """Of the first service."""
        return self.machine.client({"port": self.first_port})

    @contextmanager
    def turn(self, services: list[Service]) -> Iterator[None]:
        """Its servers run only now, so that the other side's take no memory from the page cache."""
        self._systemctl("start", services)
        for service in self._placed(services):
            self.machine.await_answer(service)
        yield
        self.stop(services)

    def stop(self, services: list[Service]) -> None:
        self._systemctl("stop", services)

    def attempt(self, services: list[Service], **variables: Any) -> Run:
        variables |= {**self.variables, f"{self.unit_prefix}_services": self._placed(services)}
        return Run(self.playbook, {self.machine.host.name: variables}).wait()

    def deploy(self, services: list[Service]) -> Run:
        run = self.attempt(services)
        if not run.ok:
            raise LabError(f"{self.name} failed: {run}")
        return run

    def _placed(self, services: list[Service]) -> list[Service]:
        return [changed(service, port=self.first_port + number) for number, service in enumerate(services)]

    def _systemctl(self, verb: str, services: list[Service]) -> None:
        self.machine.host.shell(
            " ".join(["systemctl", verb, *(f"{self.unit_prefix}-{each['name']}" for each in services)])
        )


def deploy_both(machine: Machine, services: list[Service]) -> tuple[Contender, Contender]:
    ours = Contender("ours", machine, "gpufleet.inference.rollout", "sglang", 30000, {})
    ours.deploy(services)
    runtime = {"conventional_python": machine.argv(services[0])[0]}
    ours.stop(services)
    baseline = Contender("baseline", machine, str(_CONVENTIONAL), "conventional", 31000, runtime)
    baseline.deploy(services)
    baseline.stop(services)
    return ours, baseline
