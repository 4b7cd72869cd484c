# SPDX-License-Identifier: GPL-3.0-or-later
"""The address at which a server is reached from its own host."""

from __future__ import annotations

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def url(host: str, port: int, scheme: str = "http") -> str:
    host = _LOOPBACK_OF.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
