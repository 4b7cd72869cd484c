# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision's weights are read ahead, within the memory that is really free."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._host import memory, nvidia, pagecache
from .._host.memory import GIB
from .._report import Report
from .._service.revision import Revision
from .._sglang import standby
from .._sglang.resources import pinned_pool, weight_files


def budget(available: int, ranks: int, pinned_growth: int) -> int:
    """Leave room for the new processes, their larger pinned pools, and the live server's own growth."""
    return max(0, available - standby.host_memory(ranks) - max(0, pinned_growth) - available // 10)


def warm(incoming: Sequence[Revision], outgoing: Sequence[Revision], report: Report, watch: Callable[[], None]) -> None:
    files = list(dict.fromkeys(path for revision in incoming for path in weight_files(revision.flags)))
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


def _pinned(revision: Revision, sizes: Mapping[str, int]) -> int:
    weights = sum(path.stat().st_size for path in weight_files(revision.flags))
    return pinned_pool(revision.flags, [sizes.get(gpu, 0) for gpu in revision.gpus], weights)
