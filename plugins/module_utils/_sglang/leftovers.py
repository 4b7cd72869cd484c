# SPDX-License-Identifier: GPL-3.0-or-later
"""The shared memory that a stopped server leaves behind."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

SHARED_MEMORY = Path("/dev/shm")


def remove_segments(uid: int) -> None:
    """Those of this user whose creator has ended. SGLang puts its process id into their names."""
    for segment in SHARED_MEMORY.glob("sgl_shm_*"):
        creator = re.search(r"_(\d+)_[^_]+$", segment.name)
        with suppress(FileNotFoundError):
            if creator and segment.lstat().st_uid == uid and not os.path.exists(f"/proc/{creator[1]}"):
                segment.unlink()
