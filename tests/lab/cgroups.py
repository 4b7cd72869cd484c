# SPDX-License-Identifier: GPL-3.0-or-later
"""Every process of the lab lives in the lab's own cgroup, so it can be throttled and ended without touching others."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .layout import NAME, STATE
from .processes import wait_for

_MOUNT = Path("/sys/fs/cgroup")
_HYBRID = (_MOUNT / "unified").is_dir()
UNIFIED = _MOUNT / "unified" if _HYBRID else _MOUNT
LAB = UNIFIED / NAME
_BLKIO = _MOUNT / "blkio" / NAME


def spawn(group: str, argv: Sequence[object], log: Path) -> None:
    """Start a daemon in the named child of the lab's cgroup."""
    cgroups = [LAB / group, _BLKIO] if _HYBRID else [LAB / group]
    for cgroup in cgroups:
        cgroup.mkdir(parents=True, exist_ok=True)
    join = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in cgroups)
    command = ["sh", "-ec", join + 'exec setsid --fork "$@"', "sh", *map(str, argv)]
    with log.open("a") as output:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd="/", check=True)


def populated(group: str) -> bool:
    events = LAB / group / "cgroup.events"
    return events.exists() and "populated 1" in events.read_text()


def kill(group: str) -> None:
    """End a group's processes at once, as a power cut would."""
    if not (LAB / group).exists():
        return
    (LAB / group / "cgroup.kill").write_text("1")
    wait_for(lambda: not populated(group), f"the processes in {LAB / group} to end")
    for folder, _children, _files in os.walk(LAB / group, topdown=False):
        os.rmdir(folder)


def remove_all() -> None:
    kill(".")
    if _BLKIO.exists():
        _BLKIO.rmdir()


@contextmanager
def capped_disk(bytes_per_second: int) -> Iterator[None]:
    """Limit how fast the lab's hosts read from the disk that holds the lab."""
    device = STATE.stat().st_dev
    block = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve(strict=True)
    disk = ((block.parent if (block / "partition").exists() else block) / "dev").read_text().strip()
    if _HYBRID:
        control, cap, no_cap = _BLKIO / "blkio.throttle.read_bps_device", bytes_per_second, 0
    else:
        (UNIFIED / "cgroup.subtree_control").write_text("+io")
        control, cap, no_cap = LAB / "io.max", f"rbps={bytes_per_second}", "rbps=max"
    control.write_text(f"{disk} {cap}")
    try:
        yield
    finally:
        control.write_text(f"{disk} {no_cap}")
