# SPDX-License-Identifier: GPL-3.0-or-later
"""systemd is asked and instructed through systemctl."""

from __future__ import annotations

import re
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
    # This is the unit's own name, whichever alias it was asked by.
    id: str = ""
    has_job: bool = False
    step: str = ""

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
    wanted = "Id,LoadState,ActiveState,MainPID,ControlGroup,Result,ExecMainStatus,ExecMainCode,NRestarts,Job,SubState"
    blocks = systemctl("show", f"--property={wanted}", *units).strip().split("\n\n")
    return dict(zip(units, map(_status, blocks), strict=True))


def status(unit: str) -> Status:
    return statuses([unit])[unit]


def dependents(unit: str) -> list[str]:
    """List the running units that systemd stops along with this one."""
    found, waiting = {unit}, [unit]
    while waiting:
        listed = systemctl("show", "--value", "--property=RequiredBy,RequisiteOf,BoundBy,ConsistsOf", "--", *waiting)
        others = sorted(set(listed.split()) - found)
        states = systemctl("is-active", "--", *others, check=False).split() if others else []
        waiting = [name for name, state in zip(others, states, strict=True) if state in ("active", "activating")]
        found.update(waiting)
    return sorted(found - {unit})


def failed_hook(unit: str) -> str | None:
    """Describe a command around the unit's start that has failed, without its arguments, which may hold a secret."""
    shown = systemctl("show", "--property=ExecCondition,ExecStartPre,ExecStartPost", unit)
    ending = r"^(\w+)=\{ path=(\S+) ;.* ignore_errors=no ;.* code=exited ; status=([1-9]\d*)"
    found = re.search(ending, shown, re.MULTILINE)
    return f"{found[1]} ({found[2]}) exited with status {found[3]}" if found else None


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
        id=shown["Id"],
        step=shown.get("SubState", ""),
        has_job=bool(shown.get("Job")),
    )
