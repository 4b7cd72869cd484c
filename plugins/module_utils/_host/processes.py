# SPDX-License-Identifier: GPL-3.0-or-later
"""Read processes from /proc, where one that has just exited reads as empty."""

from __future__ import annotations

import os
import re
import select
import signal
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Triton has an assembler for each family of GPUs, such as ptxas-blackwell.
_COMPILER = re.compile(r"cc1|cc1plus|cicc|ptxas.*|tileiras|nvcc|nvlink|ld|cudafe\+\+|fatbinary|clang(\+\+)?")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_NOTABLE_BYTES = 16 << 20


class Process:
    """Unlike a PID, this handle cannot come to mean another process."""

    _descriptor: int | None = None

    def __init__(self, pid: int) -> None:
        self.pid = pid
        with suppress(OSError):
            self._descriptor = os.pidfd_open(pid)

    def __del__(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def interrupt(self) -> None:
        if self._descriptor is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._descriptor, signal.SIGINT)

    def alive(self) -> bool:
        """Return True until its last thread has let go of memory and devices, which is after it leaves its cgroup."""
        if self._descriptor is None:
            return False
        exit_watch = select.poll()
        exit_watch.register(self._descriptor, select.POLLIN)
        return not exit_watch.poll(0)


@dataclass(frozen=True)
class Work:
    """This measures a starting server's progress. CPU time counts only in compilers: a hung collective spins."""

    read: int = 0
    resident: int = 0
    compiling: int = 0

    def exceeds(self, earlier: Work) -> bool:
        moved = max(abs(self.read - earlier.read), abs(self.resident - earlier.resident))
        return moved >= _NOTABLE_BYTES or self.compiling != earlier.compiling


def work_of(pids: Iterable[int]) -> Work:
    read = resident = compiling = 0
    for pid in pids:
        name, _bracket, rest = _proc(pid, "stat").partition("(")[2].rpartition(") ")
        if fields := rest.split():
            io = dict(line.split(": ") for line in _proc(pid, "io").splitlines())
            read += int(io.get("rchar", 0)) + int(io.get("read_bytes", 0))
            resident += int(fields[21]) * _PAGE
            compiling += int(fields[11]) if _COMPILER.fullmatch(name) else 0
    return Work(read, resident, compiling)


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def command_line(pid: int) -> list[str]:
    return _proc(pid, "cmdline").split("\0")[:-1]


def environment(pid: int) -> dict[str, str]:
    return variables(_proc(pid, "environ").split("\0"))


def variables(assignments: Iterable[str]) -> dict[str, str]:
    return {name: value for name, _equals, value in (each.partition("=") for each in assignments) if name}


def status(pid: int, field: str) -> str:
    lines = (line.partition(":\t") for line in _proc(pid, "status").splitlines())
    return next((value for name, _colon, value in lines if name == field), "")


def limit(pid: int, name: str) -> list[str]:
    """Return the soft and the hard limit, in systemd's words."""
    return _proc(pid, "limits").partition(f"Max {name}")[2].replace("unlimited", "infinity").split()[:2]


def memory_policy(pid: int) -> str:
    """Return the policy in the kernel's words, such as default, interleave:0-1 or bind:0."""
    words = _proc(pid, "numa_maps").partition("\n")[0].split()
    return words[1] if len(words) > 1 else "default"


def is_suspended(pid: int) -> bool:
    """Tell whether a signal has stopped it. One that a debugger holds has another state."""
    return status(pid, "State").startswith("T")


def cgroup(pid: int) -> str:
    return _proc(pid, "cgroup").partition("0::")[2].partition("\n")[0]


def user_unit_of(pid: int) -> str | None:
    """Return the unit of `systemctl --user` that a process belongs to."""
    found = re.search(r"/user@\d+\.service/(?:[^/\n]+\.slice/)*([^/\n]+\.service)", _proc(pid, "cgroup"))
    return found[1] if found else None


def mapped_files(pid: int) -> set[str]:
    return {line[line.index("/") :] for line in _proc(pid, "maps").splitlines() if "/" in line}


def service_of(pid: int) -> str | None:
    """Return the system service that a process belongs to."""
    found = re.search(r":/(?:(?!user)[^/\n]+\.slice/)+([^/\n]+\.service)", _proc(pid, "cgroup"))
    return found[1] if found else None


def open_files(pid: int) -> set[str]:
    found = set()
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return found


def describe(pid: int) -> str:
    """Name a process without its command line, which may hold someone else's secret."""
    return f"{status(pid, 'Name')} (PID {pid}, {service_of(pid) or 'in no service'})"


def _proc(pid: int, name: str) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())
    except OSError:
        return ""
