# SPDX-License-Identifier: GPL-3.0-or-later
"""Measure how much memory there is, and how much of it no running process needs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

GIB = 1 << 30
# These name the limits, the usage and memory.stat's reclaimable cache, in cgroup 2 and in cgroup 1.
_UNIFIED = ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
_LEGACY = ("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")


def limit(root: Path = Path("/")) -> int:
    return min(ceiling for ceiling, _used in _bounds(root))


def available(root: Path = Path("/")) -> int:
    """Return the free bytes, counting the page cache as free."""
    return max(0, min(ceiling - used for ceiling, used in _bounds(root)))


def _bounds(root: Path) -> Iterator[tuple[int, int]]:
    """Yield the size and use of the host's memory, and of each limited cgroup around this process."""
    host = _table(root / "proc/meminfo")
    yield host["MemTotal:"] * 1024, (host["MemTotal:"] - host["MemAvailable:"]) * 1024
    for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
        _number, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            limits, usage, caches = _LEGACY if controllers else _UNIFIED
            for ancestor in (Path(path), *Path(path).parents):
                folder = root / "sys/fs/cgroup" / controllers / ancestor.relative_to("/")
                ceilings = [(folder / name).read_text().strip() for name in limits if (folder / name).exists()]
                for ceiling in filter(str.isdigit, ceilings):
                    cache = sum(_table(folder / "memory.stat")[field] for field in caches)
                    yield int(ceiling), int((folder / usage).read_text()) - cache


def _table(path: Path) -> dict[str, int]:
    return {row[0]: int(row[1]) for row in map(str.split, path.read_text(encoding="ascii").splitlines())}
