# SPDX-License-Identifier: GPL-3.0-or-later
"""systemd and the process tell what a hand-written unit really runs."""

from __future__ import annotations

import os
import pwd
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import _paths
from .._errors import Refused
from .._host import processes
from .._sglang import launch_line
from .._systemd import control
from .._systemd.configuration import Configuration, keys_in
from . import directives, entries, hazards
from .entries import Start

# Anything else around a server, such as sshd or supervisord, has a life of its own that we must not replace.
_WRAPPERS = re.compile(r"(ba|da|z)?sh|conda|(micro)?mamba|uv|poetry|pixi|sudo|su|runuser|nohup|tee|time")
_CONTAINER_TOOLS = re.compile(r"docker(-compose)?|podman|nerdctl|ctr|apptainer|singularity|enroot")


@dataclass(frozen=True)
class Observation:
    configuration: Configuration
    entry: dict[str, Any]
    # This is the server's own process, not always the unit's main one, or 0 if it is not running.
    pid: int
    hazards: list[str]
    notes: list[str]
    # It is None where a script stands between the unit and the server.
    matches_unit: bool | None


def observe(unit: str) -> Observation:
    """Describe a unit, or refuse one that an inventory cannot express."""
    configuration = Configuration(unit)
    _require_movable(configuration)
    status = control.status(unit)
    pid = _server_of(status)
    written = _as_written(configuration, required=not pid)
    start = as_running(pid, written.line.launcher if written else []) if pid else written
    if not start:
        raise Refused("it is not running, and only a running process can tell what its script does: start it first")
    keys = keys_in("".join(Path(path).read_text(encoding="utf-8", errors="replace") for path in configuration.files))
    carried = directives.of_unit(configuration, keys)
    own = {
        "WorkingDirectory": start.folder.replace("%", "%%"),
        **({} if written else directives.of_process(configuration, pid)),
    }
    carried["Service"] = {**carried.get("Service", {}), **own}
    entry: dict[str, Any] = {
        "name": name_for(configuration.unit),
        "adopts": configuration.unit,
        **({} if status.up else {"state": "stopped"}),
    }
    entry |= {**entries.entry_of(start), "unit": carried}
    matches = _same(start, written) and configuration.value("NeedDaemonReload") == "no" if written else None
    found = hazards.find(configuration, start.line.args(), entry)
    if matches is False:
        found.append("The unit was edited after the server started. The inventory describes what is running.")
    if status.up and configuration.value("UnitFileState") in ("disabled", "static"):
        found.append("It is not enabled, so it may not start at boot. A rollout leaves that as it is.")
    replaced = ", ".join(key for key in keys if key in directives.REPLACED)
    notes = [f"From its first change on, the collection's own settings replace {replaced}."] if replaced else []
    return Observation(configuration, entry, pid, found, notes, matches)


def as_running(pid: int, launcher: list[str]) -> Start:
    line = launch_line.parse(processes.command_line(pid))
    if not line:
        raise Refused("its server has just exited")
    uid = int(processes.status(pid, "Uid").split()[0])
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        raise Refused(f"it runs as user {uid}, who has no account on this host") from None
    return Start(replace(line, launcher=launcher), processes.environment(pid), user, os.readlink(f"/proc/{pid}/cwd"))


def as_written(configuration: Configuration) -> Start | None:
    """Return what the unit's next start would run, or None if that is a script."""
    line = launch_line.parse(configuration.argv())
    if not line:
        return None
    launcher, env = entries.without_env(line, {"PATH": _paths.SYSTEM_PATH, **configuration.environment})
    user = configuration.value("User") or "root"
    folder = configuration.value("WorkingDirectory").lstrip("!") or "/"
    return Start(replace(line, launcher=launcher), env, user, os.path.expanduser(folder.replace("~", f"~{user}", 1)))


def name_for(unit: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", unit.removesuffix(".service"))
    return stem.removeprefix("sglang-").strip("-_")[:25] or "sglang"


def _as_written(configuration: Configuration, *, required: bool) -> Start | None:
    try:
        return as_written(configuration)
    except Refused:
        if required:
            raise
        return None


def _same(running: Start, written: Start) -> bool:
    given = {name: value for name, value in written.env.items() if name != "PATH"}
    return running.line.arguments == written.line.arguments and given.items() <= running.env.items()


def _require_movable(configuration: Configuration) -> None:
    if configuration.value("LoadState") != "loaded":
        raise Refused(f"systemd reports it as {configuration.value('LoadState')}")
    for words, _flags in configuration.commands("ExecStart"):
        if _CONTAINER_TOOLS.fullmatch(os.path.basename(words[0])):
            raise Refused("it runs SGLang inside a container (Docker or the like), which cannot be carried over")
    if configuration.value("Transient") == "yes" or "/generator" in configuration.value("FragmentPath"):
        raise Refused("it has no unit file of its own to go back to")
    if configuration.value("DynamicUser") == "yes":
        raise Refused("its directive DynamicUser= cannot be carried over faithfully")
    if configuration.value("TriggeredBy"):
        raise Refused(f"it is started by {configuration.value('TriggeredBy')}")
    own_folders = [
        _paths.UNITS / f"{configuration.unit}.d",
        _paths.UNITS.with_name("system.control") / f"{configuration.unit}.d",
    ]
    for path in configuration.files[1:]:
        if Path(path).parent not in own_folders:
            raise Refused(f"its drop-in {path} is shared or temporary, so it cannot be moved aside")


def _server_of(status: control.Status) -> int:
    pids = status.pids()
    servers = launch_line.servers_among(pids)
    if not servers:
        return 0
    if len(servers) > 1:
        raise Refused("it runs several servers")
    parents = {pid: int(processes.status(pid, "PPid") or 0) for pid in pids}
    for pid in pids:
        ancestor = pid
        while ancestor in parents and ancestor != servers[0]:
            ancestor = parents[ancestor]
        names = [os.path.basename(word) for word in processes.command_line(pid)[:2]]
        if ancestor != servers[0] and names and not any(map(_WRAPPERS.fullmatch, names)):
            raise Refused(f"it runs more than SGLang: {processes.describe(pid)}")
    return servers[0]
