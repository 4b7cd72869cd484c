# SPDX-License-Identifier: GPL-3.0-or-later
"""Ask nvidia-smi about this host's GPUs and their memory."""

from __future__ import annotations

import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from subprocess import CompletedProcess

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


def gpus() -> list[Gpu]:
    """Return the first answer, since nvidia-smi can take a second. `free_memory` asks anew."""
    return _first_answer()[0]


def trouble() -> str:
    """Return what nvidia-smi said instead of listing GPUs. A host without the program has no trouble."""
    return _first_answer()[1]


def _query() -> tuple[list[Gpu], str]:
    if not shutil.which("nvidia-smi"):
        return [], ""
    done = _ask("index,uuid,pci.bus_id,memory.total,memory.free")
    rows = [line.split(", ") for line in done.stdout.splitlines()]
    found = [Gpu(row[0], row[1], row[2], _bytes(row[3]), _bytes(row[4])) for row in rows if len(row) == 5]
    said = " ".join(f"{done.stdout} {done.stderr}".split()) or f"it exited with status {done.returncode}"
    return found, "" if found else said


_first_answer = cache(_query)


def _ask(fields: str) -> CompletedProcess[str]:
    return run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"], check=False, timeout=60)


def exclusive(indices: Collection[str]) -> list[str]:
    """Return the GPUs whose compute mode admits one process at a time."""
    if not indices:
        return []
    rows = [line.partition(", ") for line in _ask("index,compute_mode").stdout.splitlines()]
    return [index for index, _comma, mode in rows if index in indices and mode.startswith("Exclusive")]


def has_nvlink(index: str) -> bool:
    return "GB/s" in run(["nvidia-smi", "nvlink", "--status", "-i", index], check=False, timeout=60).stdout


def free_memory(indices: Collection[str]) -> dict[str, int]:
    return {gpu.index: gpu.free for gpu in _query()[0] if gpu.index in indices} if indices else {}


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
