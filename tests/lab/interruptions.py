# SPDX-License-Identifier: GPL-3.0-or-later
"""Interrupting a rollout of the stand-in engine at each phase, in each way.

The rollout is frozen as soon as it announces the phase, struck, and thawed. A short phase may be over by then, but
what is required afterwards holds wherever the fault lands.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from .deployment import JOB, Machine, Service, changed, finish
from .playbooks import Run
from .processes import wait_for

PHASES = ("fetch", "validate", "standby", "warm", "drain", "start", "verify", "commit", "restore")
_SMALL_DISK = "/mnt/small"
_WRITTEN_FOLDERS = ("/etc/systemd/system", "/var/lib/gpufleet", "/var/cache/gpufleet")


@dataclass
class Scene:
    machine: Machine
    wanted: Service
    runs: list[Run] = field(default_factory=list)


def kill_controller(scene: Scene) -> None:
    scene.runs[0].kill()


def kill_transaction(scene: Scene) -> None:
    scene.machine.infra.run(f"systemctl kill --kill-whom=main --signal=KILL {JOB}")


def kill_container(scene: Scene) -> None:
    # Ansible would reconnect, and carry on with the host that has booted.
    scene.runs[0].kill()
    scene.machine.host.kill()
    scene.machine.host.boot()


def fill_disk(scene: Scene) -> None:
    filled = scene.machine.infra.run(f"head -c 100M /dev/zero > {_SMALL_DISK}/filler")
    assert "No space left" in filled.stderr


def start_second_rollout(scene: Scene) -> None:
    second = scene.machine.start("rollout", changed(scene.wanted, args={"label": "second"}))
    scene.runs.append(second)
    wait_for(lambda: "earlier" in second.output or second.finished, "the second rollout to meet the first")


def kill_engines(scene: Scene) -> None:
    scene.machine.infra.run("systemctl kill --signal=KILL %s", f"sglang-{scene.wanted['name']}.*")


_FAULTS = (kill_controller, kill_transaction, kill_container, fill_disk, start_second_rollout, kill_engines)
FAULTS = {fault.__name__: fault for fault in _FAULTS}
MATRIX = list(itertools.product(PHASES, FAULTS))


def require_survival(boot: Callable[..., Machine], old: Service, phase: str, fault: str) -> None:
    machine = boot(own_runtimes=phase == "fetch")
    _prepare(machine, building=phase == "fetch", small_disk=FAULTS[fault] is fill_disk)
    machine.deploy(old)
    good = changed(old, args={"label": "new"}, version="99.0.2" if phase == "fetch" else old["version"])
    scene = Scene(machine, changed(good, env={"LAB_FAULT": "die_on_long_prompt"}) if phase == "restore" else good)

    first = machine.start("rollout", scene.wanted)
    scene.runs.append(first)
    machine.await_phase(first, phase, pause=0.005)
    with _frozen(machine):
        passed = machine.passed_checks(first)  # a boot forgets them
        FAULTS[fault](scene)
    for run in scene.runs:
        finish(run)
    machine.await_job()

    machine.await_answer(old, timeout=30)
    assert len(machine.active_units()) == 1, scene.runs
    assert machine.infra.service(f"sglang-{old['name']}").is_enabled, scene.runs
    assert "LAB_FAULT" not in machine.environment(old), scene.runs
    if "--label" in machine.argv(old):
        assert "same_process" in passed | machine.passed_checks(first), scene.runs

    machine.host.shell(f"rm -f {_SMALL_DISK}/filler")
    machine.deploy(good, sglang_force=True)
    machine.await_job()
    assert "new" in machine.argv(old)
    assert _leftovers(machine, old) == []


def _prepare(machine: Machine, *, building: bool, small_disk: bool) -> None:
    if building:
        unpack = "python3 -m zipfile -e /lab/stand-in/wheels/uv-*.whl /srv/uv"
        machine.host.shell(f"{unpack} && install /srv/uv/*/scripts/uv /usr/local/bin")
    if small_disk:
        machine.host.shell(f"mkdir {_SMALL_DISK} && mount -t tmpfs -o size=8m,mode=755 small {_SMALL_DISK}")
        for folder in (*_WRITTEN_FOLDERS, *(["/opt/gpufleet"] if building else [])):
            copy = f"mkdir -p {folder} {_SMALL_DISK}{folder} && cp -aT {folder} {_SMALL_DISK}{folder}"
            machine.host.shell(f"{copy} && mount --bind {_SMALL_DISK}{folder} {folder}")


@contextmanager
def _frozen(machine: Machine) -> Iterator[None]:
    def freeze(value: str) -> None:
        # The job may have ended, or its host.
        with suppress(OSError):
            (machine.host.cgroup / "system.slice" / JOB / "cgroup.freeze").write_text(value)

    freeze("1")
    try:
        yield
    finally:
        freeze("0")


def _leftovers(machine: Machine, service: Service) -> list[str]:
    searches = [
        "find /tmp /var/tmp /root/.ansible/tmp -mindepth 1 -maxdepth 1 ! -name 'systemd-private-*' ! -name '.*-unix'",
        "for runtime in /opt/gpufleet/runtimes/99*; do test -e $runtime/built-for-*.json || echo $runtime; done",
    ]
    found = [line for search in searches for line in machine.infra.run(search).stdout.splitlines()]
    return found + machine.leftovers(service)
