# SPDX-License-Identifier: GPL-3.0-or-later
"""What the molecule tests work with: a lab host, the services meant for it, and what systemd says of them."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import testinfra

from .clients import Client
from .hosts import Host
from .layout import SSH_CONFIG
from .playbooks import Run
from .processes import LabError, wait_for
from .shim.lab_faults import HELD

JOB = "gpufleet-rollout.service"
# Every key in a test starts with this, and no run may print it.
SECRET = "lab-secret-"
Service = dict[str, Any]


def changed(service: Service, **changes: Any) -> Service:
    """`args` and `env` are merged, other options replaced; None removes an option."""
    merged = {name: service.get(name, {}) | changes[name] for name in ("args", "env") if name in changes}
    return {name: value for name, value in (service | changes | merged).items() if value is not None}


def start(playbook: str, hosts: dict[str, dict[str, Any]], *options: str) -> Run:
    return Run(f"gpufleet.inference.{playbook}", hosts, ["-vvv", "--diff", *options])


def finish(run: Run) -> Run:
    if SECRET in run.wait().output:
        raise AssertionError(f"a secret was printed: {run.log}")
    return run


class Machine:
    def __init__(self, host: Host, **variables: Any) -> None:
        self.host = host
        self.variables = variables
        self.infra = testinfra.get_host(f"ssh://{host.name}", ssh_config=str(SSH_CONFIG), controlpersist=0)

    def start(self, playbook: str, *services: Service, check: bool = False, **variables: Any) -> Run:
        hosts = {self.host.name: {**self.variables, "sglang_services": list(services), **variables}}
        return start(playbook, hosts, *(["--check"] if check else []))

    def play(self, playbook: str, *services: Service, **options: Any) -> Run:
        return finish(self.start(playbook, *services, **options))

    def attempt(self, *services: Service, **options: Any) -> Run:
        return self.play("rollout", *services, **options)

    def deploy(self, *services: Service, **options: Any) -> Run:
        """A rollout that has to succeed."""
        run = self.attempt(*services, **options)
        if not run.ok:
            raise AssertionError(f"the rollout failed: {run}")
        return run

    def client(self, service: Service) -> Client:
        return Client(f"http://{self.host.address}:{service.get('port', 30000)}", service.get("api_key"))

    def unit(self, service: Service, name: str) -> str:
        return self.infra.check_output("systemctl show --value -p %s %s", name, f"sglang-{service['name']}.service")

    def pid(self, service: Service) -> int:
        return int(self.unit(service, "MainPID"))

    def argv(self, service: Service) -> list[str]:
        """As the kernel has it."""
        return self._words(service, "cmdline")

    def environment(self, service: Service) -> dict[str, str]:
        return dict(word.split("=", 1) for word in self._words(service, "environ"))

    def active_units(self) -> list[str]:
        listing = self.infra.check_output(
            "systemctl list-units --plain --no-legend --state=active,activating 'sglang-*' 'llm*'"
        )
        return [line.split()[0] for line in listing.splitlines()]

    def servers(self) -> list[str]:
        """The command line of each server's main process, whichever unit it is in."""
        lines = self.infra.check_output("ps -eww -o ppid=,args=").splitlines()
        return [line for line in lines if line.split()[0] == "1" and "sglang.launch_server" in line]

    def leftovers(self, service: Service) -> list[str]:
        """What a handover has left behind."""
        folder = f"/var/lib/gpufleet/sglang/{service['name']}"
        live = json.loads(self.host.shell(f"cat {folder}/state.json"))["slot"]
        unit = f"sglang-{service['name']}.service"
        idle = "b" if live == "a" else "a"
        searches = [
            f"systemctl list-units --all --plain --no-legend 'sglang-*' 'gpufleet-*' | grep -v {unit}",
            "find /etc/systemd /var/lib/gpufleet -name saved -prune -o -name 'sglang-*.[ab].*' -print",
            f"find /etc/systemd {folder} -type f -name '{idle}.*' -o -name '*.draft'",
            "find /run/systemd/system /run/systemd/system.control -name 'sglang-*'",
            "find /var/lib/gpufleet /run/gpufleet -name handover.json -o -name request.json -o -name code",
            f"nft list tables | grep -v '_{live}$'",
        ]
        return [line for search in searches for line in self.infra.run(search).stdout.splitlines()]

    def systemd_log(self, service: Service, since: float, text: str) -> list[float]:
        """When systemd said `text` about the service's unit, under any of its names."""
        query = "journalctl --sync; journalctl --quiet --output=json --since=@%s --unit=%s"
        lines = self.infra.check_output(query, f"{since:.6f}", f"sglang-{service['name']}.*").splitlines()
        entries = [entry for entry in map(json.loads, lines) if entry.get("_PID") == "1"]
        return [int(entry["__REALTIME_TIMESTAMP"]) / 1e6 for entry in entries if text in entry["MESSAGE"]]

    def starts(self, service: Service, since: float) -> int:
        return len(self.systemd_log(service, since, "Started "))

    def events(self, run: Run, phase: str) -> list[dict[str, Any]]:
        """What the host recorded in a phase, from the start of this run on."""
        files = (self.host.root / "run/gpufleet/runs").glob("*/events.jsonl")
        events = [json.loads(line) for file in files for line in file.read_text().split("\n")[:-1]]
        wanted = [event for event in events if event["time"] >= run.began and event["phase"] == phase]
        return sorted(wanted, key=lambda event: event["time"])

    def passed_checks(self, run: Run, phase: str = "verify") -> set[str]:
        lists = [re.match(r"passed: ([^;]*)", event["message"]) for event in self.events(run, phase)]
        return {name for names in lists if names for name in names[1].split(", ")}

    def await_phase(self, run: Run, phase: str, pause: float = 0.1) -> None:
        wait_for(lambda: self.events(run, phase) or run.finished, f"the phase {phase}", 600, pause)
        if not self.events(run, phase):
            raise LabError(f"the run ended before the phase {phase}: {run}")

    def await_job(self) -> None:
        """Until the host has finished a rollout, and any recovery, by itself."""
        state = f"systemctl show --value -p ActiveState {JOB}"
        wait_for(lambda: self.host.shell(f"sleep 0.3; {state}").strip() in ("inactive", "failed"), JOB, 600)

    def await_answer(self, service: Service, timeout: float = 300) -> None:
        wait_for(self.client(service).generates, f"{service['name']} to answer", timeout)

    @contextmanager
    def mid_swap(self, service: Service, **options: Any) -> Iterator[tuple[Run, Service]]:
        """Change a service, and hold the new server in its load: the old one is gone, and nothing is committed."""
        marker = f"/run/lab-hold-{uuid.uuid4().hex}"
        held = changed(service, env={"LAB_HOLD": marker})
        self.host.shell(f"touch {marker}")
        run = self.start("rollout", held, **options)
        try:
            self.await_phase(run, "start")
            log = f"sleep 0.3; journalctl --since=@{run.began:.6f} --identifier=sglang-{service['name']}"
            wait_for(lambda: HELD in self.host.shell(log), "the new server to load", 300)
            yield run, held
        finally:
            if self.host.running:
                self.host.shell(f"rm -f {marker}")

    def snapshot(self) -> str:
        """Differs once anything that a rollout could write has been written."""
        folders = "/etc /var/lib/gpufleet /var/lib/sglang* /var/cache/gpufleet /run/gpufleet /run/systemd/system"
        return self.infra.run(f"find {folders} -printf '%p %s %T@\\n' | sort").stdout

    def exposed_secrets(self) -> list[str]:
        """The processes and files through which an unrelated user could learn a key."""
        processes = [line for line in self.infra.check_output("ps -eww -o args").splitlines() if SECRET in line]
        search = f"grep -rlIs -D skip {SECRET} /etc /home /root /run /tmp /var"
        files = self.infra.run(f"setpriv --reuid=nobody --regid=nogroup --clear-groups {search}").stdout
        return processes + files.splitlines()

    def _words(self, service: Service, name: str) -> list[str]:
        return (self.host.root / f"proc/{self.pid(service)}/{name}").read_bytes().decode().split("\0")[:-1]
