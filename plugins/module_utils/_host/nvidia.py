# SPDX-License-Identifier: GPL-3.0-or-later
"""The GPUs that this host's driver offers, and their memory."""

from __future__ import annotations

import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from .._commands import run

_MIB = 1 << 20
_SETTLE_SECONDS = 10


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    address: str
    total: int
    free: int


@cache
def gpus() -> list[Gpu]:
    """Asked once, since nvidia-smi can take a second. For memory as it is now, see `free_memory`."""
    return _query()


def _query() -> list[Gpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = [
        "nvidia-smi",
        "--query-gpu=index,uuid,pci.bus_id,memory.total,memory.free",
        "--format=csv,noheader,nounits",
    ]
    rows = [line.split(", ") for line in run(query, check=False, timeout=60).stdout.splitlines()]
    return [Gpu(row[0], row[1], row[2], _bytes(row[3]), _bytes(row[4])) for row in rows if len(row) == 5]


def has_nvlink(index: str) -> bool:
    return "GB/s" in run(["nvidia-smi", "nvlink", "--status", "-i", index], check=False, timeout=60).stdout


def free_memory(indices: Collection[str]) -> dict[str, int]:
    return {gpu.index: gpu.free for gpu in _query() if gpu.index in indices} if indices else {}


def wait_for_release(indices: Collection[str]) -> None:
    """Return once free memory has stopped growing, since a new server sizes its KV pool by what it finds."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    before = free_memory(indices)
    while before and time.monotonic() < deadline:
        time.sleep(0.05)
        now = free_memory(indices)
        if all(free <= before.get(index, 0) for index, free in now.items()):
            return
        before = now


def _bytes(mebibytes: str) -> int:
    # GPUs with unified memory or MIG report "[N/A]".
    return int(mebibytes) * _MIB if mebibytes.isdigit() else 0
