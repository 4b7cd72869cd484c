# SPDX-License-Identifier: GPL-3.0-or-later
"""Data, and folders that are not ours to copy, get short and stable names."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def fingerprint(path: str) -> str:
    """Tell a folder's states apart by its files' names, sizes and times. No contents are read."""
    if os.path.basename(path) in ("site-packages", "dist-packages") and os.path.isdir(path):
        return digest(sorted(name for name in os.listdir(path) if name.endswith(".dist-info")))
    return digest(sorted(_files(path)))


def _files(root: str) -> Iterator[tuple[str, int, int]]:
    paths = [root] if os.path.isfile(root) else []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "__pycache__" and not name.startswith(".")]
        paths += [os.path.join(folder, name) for name in names if not name.startswith(".")]
    for path in filter(os.path.exists, paths):
        status = os.stat(path)
        yield path, status.st_size, status.st_mtime_ns
