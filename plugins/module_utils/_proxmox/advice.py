# SPDX-License-Identifier: GPL-3.0-or-later
"""Tell the operator what is worth knowing about a container but does not block a change."""

from __future__ import annotations

import re
import stat
from pathlib import Path

from .._gpu.nvidia import MAJOR
from .._gpu.sysfs import read
from .._host.guest_config import Config, is_true
from .changes import CPUS, Changes, Mount, Wanted

_FIRST_MAPPED_ID = 100000


def on_settings(config: Config, changes: Changes) -> list[str]:
    notes = [
        f"`{key}: {value}` can give the container other GPUs than the chosen ones; remove it"
        for key, value in config.raw
        if key.endswith(".devices.allow") and re.match(rf"a\b|c ({MAJOR}|\*):", value)
    ]
    if "cores" in config.upcoming and CPUS in dict([*config.raw, *changes.raw_added]):
        notes.append("the container gets all CPUs of its GPUs' NUMA node, which overrides its `cores`")
    return notes


def on_being_tied_down(config: Config, *, under_ha: bool) -> list[str]:
    """Warn about an existing container, which may have relied on being free to move."""
    notes = []
    if not config.bind_sources():
        notes.append("with the node's driver folder mounted, Proxmox can no longer snapshot or migrate it")
    if under_ha:
        notes.append(
            "it is under HA but cannot leave this node, so shutdown_policy=migrate would hold up the node's shutdown; "
            "take it out of HA"
        )
    return notes


def on_mounts(root: Path, config: Config, wanted: Wanted) -> list[str]:
    mount_points = [_unescaped(line.split()[4]) for line in read(root / "proc/self/mountinfo").splitlines()]
    listed = {Path(source) for source in (*config.bind_sources(), *(mount.source for mount in wanted.mounts))}
    owner = _root_on_the_node(config)
    notes = []
    for mount in wanted.mounts:
        below = sorted({each for each in mount_points if Path(mount.source) in each.parents} - listed)
        if below:
            notes.append(
                f"{', '.join(map(str, below))} will look empty below {mount.path}, because Proxmox leaves out the "
                "file systems below a mount; list each as a mount of its own"
            )
        if not mount.read_only and not _is_writable(root, mount, owner):
            notes.append(
                f"it cannot write to {mount.path}, because its root is user {owner} on the node. Fill the folder on "
                f"the node, as model_store does, or run `chown {owner}:{owner} {mount.source}` there"
            )
    return notes


def _root_on_the_node(config: Config) -> int:
    maps = [value.split() for key, value in config.raw if key == "lxc.idmap"]
    default = _FIRST_MAPPED_ID if is_true(config.upcoming.get("unprivileged")) else 0
    return next((int(each[2]) for each in maps if each[:2] == ["u", "0"]), default)


def _is_writable(root: Path, mount: Mount, owner: int) -> bool:
    source = root / mount.source.lstrip("/")
    if not source.exists():
        return owner == 0
    status = source.stat()
    by_group = status.st_gid == owner and status.st_mode & stat.S_IWGRP
    # Its root may also write where another of its own users is the owner.
    return bool(owner == 0 or owner <= status.st_uid < owner + 65536 or by_group or status.st_mode & stat.S_IWOTH)


def _unescaped(path: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path))
