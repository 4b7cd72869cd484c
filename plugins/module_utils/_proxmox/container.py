# SPDX-License-Identifier: GPL-3.0-or-later
"""The work of the pve_container module."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .. import _files
from .._errors import Failure, Refused
from .._gpu.holders import find_holders
from .._gpu.nvidia import read_driver
from .._gpu.pci import read_devices
from .._gpu.selection import select
from .._gpu.sysfs import ROOT
from . import inside, resources
from .changes import Changes, Wanted, plan_changes, restart_reasons, warnings
from .config import Config
from .node import Container, as_options, wait_until
from .request import Request, validate
from .resources import NodeNotReady

_RESTART_FORMAT = 1


def converge(request: Request, *, check_mode: bool, root: Path = ROOT) -> dict[str, Any]:
    validate(root, request)
    container = Container(root, request.vmid)
    config = container.read_config()
    gpus = select("gpus", request.gpus, read_devices(root))
    if not gpus:
        raise Refused("gpus names no GPU")
    creation = None if config else resources.creation_settings(root, request, gpus)
    pid = container.pid() if config else None
    result: dict[str, Any] = {
        "changed": True,
        "created": config is None,
        "running": bool(pid) or not check_mode,
        "restart": False,
        "restart_reasons": [],
        "services": [],
        "host_keys": [],
        "devices": {},
    }
    try:
        wanted = resources.resolve(root, request, gpus)
    except NodeNotReady as error:
        if not check_mode:
            raise Refused(f"{error}. Run the role gpu_host on the node first, and reboot if it says so") from None
        return {**result, "warnings": [f"container {request.vmid} not checked: {error} until gpu_host has run"]}
    result["devices"] = {address: f"/dev/nvidia{minor}" for address, minor in wanted.minors.items()}

    if creation:
        template, settings = creation[0], creation[1]
        if not check_mode:
            container.pct("create", template, *as_options(settings))
        config = container.read_config() or Config(current=settings)
    if config:
        result.update(_Update(container, request, wanted, config, pid).run(check_mode))
    if creation:
        result["diff"]["before"] = ""
    return result


class _Update:
    """Bringing a container that exists to the wanted settings, running and ready for Ansible."""

    def __init__(self, container: Container, request: Request, wanted: Wanted, config: Config, pid: int | None) -> None:
        self.container = container
        self.request = request
        self.wanted = wanted
        self.config = config
        self.pid = pid
        self.changes = plan_changes(config, wanted)
        # Proxmox does not show raw keys as pending, so a restart for them is noted until the init process changes.
        self.owed = container.root / f"run/gpufleet-node/restart-{request.vmid}.json"

    def run(self, check_mode: bool) -> dict[str, Any]:
        found = inside.prepare(self.container, self.request.ssh_keys, apply=False) if self.pid else None
        services = found.services if found else []
        reasons = self._restart_reasons(self.config, self.changes)
        if reasons:
            self._require_consent(reasons, services)
        changed = bool(self.changes or reasons or not found or found.steps)
        steps = found.steps if found else []
        if changed and not check_mode:
            reasons = self._configure(reasons, services)
            if not self.pid:
                self._power("start")
            found = inside.prepare(self.container, self.request.ssh_keys, apply=True)
            steps = found.steps
            if reasons:
                self._power("reboot", "--timeout", str(self.request.timeout))
                if services:
                    inside.start_services(self.container, services)
        return {
            "changed": changed,
            "restart": bool(reasons),
            "restart_reasons": reasons,
            "services": services,
            "host_keys": found.host_keys if found else [],
            "warnings": self._warnings(found, bool(reasons)),
            "diff": self._diff(steps, reasons),
        }

    def _restart_reasons(self, config: Config, changes: Changes) -> list[str]:
        if not self.pid:
            return []
        owed = _files.read_record(self.owed, _RESTART_FORMAT)
        return sorted({*restart_reasons(config, changes), *(owed["keys"] if owed and owed["pid"] == self.pid else ())})

    def _require_consent(self, reasons: list[str], services: list[str]) -> None:
        if self.request.allow_restart:
            return
        root = self.container.root
        holders = find_holders(root, read_devices(root), read_driver(root)).by_address.values()
        users = {str(process) for group in holders for process in group if process.container == self.request.vmid}
        if services or users:
            serving = ", ".join(services or sorted(users))
            raise Refused(
                f"it must restart to take up {', '.join(reasons)}, but is serving: {serving}. "
                "Set allow_restart (gpu_container_allow_restart in the role)"
            )

    def _configure(self, reasons: list[str], services: list[str]) -> list[str]:
        """Write the changes, and return what now waits for a restart."""
        changes, digest = self.changes, self.config.digest
        if reasons:
            _files.write_record(self.owed, _RESTART_FORMAT, {"pid": self.pid, "keys": reasons})
        # The start hook goes first: should the rest fail, it stops the container from starting with the wrong cards.
        if changes.raw_added or changes.raw_removed:
            digest = self.container.edit_raw(digest, changes.raw_removed, changes.raw_added)
        if not (changes.updates or changes.deletions):
            return reasons
        deletions = {"delete": ",".join(changes.deletions)} if changes.deletions else {}
        self.container.pct("set", *as_options({**changes.updates, **deletions, "digest": digest}))
        written = self.container.read_config() or self.config
        left_pending = self._restart_reasons(written, plan_changes(written, self.wanted))
        if left_pending and not reasons:
            try:
                self._require_consent(left_pending, services)
            except Refused as error:
                raise Failure(f"Proxmox left a change pending, so {error}") from error
        return left_pending

    def _power(self, command: str, *options: str) -> None:
        self.container.pct(command, *options)
        # For a container under HA, pct only files a request.
        wait_until(lambda: self.container.pid() not in (None, self.pid), self.request.timeout, "it did not start")
        _files.remove(self.owed)

    def _warnings(self, found: inside.Inside | None, restart: bool) -> list[str]:
        notes = warnings(self.config, self.wanted)
        if found and found.own_libraries:
            notes.append(f"its own {', '.join(found.own_libraries)} will not follow the node's driver; uninstall that")
        foreign = sorted(self.config.pending.keys() - self.changes.managed.keys())
        if foreign and (restart or not self.pid):
            notes.append(f"starting it also applies the pending changes of {', '.join(foreign)}")
        return [f"container {self.request.vmid}: {note}" for note in notes]

    def _diff(self, steps: list[str], reasons: list[str]) -> dict[str, str]:
        before, changes = self.config, self.changes
        settings = {key: value for key, value in {**before.upcoming, **changes.managed}.items() if value is not None}
        raw = [entry for entry in before.raw if entry not in changes.raw_removed] + changes.raw_added
        power = [f"restart for {', '.join(reasons)}"] if reasons else [] if self.pid else ["start"]
        return {
            "before": _render(before.upcoming, before.raw),
            "after": _render(settings, raw) + "".join(f"# {action}\n" for action in [*steps, *power]),
        }


def _render(settings: dict[str, str], raw: list[tuple[str, str]]) -> str:
    # A container's environment can hold secrets, and is never changed here.
    entries = [(key, value) for key, value in [*sorted(settings.items()), *raw] if not _is_environment(key)]
    return "".join(f"{key}: {value}\n" for key, value in entries)


def _is_environment(key: str) -> bool:
    return key == "env" or key.startswith("lxc.environment")
