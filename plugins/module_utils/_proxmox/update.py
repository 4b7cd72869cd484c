# SPDX-License-Identifier: GPL-3.0-or-later
"""Bring an existing container to the wanted settings and ready it for Ansible, or else put it back as it was."""

from __future__ import annotations

import re
from typing import Any

from .. import _files, _records
from .._errors import Failure, Refused
from .._gpu.holders import find_holders
from .._gpu.nvidia import read_driver
from .._gpu.pci import read_devices
from .._host.guest_config import Config, replace_raw, reverted
from . import advice, inside
from .changes import APPLIED_LIVE, Changes, Wanted, disruptions, plan_changes, restart_reasons
from .node import Container, as_options, wait_until
from .request import Request

_SOMEONE_ELSES_TURN = re.compile(r"detected modified configuration|CT is locked|can't lock file")


class Update:
    def __init__(self, container: Container, request: Request, wanted: Wanted, config: Config, pid: int | None) -> None:
        self.container = container
        self.request = request
        self.wanted = wanted
        self.config = config
        self.pid = pid
        self.changes = plan_changes(config, wanted)
        # Proxmox does not show raw keys as pending, so a restart for them is noted until the init process changes.
        self.owed = container.root / f"run/gpufleet-node/restart-{request.vmid}.json"
        self._keys_written: list[str] = []

    def run(self, check_mode: bool) -> dict[str, Any]:
        found = inside.prepare(self.container, self.request.ssh_keys, apply=False) if self.pid else inside.Inside()
        services = found.services
        reasons = self._restart_reasons(self.config, self.changes)
        disrupting = disruptions(self.config, self.changes) if self.pid else []
        if reasons or not self.pid:
            self._require_startable()
        # One consent covers both, so the refusal must name both.
        harms = [f"must restart to take up {', '.join(reasons)}"] if reasons else []
        if disrupting:
            harms.append(f"would get {' and '.join(disrupting)} at once")
        if harms:
            self._require_consent(f"it {' and '.join(harms)}", services)
        changed = bool(self.changes or reasons or not self.pid or found.steps)
        if changed and not check_mode:
            found, reasons = self._apply_or_undo(reasons, services)
        return {
            "changed": changed,
            "restart": bool(reasons),
            "restart_reasons": reasons,
            "disruptions": disrupting,
            "replaced_network": self.config.current.get("net0") if "net0" in self.changes.updates else None,
            "services": services,
            "host_keys": found.host_keys,
            "addresses": found.addresses,
            "warnings": self._warnings(found, bool(reasons)),
            "diff": self._diff(found.steps, reasons),
        }

    def _restart_reasons(self, config: Config, changes: Changes) -> list[str]:
        if not self.pid:
            return []
        owed = _records.read(dict, self.owed)
        return sorted({*restart_reasons(config, changes), *(owed["keys"] if owed and owed["pid"] == self.pid else ())})

    def _require_startable(self) -> None:
        """Refuse if a device or folder has gone, since the container would not come back from a restart."""
        kept = Config(current=self._settings_afterwards())
        for path in (*kept.device_paths(), *kept.bind_sources()):
            if not self.request.will_exist(self.container.root, path):
                raise Refused(f"it could not start, because the node has no {path}: restore that, or remove its key")

    def _require_consent(self, harm: str, services: list[str]) -> None:
        if self.request.allow_restart:
            return
        root = self.container.root
        holders = find_holders(root, read_devices(root), read_driver(root)).by_address.values()
        users = {str(process) for group in holders for process in group if process.container == self.request.vmid}
        if services or users:
            raise Refused(
                f"{harm}, but is serving: {', '.join(services or sorted(users))}. "
                "Set allow_restart (gpu_container_allow_restart in the role)"
            )

    def _apply_or_undo(self, reasons: list[str], services: list[str]) -> tuple[inside.Inside, list[str]]:
        owed_before = _records.read(dict, self.owed)
        try:
            return self._apply(reasons, services)
        except Failure as failure:
            try:
                self._undo(services, owed_before)
            except Failure as second:
                raise Failure(f"{failure}\nGoing back failed too, so check it with `pct config`: {second}") from second
            raise Failure(f"{failure}\nIts configuration is as it was.") from failure

    def _apply(self, reasons: list[str], services: list[str]) -> tuple[inside.Inside, list[str]]:
        if reasons:
            _records.write(self.owed, {"pid": self.pid, "keys": reasons})
        written = self._configure()
        waiting = self._restart_reasons(written, plan_changes(written, self.wanted))
        if waiting and not reasons:
            self._require_consent(f"Proxmox left {', '.join(waiting)} pending, so it must restart", services)
        if not self.pid:
            self._power("start")
        found = inside.prepare(self.container, self.request.ssh_keys, apply=True)
        if waiting:
            self._power("reboot", "--timeout", str(self.request.timeout))
            inside.start_services(self.container, services)
        return found, waiting

    def _configure(self) -> Config:
        """Remove old raw lines first and add new ones last, so that it can start wherever this is cut short."""
        changes = self.changes
        config = self.container.edit(lambda text: replace_raw(text, changes.raw_removed, []), self.config.digest)
        if changes.updates or changes.deletions:
            deletions = {"delete": ",".join(changes.deletions)} if changes.deletions else {}
            # Even a call that fails may have written them, since Proxmox saves the file while it changes a network.
            self._keys_written = [*changes.updates, *changes.deletions]
            try:
                self.container.pct("set", *as_options({**changes.updates, **deletions, "digest": config.digest}))
            except Failure as failure:
                if _SOMEONE_ELSES_TURN.search(str(failure)):
                    self._keys_written = []
                raise
        return self.container.edit(lambda text: replace_raw(text, [], changes.raw_added))

    def _undo(self, services: list[str], owed_before: dict[str, Any] | None) -> None:
        before, changes, pid = self.config, self.changes, self.container.pid()
        untouched = pid == self.pid
        # A start applies other people's pending changes too. One that has made or freed a volume cannot be taken back.
        theirs = [key for key in before.pending if not key.startswith(("mp", "rootfs", "unused"))]
        keys = [*self._keys_written, *theirs]
        try:
            if pid and untouched:
                self._take_back_live_changes()
        finally:
            self.container.edit(lambda text: reverted(text, before, keys, changes.raw_removed, changes.raw_added))
        _files.remove(self.owed)
        if untouched:
            if owed_before:
                _records.write(self.owed, owed_before)
            return
        if pid:
            self.container.pct("shutdown", "--timeout", str(self.request.timeout))
            wait_until(lambda: not self.container.pid(), self.request.timeout, "it did not stop")
        if self.pid:
            self._start_without_pending(theirs)
            inside.start_services(self.container, services)

    def _start_without_pending(self, keys: list[str]) -> None:
        """Hide the pending changes from this start, since one of them may be why the last start failed."""
        self.container.edit(lambda text: reverted(text, Config(self.config.current), keys, [], []))
        try:
            self._power("start")
        finally:
            self.container.edit(lambda text: reverted(text, self.config, keys, [], []))

    def _take_back_live_changes(self) -> None:
        before = {**APPLIED_LIVE, **self.config.current}
        if live := {key: before[key] for key in self._keys_written if key in APPLIED_LIVE and before[key]}:
            self.container.pct("set", *as_options(live))

    def _power(self, command: str, *options: str) -> None:
        try:
            self.container.pct(command, *options)
        except Failure as failure:
            raise Failure(f"{failure}. `pct start {self.request.vmid} --debug` shows why a start fails") from failure
        # For a container under HA, pct only files a request.
        wait_until(lambda: self.container.pid() not in (None, self.pid), self.request.timeout, "it did not start")
        _files.remove(self.owed)

    def _warnings(self, found: inside.Inside, restart: bool) -> list[str]:
        notes = [
            *advice.on_settings(self.config, self.changes),
            *advice.on_mounts(self.container.root, self.config, self.wanted),
        ]
        if found.own_libraries:
            notes.append(f"its own {', '.join(found.own_libraries)} will not follow the node's driver; uninstall that")
        foreign = sorted(self.config.pending.keys() - self.changes.managed.keys())
        if foreign and (restart or not self.pid):
            notes.append(f"starting it also applies the pending changes of {', '.join(foreign)}")
        return notes

    def _settings_afterwards(self) -> dict[str, str]:
        settings = {**self.config.upcoming, **self.changes.managed}
        return {key: value for key, value in settings.items() if value is not None}

    def _diff(self, steps: list[str], reasons: list[str]) -> dict[str, str]:
        before, changes = self.config, self.changes
        raw = [entry for entry in before.raw if entry not in changes.raw_removed] + changes.raw_added
        if reasons:
            steps = [*steps, f"restart for {', '.join(reasons)}"]
        elif not self.pid:
            steps = [*steps, "start"]
        return {
            "before": _render(before.upcoming, before.raw),
            "after": _render(self._settings_afterwards(), raw) + "".join(f"# {each}\n" for each in steps),
        }


def _render(settings: dict[str, str], raw: list[tuple[str, str]]) -> str:
    entries = [*sorted(settings.items()), *raw]
    # A container's environment can hold secrets, and is never changed here.
    shown = [(key, value) for key, value in entries if key != "env" and not key.startswith("lxc.environment")]
    return "".join(f"{key}: {value}\n" for key, value in shown)
