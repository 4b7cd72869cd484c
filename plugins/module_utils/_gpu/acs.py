# SPDX-License-Identifier: GPL-3.0-or-later
"""PCIe Access Control Services, which send peer-to-peer traffic through the root complex."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from .pci import DEVICES, functions_on_path

_FIRST_EXTENDED_CAPABILITY = 0x100
_ACS = 0x000D
_REDIRECT_REQUESTS_OR_COMPLETIONS = 0x000C


def redirecting_bridges(root: Path, address: str) -> list[str] | None:
    """The bridges above a function that redirect. None if that cannot be read, as for anyone but root."""
    bridges = functions_on_path(root / DEVICES / address)[:-1]
    try:
        return [bridge for bridge in bridges if _redirects(root / DEVICES / bridge / "config")]
    except (OSError, struct.error):
        return None


def _redirects(config: Path) -> bool:
    # Unbuffered and header by header: some hardware does not survive a read of its whole configuration space.
    with config.open("rb", buffering=0) as file:
        unvisited = set(range(_FIRST_EXTENDED_CAPABILITY, os.fstat(file.fileno()).st_size, 4))
        offset = _FIRST_EXTENDED_CAPABILITY
        while offset in unvisited:
            unvisited.remove(offset)
            kind, following = struct.unpack("<HH", os.pread(file.fileno(), 4, offset))
            if kind == _ACS:
                (control,) = struct.unpack("<H", os.pread(file.fileno(), 2, offset + 6))
                return bool(control & _REDIRECT_REQUESTS_OR_COMPLETIONS)
            offset = following >> 4
    return False
