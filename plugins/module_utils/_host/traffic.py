# SPDX-License-Identifier: GPL-3.0-or-later
"""The kernel tells when each connection to a port last carried data, which shows who is being served."""

from __future__ import annotations

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

# These come from linux/netlink.h, linux/sock_diag.h and linux/inet_diag.h.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _INFO = 4, 20, 0x301, 2
_ESTABLISHED_OR_HALF_CLOSED = 1 << 1 | 1 << 8
_HEADER_BYTES, _MESSAGE_BYTES = 16, 72
_TCP_INFO = struct.Struct("=44xI4xI64xQ")


@dataclass(frozen=True)
class Connection:
    since_sent: float
    since_received: float
    # Nothing has been sent since the client last spoke: it waits for an answer, or has stalled in its request.
    is_unanswered: bool

    @property
    def silence(self) -> float:
        return min(self.since_sent, self.since_received)


def connections(port: int) -> list[Connection] | None:
    """Return None on a kernel that does not tell."""
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        found: list[Connection] = []
        for family in (socket.AF_INET, socket.AF_INET6):
            query = struct.pack("=BBBxI", family, socket.IPPROTO_TCP, 1 << _INFO - 1, _ESTABLISHED_OR_HALF_CLOSED)
            query += struct.pack("!H46x", port)
            kernel.send(struct.pack("=IHH8x", _HEADER_BYTES + len(query), _BY_FAMILY, _DUMP) + query)
            found += map(_connection, _replies(kernel))
        return found
    return None


def _replies(kernel: socket.socket) -> Iterator[bytes]:
    while data := kernel.recv(1 << 16):
        while data:
            length, kind = struct.unpack_from("=IH", data)
            if kind != _BY_FAMILY:
                if error := struct.unpack_from("=i", data, _HEADER_BYTES)[0]:
                    raise OSError(-error, "sock_diag")
                return
            yield data[_HEADER_BYTES + _MESSAGE_BYTES : length]
            data = data[_aligned(length) :]


def _connection(attributes: bytes) -> Connection:
    length, kind = struct.unpack_from("=HH", attributes)
    if kind != _INFO:
        return _connection(attributes[_aligned(length) :])
    sent, received, bytes_sent = _TCP_INFO.unpack_from(attributes, 4)
    return Connection(sent / 1000, received / 1000, sent > received or bytes_sent <= 1)


def _aligned(length: int) -> int:
    return (length + 3) // 4 * 4
