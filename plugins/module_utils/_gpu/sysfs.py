# SPDX-License-Identifier: GPL-3.0-or-later
"""Read kernel and configuration files that a host may lack."""

from __future__ import annotations

import os
from pathlib import Path

from .._errors import Refused

ROOT = Path("/")
# This is ten times the PCI catalogue, which is the largest file by far.
_LIMIT_MIB = 16


def read(path: Path) -> str:
    """Return the stripped text, which is empty if the file is absent or the kernel has no answer."""
    try:
        if path.stat().st_size > _LIMIT_MIB << 20:
            raise Refused(f"{path} is larger than the {_LIMIT_MIB} MiB that are read of a file")
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def link_name(path: Path) -> str | None:
    try:
        return os.path.basename(os.readlink(path))
    except OSError:
        return None


def names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.glob("*"))
