# SPDX-License-Identifier: GPL-3.0-or-later
"""Whether the host's driver and tools can serve a change at all. Both checks come before any model is downloaded."""

from __future__ import annotations

import os
from typing import Any

from .._engine import cuda
from .._engine.flags import Flags
from .._errors import Refused
from .._gpu.nvidia import driver_mismatch
from .._host import nvidia
from .._jobs.report import Report
from .compare import Change


def require_working_driver(change: Change) -> None:
    """Needs no runtime, so it comes before that is built too."""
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
    has_served = change.action == "rollback" or bool(change.live and change.live.python == python)
    for warning in cuda.judge(cuda.probe(python, **identity), _flags(change), has_gpus=has_gpus, has_served=has_served):
        report.warn(f"{change.name}: {warning}")


def _uses_cuda(change: Change) -> bool:
    env = change.revision.env if change.revision else change.service.env
    return _flags(change).get("device", ["cuda"]) == ["cuda"] and env.get("SGLANG_USE_CPU_ENGINE") != "1"


def _flags(change: Change) -> Flags:
    return change.meaning.flags if change.meaning else {}
