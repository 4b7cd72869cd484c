# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether a revision can work on this host's GPUs and memory. Refuses only what is certain."""

from __future__ import annotations

import shutil

from .._errors import Refused
from .._gpu.iommu import behind_translated_iommu
from .._host import memory, nvidia
from .._models import fit, review
from .revision import Revision

P2P_OFF = "NCCL_P2P_DISABLE"
# SGLang's own all-reduce does not read that variable.
OWN_P2P_OFF = "disable-custom-all-reduce"
# Without P2P, NCCL passes all its traffic through /dev/shm. Docker's 64 MiB are known not to do.
_SHM_NEEDED, _SHM_AMPLE = 128 << 20, 2 * memory.GIB


def warnings(revision: Revision) -> list[str]:
    gpus = [gpu for gpu in nvidia.gpus() if gpu.index in revision.gpus]
    hardware = fit.Hardware([gpu.total for gpu in gpus if gpu.total], memory.limit(), memory.available())
    found = review.review(revision.flags, hardware)
    if len(gpus) > 1:
        found += shared_memory(shutil.disk_usage("/dev/shm").total, shutil.disk_usage("/dev/shm").free)
    return found


def shared_memory(total: int, free: int) -> list[str]:
    if total < _SHM_NEEDED:
        raise Refused(f"/dev/shm holds {total >> 20} MiB, too little for NCCL between several GPUs: give it some GB")
    return [f"/dev/shm has only {free >> 20} MiB free, and NCCL may fail there"] if free < _SHM_AMPLE else []


def p2p_default(revision: Revision, live: Revision | None) -> dict[str, str]:
    """Peer-to-peer transfers through a translating IOMMU hang NCCL. A service keeps what it began with."""
    if len(revision.gpus) < 2 or any(name.startswith("NCCL_P2P") for name in revision.env):
        return {}
    if live and (len(live.gpus) > 1 or live.original):
        return {P2P_OFF: "1"} if P2P_OFF in live.base_env else {}
    addresses = [gpu.address for gpu in nvidia.gpus() if gpu.index in revision.gpus]
    at_risk = addresses and behind_translated_iommu(addresses) and not nvidia.has_nvlink(revision.gpus[0])
    return {P2P_OFF: "1"} if at_risk else {}
