# SPDX-License-Identifier: GPL-3.0-or-later
"""A change has to suit the host's driver, GPUs and memory. Only what is certain is refused."""

from __future__ import annotations

import os
import shutil
from typing import Any

from .._errors import Refused
from .._gpu.iommu import behind_translated_iommu
from .._gpu.nvidia import driver_mismatch
from .._host import memory, nvidia
from .._plan.change import Change
from .._report import Report
from .._service import settings
from .._service.request import Action
from .._service.revision import Revision
from .._sglang import cuda, fit, resources
from .._sglang.subjects import is_untouched


def require_working_driver(change: Change) -> None:
    if not _uses_cuda(change):
        return
    if mismatch := driver_mismatch():
        raise Refused(mismatch)
    if trouble := nvidia.trouble():
        raise Refused(
            f"nvidia-smi lists no GPU: {trouble}\nSee that the driver is loaded and `dmesg` has no Xid or NVRM error. "
            "In a Proxmox container, run the playbook provision"
        )


def require_cuda(change: Change, python: str, report: Report, **identity: Any) -> None:
    """`identity` has the options that start a process as the service's would be."""
    if not _uses_cuda(change):
        return
    has_gpus = os.path.exists("/proc/driver/nvidia/version") and bool(nvidia.gpus())
    has_served = change.action is Action.ROLLBACK or bool(change.live and change.live.python == python)
    facts = cuda.probe(python, **identity)
    for warning in cuda.judge(facts, change.config.flags, has_gpus=has_gpus, has_served=has_served):
        report.warn(f"{change.name}: {warning}")


def require_fit(revision: Revision, change: Change) -> fit.Review:
    """Refuse a revision that cannot fit, and return warnings about one that may not."""
    gpus = [gpu for gpu in nvidia.gpus() if gpu.index in revision.gpus]
    hardware = fit.Hardware([gpu.total for gpu in gpus if gpu.total], memory.limit(), memory.available())
    expect, live = change.service.policy.expect, change.live
    is_as_before = (
        live
        and is_untouched("kv_pool", settings.touched(live.settings, revision.settings))
        and live.model == revision.model
    )
    judges = change.action is not Action.ROLLBACK and not is_as_before and "kv_pool" not in (expect.get("skip") or ())
    found = fit.review(revision.flags, hardware, fit.Demands(revision.env, expect.get("min_kv_tokens"), judges))
    if len(gpus) > 1:
        usage = shutil.disk_usage(resources.SHARED_MEMORY)
        found.warnings.extend(resources.shared_memory(usage.total, usage.free))
    return found


def must_avoid_p2p(revision: Revision, live: Revision | None) -> bool:
    """Peer-to-peer transfers through a translating IOMMU hang NCCL. A service keeps what it began with."""
    if len(revision.gpus) < 2 or any(name.startswith("NCCL_P2P") for name in revision.env):
        return False
    if live and (len(live.gpus) > 1 or live.hand_written):
        return resources.P2P_OFF in live.base_env
    addresses = [gpu.address for gpu in nvidia.gpus() if gpu.index in revision.gpus]
    return bool(addresses) and behind_translated_iommu(addresses) and not nvidia.has_nvlink(revision.gpus[0])


def _uses_cuda(change: Change) -> bool:
    return cuda.is_used(change.config.flags, change.revision.env if change.revision else change.service.env)
