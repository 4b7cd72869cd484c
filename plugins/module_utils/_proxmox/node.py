# SPDX-License-Identifier: GPL-3.0-or-later
"""Read the local Proxmox node through its files and pvesh, and change it through pct."""

from __future__ import annotations

import fcntl
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._commands import run
from .._errors import Failure, Refused
from .._host import guest_config as config
from .._host.guest_config import Config

_LOCK_WAIT = 10


def pvesh(path: str, *options: str) -> Any:
    return json.loads(run(["pvesh", "get", f"/nodes/localhost/{path}", *options, "--output-format", "json"]).stdout)


def storages(content: str) -> dict[str, dict[str, Any]]:
    """Return the active storages that take this kind of content, by name."""
    return {entry["storage"]: entry for entry in pvesh("storage", "--content", content) if entry.get("active")}


def as_options(settings: dict[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in (f"--{key}", value)]


def wait_until(done: Callable[[], object], seconds: float, failure: str) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"{failure} within {seconds:g} s")
        time.sleep(0.5)


class Container:
    def __init__(self, root: Path, vmid: int) -> None:
        self.root = root
        self.vmid = vmid
        self._path = root / f"etc/pve/lxc/{vmid}.conf"

    def read_config(self) -> Config | None:
        """Read the file once, so that the current, pending and raw keys all belong to one digest."""
        if self._path.exists():
            return config.load(self._path)
        if not self._path.parent.is_dir():
            raise Refused("there is no /etc/pve/lxc here: run this as root on a Proxmox VE node")
        if other := next(self.root.glob(f"etc/pve/nodes/*/*/{self.vmid}.conf"), None):
            kind = "container" if other.parent.name == "lxc" else "VM"
            raise Refused(f"id {self.vmid} belongs to a {kind} on node {other.parent.parent.name}")
        return None

    def status(self) -> tuple[int | None, bool]:
        """Return the PID of its init process while it runs, and whether it is under HA."""
        found = pvesh(f"lxc/{self.vmid}/status/current")
        return int(found["pid"]) if found.get("pid") else None, bool(found.get("ha", {}).get("managed"))

    def pid(self) -> int | None:
        return self.status()[0]

    def pct(self, command: str, *arguments: str) -> None:
        run(["pct", command, str(self.vmid), *arguments])

    def shell(self, script: str, *arguments: str, stdin: str = "") -> str:
        argv = ["pct", "exec", str(self.vmid), "--keep-env", "0", "--", "/bin/sh", "-ec", script, "sh", *arguments]
        return run(argv, stdin=stdin).stdout

    def edit(self, change: Callable[[str], str], digest: str | None = None) -> Config:
        """Change the file's text under Proxmox's own lock, since pct cannot change `lxc.*` keys."""
        lock_path = self.root / f"run/lock/lxc/pve-config-{self.vmid}.lock"
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        with lock_path.open("ab") as lock:
            wait_until(lambda: _try_lock(lock.fileno()), _LOCK_WAIT, f"could not lock container {self.vmid}")
            before = config.load(self._path)
            # This also catches a `lock:` key that has appeared since the plan was made.
            if digest not in (None, before.digest):
                raise Failure(f"someone else changed container {self.vmid} meanwhile; run this again")
            after = config.parse(change(before.text))
            if (after.current, after.pending, after.raw) == (before.current, before.pending, before.raw):
                return before
            # /etc/pve allows no chmod or chown, so the collection's usual way to write does not work there.
            draft = self._path.with_name(f"{self._path.name}.tmp.gpufleet")
            try:
                draft.write_bytes(after.content)
                draft.replace(self._path)
            except OSError as error:
                raise Failure(f"cannot write {self._path}: {error.strerror}. Has the cluster quorum?") from error
        return after


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
