# SPDX-License-Identifier: GPL-3.0-or-later
"""systemd is asked and instructed through systemctl."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._commands import run
from .._errors import Refused

_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Status:
    loaded: bool
    state: str
    main_pid: int
    cgroup: str
    result: str
    exit_status: int
    killed: bool
    restarts: int

    @property
    def up(self) -> bool:
        """It runs, or is about to after a crash."""
        return self.state not in ("inactive", "failed", "deactivating")

    def pids(self) -> list[int]:
        if not self.cgroup:
            return []
        root = _CGROUPS if (_CGROUPS / "cgroup.controllers").exists() else _CGROUPS / "systemd"
        try:
            return [int(pid) for pid in (root / self.cgroup.lstrip("/") / "cgroup.procs").read_text().split()]
        except OSError:
            return []


def statuses(units: Sequence[str]) -> dict[str, Status]:
    if not units:
        return {}
    wanted = "LoadState,ActiveState,MainPID,ControlGroup,Result,ExecMainStatus,ExecMainCode,NRestarts"
    blocks = systemctl("show", f"--property={wanted}", *units).strip().split("\n\n")
    return dict(zip(units, map(_status, blocks), strict=True))


def status(unit: str) -> Status:
    return statuses([unit])[unit]


def systemctl(*arguments: str, check: bool = True) -> str:
    return run(["systemctl", *arguments], check=check).stdout


def version() -> int:
    return int(systemctl("--version").split()[1])


def verify(name: str, text: str) -> None:
    """Refuse a unit that systemd would reject, or of which it would ignore a line."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text, encoding="utf-8")
        verdict = run(["systemd-analyze", "verify", "--man=no", str(path)], check=False)
    # It exits 0 on ignored lines, and also reports faults of other units.
    complaints = [line for line in verdict.stderr.splitlines() if name in line]
    if complaints:
        raise Refused("systemd does not accept the unit: " + " ".join(complaints).replace(f"{folder}/", ""))


def _status(block: str) -> Status:
    shown = dict(line.split("=", 1) for line in block.splitlines())
    return Status(
        loaded=shown["LoadState"] != "not-found",
        state=shown["ActiveState"],
        main_pid=int(shown["MainPID"]),
        cgroup=shown["ControlGroup"],
        result=shown["Result"],
        exit_status=int(shown["ExecMainStatus"]),
        killed=shown["ExecMainCode"] in ("2", "3"),
        restarts=int(shown["NRestarts"]),
    )
