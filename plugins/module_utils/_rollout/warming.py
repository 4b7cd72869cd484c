# SPDX-License-Identifier: GPL-3.0-or-later
"""Warming a revision's weights within the memory that is really free."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .._engine.flags import Flags, number
from .._host import memory, nvidia, pagecache
from .._host.memory import GIB
from .._jobs.report import Report
from . import standby
from .revision import Revision

# In the order in which SGLang prefers them.
_WEIGHT_PATTERNS = ("*.safetensors", "*.bin", "*.pt", "*.gguf")


def weight_files(model: Path) -> list[Path]:
    if model.is_file():
        return [model]
    found = (sorted(filter(Path.is_file, model.glob(pattern))) for pattern in _WEIGHT_PATTERNS)
    return next(filter(None, found), [])


def pinned_pool(flags: Flags, gpu_sizes: Sequence[int], weights: int) -> int:
    """Host memory that HiCache pins. By ratio, it is estimated from the most that the GPUs could hold."""
    if "enable-hierarchical-cache" not in flags:
        return 0
    if size := number(flags, "hicache-size", 0):
        return int(size * 1e9) * max(1, len(gpu_sizes))
    kv_pool = sum(gpu_sizes) * number(flags, "mem-fraction-static", 0.9) - weights
    return int(max(0, kv_pool) * number(flags, "hicache-ratio", 2))


def budget(available: int, ranks: int, pinned_growth: int) -> int:
    """Leaves room for the new processes, their larger pinned pools, and the live server's own growth."""
    return max(0, available - standby.host_memory(ranks) - max(0, pinned_growth) - available // 10)


def warm(incoming: Sequence[Revision], outgoing: Sequence[Revision], report: Report, watch: Callable[[], None]) -> None:
    files = list(dict.fromkeys(path for revision in incoming for path in _files(revision)))
    sizes = {gpu.index: gpu.total for gpu in nvidia.gpus()}
    growth = sum(_pinned(each, sizes) for each in incoming) - sum(_pinned(each, sizes) for each in outgoing)
    room = budget(memory.available(), sum(len(revision.gpus) for revision in incoming), growth)

    def on_progress(so_far: pagecache.Warmth) -> None:
        report.progress(_share(so_far))
        watch()

    warmth = pagecache.warm(files, room, on_progress)
    report.say(f"{_share(warmth)}, {warmth.read / 1e9:.2f} GB of it read now")
    if warmth.warm < warmth.total:
        report.warn(
            f"The model does not fit the {room / GIB:.1f} GiB of memory that can be spared: "
            f"{(warmth.total - warmth.warm) / 1e9:.1f} GB will be read from disk during the outage."
        )


def _share(warmth: pagecache.Warmth) -> str:
    return f"{warmth.warm / 1e9:.2f} of {warmth.total / 1e9:.2f} GB in memory"


def _files(revision: Revision) -> list[Path]:
    if revision.flags.get("load-format") == ["dummy"]:
        return []
    return [path for model in revision.models for path in weight_files(Path(model))]


def _pinned(revision: Revision, sizes: Mapping[str, int]) -> int:
    weights = sum(path.stat().st_size for path in _files(revision))
    return pinned_pool(revision.flags, [sizes.get(gpu, 0) for gpu in revision.gpus], weights)
