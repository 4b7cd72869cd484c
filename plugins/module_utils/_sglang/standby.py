# SPDX-License-Identifier: GPL-3.0-or-later
"""A new server may wait at its gate beside the old one only under these conditions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._host.memory import GIB
from .command import GATE
from .flags import Flags, Grammar, number

# Each would make the new server claim a port or a peer that the old one holds, or run several gates on one port.
_EXCLUSIVE = ("nccl-port", "dist-init-addr", "enable-dp-attention", "grpc-port", "use-ray", "weight-cache-mode")
_SINGLE = ("nnodes", "dp-size", "attn-dp-size")
# These are four times what a standby takes: 612 MiB alone, about 1 GiB over PCIe, and 2.5 over NVLink.
_HEADROOM_ALONE, _HEADROOM_SHARED, _HEADROOM_NVLINK = 5 * GIB // 2, 5 * GIB, 10 * GIB
_LARGEST_SHARE = 0.25


def host_memory(ranks: int) -> int:
    """Each rank imports torch, and so do the front end and the detokenizer."""
    return (max(1, ranks) + 2) * GIB


def obstacle(
    flags: Flags, grammar: Grammar, gpu_free: Mapping[str, int], host_free: int, *, nvlink: bool = False
) -> str | None:
    if GATE not in grammar:
        return "this SGLang has no launch gate"
    clashing = [name for name in _EXCLUSIVE if name in flags] + [name for name in _SINGLE if number(flags, name, 1) > 1]
    if flags.get("disaggregation-mode", ["null"]) != ["null"]:
        clashing.append("disaggregation-mode")
    if clashing:
        return f"two servers with --{clashing[0]} cannot overlap"
    needed = _HEADROOM_ALONE
    if len(gpu_free) > 1:
        needed = _HEADROOM_NVLINK if nvlink else _HEADROOM_SHARED
    for index, free in gpu_free.items():
        if free < needed:
            return f"GPU {index} has {free / GIB:.1f} GiB free, and a standby wants {needed / GIB:.1f}"
    if host_free < host_memory(len(gpu_free)):
        return f"only {host_free / GIB:.1f} GiB of memory are free"
    return None


def unshareable(gpus: Sequence[str], exclusive: Sequence[str]) -> str | None:
    """Say why a second process cannot safely be put on these GPUs."""
    if exclusive:
        return f"GPU {exclusive[0]} is in exclusive-process compute mode"
    if any(gpu.startswith("MIG-") for gpu in gpus):
        return "the free memory of a MIG device cannot be watched"
    return None


def overreach(before: Mapping[str, int], now: Mapping[str, int]) -> str | None:
    for index, free in now.items():
        taken = before[index] - free
        if taken > before[index] * _LARGEST_SHARE:
            return f"the standby took {taken / GIB:.1f} of the {before[index] / GIB:.1f} GiB free on GPU {index}"
    return None
