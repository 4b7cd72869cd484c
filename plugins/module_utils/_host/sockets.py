# SPDX-License-Identifier: GPL-3.0-or-later
"""Find free TCP ports, and the holders of the others."""

from __future__ import annotations

import ipaddress
import random
import socket
import struct
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._errors import Failure, Refused
from . import processes

_LISTEN = "0A"
# These lie below the ports of SGLang and its gateway.
_SPARE_PORTS = range(21000, 26000)


@dataclass(frozen=True)
class Socket:
    address: str
    listening: bool
    link: str

    def holder(self) -> str:
        pids = (pid for pid in processes.all_pids() if self.link in processes.open_files(pid))
        return next(map(processes.describe, pids), "a process outside this container")


def on_port(port: int) -> list[Socket]:
    found = []
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in map(str.split, table.read_text(encoding="ascii").splitlines()[1:]):
            address, row_port = row[1].split(":")
            if int(row_port, 16) == port:
                words = [int(address[start : start + 8], 16) for start in range(0, len(address), 8)]
                packed = struct.pack(f"={len(words)}I", *words)
                found.append(Socket(str(ipaddress.ip_address(packed)), row[3] == _LISTEN, f"socket:[{row[9]}]"))
    return found


def held_by(pids: Iterable[int], sockets: Iterable[Socket]) -> list[Socket]:
    links = {link for pid in pids for link in processes.open_files(pid)}
    return [candidate for candidate in sockets if candidate.link in links]


def overlap(first: str, second: str) -> bool:
    """Tell whether two listeners on one port would collide."""
    return first == second or any(ipaddress.ip_address(address).is_unspecified for address in (first, second))


def require_free(address: str, port: int, leaving: Collection[int]) -> None:
    """Refuse an address that cannot be listened on even once the processes in `leaving` have ended."""
    try:
        _bind(address, 0)
    except OSError as error:
        raise Refused(f"cannot listen on {address}: {error.strerror}. Use an address of this host") from error
    taken = [each for each in on_port(port) if each.listening and overlap(each.address, address)]
    if foreign := [each for each in taken if not held_by(leaving, [each])]:
        raise Refused(f"port {port} is already in use by {foreign[0].holder()}")


def spare_port(address: str) -> int:
    """Return a free port that the kernel will not hand out by itself, so that it stays free until it is needed."""
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text(encoding="ascii").split())
    ports = [port for port in _SPARE_PORTS if not first <= port <= last] or list(_SPARE_PORTS)
    random.shuffle(ports)
    for port in ports:
        with suppress(OSError):
            _bind(address, port)
            return port
    raise Failure(f"no port from {_SPARE_PORTS[0]} to {_SPARE_PORTS[-1]} is free on {address}")


def _bind(address: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.bind((address, port))
