# SPDX-License-Identifier: GPL-3.0-or-later
"""Who holds a TCP port."""

from __future__ import annotations

import ipaddress
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._errors import Refused
from . import processes

_LISTEN = "0A"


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
    """Whether two listeners on one port would collide."""
    return first == second or any(ipaddress.ip_address(address).is_unspecified for address in (first, second))


def free_port(address: str) -> int:
    """A port that is free now. Refuses an address that is not this host's."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
            return int(probe.getsockname()[1])
    except OSError as error:
        raise Refused(f"cannot listen on {address}: {error.strerror}. Use an address of this host") from error
