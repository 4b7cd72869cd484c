# SPDX-License-Identifier: GPL-3.0-or-later
"""nftables keeps new clients waiting while a server is replaced."""

from __future__ import annotations

import ipaddress
import os
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from .._commands import run
from .._errors import Failure
from . import processes
from .firewall import LEVELS, NEW

Address = tuple[str, int]
CGROUPS = Path("/sys/fs/cgroup")


class Hold:
    """While it lasts, new connections to these addresses go unanswered, so their kernels try again.

    This process gets through, and so do the cgroups that are admitted. Without nftables it does nothing.
    """

    def __init__(self, name: str, addresses: Sequence[Address], seconds: int | None = None) -> None:
        """With `seconds` it ends by itself, for a holder that nothing would clean up after."""
        self._table, self._addresses, self._seconds = f"gpufleet_hold_{name}", addresses, seconds
        self._admitted = {processes.cgroup(os.getpid())}
        self._active = False

    def begin(self) -> None:
        if self._addresses and not obstacle():
            self._write()

    @property
    def is_active(self) -> bool:
        return self._active

    def admit(self, cgroup: str) -> None:
        if cgroup and cgroup not in self._admitted:
            self._admitted.add(cgroup)
            # A server that has just died takes its cgroup along, and its watcher will say so.
            with suppress(Failure):
                if self._active:
                    self._write()

    def end(self) -> None:
        """End it, even if another process began it."""
        self._active = False
        remove_table(self._table)

    def _write(self) -> None:
        groups = [group.lstrip("/") for group in self._admitted if (CGROUPS / group.lstrip("/")).exists()]
        # The root cgroup has no path to name, and only root can be in it.
        passes = [f'socket cgroupv2 level {level} "{group}"' for group in filter(None, groups) for level in LEVELS]
        passes += ["meta skuid 0"] * ("" in groups)
        ports = ", ".join({str(port) for _host, port in self._addresses})
        expiry = f"timeout {self._seconds}s;" if self._seconds else ""
        held = [f"{_destination(host)} tcp dport {port} tcp dport @ports {NEW} drop" for host, port in self._addresses]
        parts = [
            f"set ports {{ type inet_service; {expiry} elements = {{ {ports} }}; }}",
            _chain("input", ["iif lo accept", *held]),
            _chain("output", ["oif != lo accept", *(f"{NEW} {each} accept" for each in passes), *held]),
        ]
        _load(self._table, "\n".join([f"table inet {self._table} {{", *parts, "}"]))
        self._active = True


@cache
def obstacle() -> str | None:
    """Say why nftables cannot be used here. It is tried, since a hold that let nobody through would be an outage."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        trial = Hold(f"trial_{os.getpid()}", [listener.getsockname()], seconds=10)
        try:
            trial._write()
            socket.create_connection(listener.getsockname(), timeout=2).close()
        except (Failure, OSError) as error:
            return str(error).partition("\n")[0]
        finally:
            trial.end()
    return None


def remove_table(name: str) -> None:
    # Without nftables there is none.
    with suppress(Failure):
        _load(name, "")


def _load(table: str, text: str) -> None:
    run(["nft", "--file", "-"], stdin=f"add table inet {table}\ndelete table inet {table}\n{text}\n")


def _chain(hook: str, rules: Iterable[str]) -> str:
    return "\n".join([f"chain {hook} {{ type filter hook {hook} priority -20;", *rules, "}"])


def _destination(host: str) -> str:
    # A hand-written unit may give a name, which could stand for any address.
    with suppress(ValueError):
        if not (address := ipaddress.ip_address(host)).is_unspecified:
            return f"{'ip6' if address.version == 6 else 'ip'} daddr {address}"
    return ""
