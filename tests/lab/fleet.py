# SPDX-License-Identifier: GPL-3.0-or-later
"""Several lab hosts behind a real SMG gateway, and clients that stream through it."""

from __future__ import annotations

import json
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import requests

from .clients import Client
from .deployment import SECRET, Machine, Service, finish, start
from .hosts import Host
from .layout import STATE
from .playbooks import Run
from .processes import wait_for

ADMIN_KEY = f"{SECRET}of-the-control-plane"
GATEWAY_UNIT = "gpufleet-gateway.service"
GATEWAY = {
    "sglang_gateway_host": "0.0.0.0",
    "sglang_gateway_admin_key": ADMIN_KEY,
    "sglang_gateway_wheelhouse": "/lab/gateway",
    # So that every worker gets its share of identical requests.
    "sglang_gateway_args": {"policy": "round_robin"},
}


class Fleet:
    """The first machine also carries the gateway. `services` is the inventory: one list for each machine."""

    def __init__(self, machines: list[Machine]) -> None:
        self.machines = machines
        self.names = [machine.host.name for machine in machines]
        self.services: list[list[Service]] = [[] for _machine in machines]
        self.gateway: dict[str, Any] | None = dict(GATEWAY)
        self.url = f"http://{machines[0].host.address}:30080"

    def want(self, *services: Service) -> None:
        """On every machine."""
        self.services = [list(services) for _machine in self.machines]

    def hosts(self) -> dict[str, dict[str, Any]]:
        return {
            machine.host.name: {"sglang_address": machine.host.address, "sglang_services": services}
            for machine, services in zip(self.machines, self.services, strict=True)
        }

    def start(self, playbook: str = "rollout", *options: str, **variables: Any) -> Run:
        (STATE / "runs").mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", suffix=".json", dir=STATE / "runs", delete=False) as file:
            gateways = {self.names[0]: self.gateway} if self.gateway else {}
            json.dump({"all": {"vars": variables}, "sglang_gateways": {"hosts": gateways}}, file)
        return start(playbook, self.hosts(), "--inventory", file.name, *options)

    def play(self, playbook: str = "rollout", *options: str, **variables: Any) -> Run:
        return finish(self.start(playbook, *options, **variables))

    def deploy(self, *options: str, **variables: Any) -> Run:
        """A rollout that has to succeed."""
        run = self.play("rollout", *options, **variables)
        if not run.ok:
            raise AssertionError(f"the rollout failed: {run}")
        return run

    def pids(self, service: Service) -> list[int]:
        return [machine.pid(service) for machine in self.machines]

    def gateway_pid(self) -> int:
        return int(self.machines[0].host.shell(f"systemctl show --value -p MainPID {GATEWAY_UNIT}"))

    def workers(self) -> dict[str, dict[str, Any]]:
        """By URL, as the gateway has them."""
        return {entry["url"]: entry for entry in Client(self.url, ADMIN_KEY).request("/workers").json()["workers"]}

    def ready(self) -> set[str]:
        return {url for url, entry in self.workers().items() if entry["status"] == "ready"}

    def urls(self, service: Service) -> list[str]:
        return [machine.client(service).url for machine in self.machines]

    def streams(self, service: Service, **options: Any) -> Streams:
        return Streams(Client(self.url, service.get("api_key")), service["model"], **options)


@contextmanager
def fresh_fleet(size: int) -> Iterator[Fleet]:
    hosts = [Host(f"fleet-{os.getpid()}-{number}") for number in range(1, size + 1)]
    try:
        with ThreadPoolExecutor(3) as pool:
            booted = list(pool.map(Host.create, hosts))
        yield Fleet(list(map(Machine, booted)))
    finally:
        for host in hosts:
            host.remove()


def table(run: Run) -> list[dict[str, str]]:
    """The rows of the summary, of which there has to be exactly one."""
    (text,) = re.findall(r"^HOST +SERVICE.*\n(?:.*  .*\n)*", run.output, re.MULTILINE)
    headings, *rows = (re.split(" {2,}", line) for line in text.splitlines())
    return [dict(zip(map(str.lower, headings), row, strict=True)) for row in rows if len(row) == len(headings)]


def column(run: Run, name: str) -> list[str]:
    return [row[name] for row in table(run)]


class Streams:
    """Clients that stream answers of a known length, from before the block until after it, and never retry."""

    def __init__(self, client: Client, model: str, threads: int = 3, pause: float = 0.2, at_least: int = 1) -> None:
        self.completed = 0
        self.failures: list[str] = []
        self.slowest = 0.0
        self._client, self._model, self._pause, self._at_least = client, model, pause, at_least
        self._stop, self._counting = threading.Event(), threading.Lock()
        self._threads = [threading.Thread(target=self._ask, daemon=True) for _thread in range(threads)]

    def __enter__(self) -> Streams:
        for thread in self._threads:
            thread.start()
        self._await(1)
        return self

    def __exit__(self, error: object, *_details: object) -> None:
        try:
            if error is None:
                self._await(max(self._at_least, self.completed + len(self._threads)))
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join()
        print(f"{self.completed} streams completed, {len(self.failures)} failed; the slowest took {self.slowest:.1f} s")

    def _await(self, count: int) -> None:
        wait_for(lambda: self.failures or self.completed >= count, f"{count} streams", 600)

    def _ask(self) -> None:
        while not self._stop.wait(self._pause):
            began = time.monotonic()
            failure = self._stream()
            with self._counting:
                self.slowest = max(self.slowest, time.monotonic() - began)
                self.completed += not failure
                self.failures += [failure] if failure else []

    def _stream(self, tokens: int = 8) -> str:
        fields = {"stream": True, "ignore_eos": True, "max_tokens": tokens, "stream_options": {"include_usage": True}}
        try:
            response = self._client.chat(model=self._model, **fields)
            lines = [line for line in response.text.splitlines() if line]
        except requests.RequestException as error:
            return repr(error)
        if response.status_code != 200 or lines[-1:] != ["data: [DONE]"]:
            return f"HTTP {response.status_code}: {lines[-1:]}"
        usage = json.loads(lines[-2].removeprefix("data: ")).get("usage") or {}
        return "" if usage.get("completion_tokens") == tokens else f"cut: {lines[-2]}"
