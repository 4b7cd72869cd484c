# SPDX-License-Identifier: GPL-3.0-or-later
"""An interpreter must be able to run SGLang on this host's driver, and to compile its kernels."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._commands import run
from .._errors import Failure, Refused
from .._gpu.nvidia import LOWEST_DRIVER
from . import cuda_probe
from .cures import CUDA_ERRORS, TOOLKIT_CURE
from .flags import Flags

# cuInit wakes each GPU in turn where nvidia-persistenced does not run.
_TIME_LIMIT = 180
_HOPPER = 9
_SEE_THE_DEVICES = "Are /dev/nvidia-uvm and the GPUs open to this user?"


@dataclass(frozen=True)
class Facts:
    # torch was built for this release, such as "13.2". It is None without torch or for a build without CUDA.
    torch_cuda: str | None = None
    toolkit: str = ""
    has_nvcc: bool = False
    has_ninja: bool = False
    packages: list[str] = field(default_factory=list)
    # Either libcuda cannot be loaded, or it serves CUDA up to a number such as 13000, and cuInit has a status.
    load_error: str = ""
    driver_cuda: int = 0
    status: int = 0
    # This is the major compute capability of the first GPU.
    generation: int = 0


def is_used(flags: Flags, env: Mapping[str, str]) -> bool:
    return flags.get("device", ["cuda"]) == ["cuda"] and env.get("SGLANG_USE_CPU_ENGINE") != "1"


def probe(python: str, **identity: Any) -> Facts:
    try:
        done = run([python, "-B", "-c", inspect.getsource(cuda_probe)], check=False, timeout=_TIME_LIMIT, **identity)
    except Failure as failure:
        raise Refused(f"CUDA could not be tried as the service's user: {failure}") from failure
    if done.returncode:
        raise Refused(f"trying CUDA in {python} ended with status {done.returncode}: {done.stderr.strip()[-1000:]}")
    return Facts(**json.loads(done.stdout.splitlines()[-1]))


def judge(facts: Facts, flags: Flags, *, has_gpus: bool, has_served: bool) -> list[str]:
    """Refuse what cannot work, and return warnings. One that has served has shown what it can do without."""
    if not (facts.torch_cuda or has_gpus):
        return []
    _require_driver(facts)
    if not facts.torch_cuda:
        return []
    found = [] if facts.has_ninja else ["ninja is not on the unit's PATH, and SGLang needs it to compile kernels"]
    if not facts.has_nvcc:
        lack = (
            f"SGLang compiles kernels with the CUDA {facts.torch_cuda} toolkit, and the service's user finds no "
            f"{facts.toolkit}/bin/nvcc. {TOOLKIT_CURE}"
        )
        if _needs_toolkit(facts, flags) and not has_served:
            raise Refused(lack)
        found.append(lack)
    return found


def _needs_toolkit(facts: Facts, flags: Flags) -> bool:
    """From Hopper on, SGLang imports DeepGEMM, which needs one. FlashInfer's sampler is compiled on first use."""
    if "deep_gemm" in facts.packages and facts.generation >= _HOPPER:
        return True
    compiles = "flashinfer" in facts.packages and "flashinfer_jit_cache" not in facts.packages
    return compiles and flags.get("sampling-backend", ["flashinfer"]) == ["flashinfer"]


def _require_driver(facts: Facts) -> None:
    if facts.load_error:
        raise Refused(
            f"there is no usable NVIDIA driver here ({facts.load_error}). Install it, or for a Proxmox container run "
            "the playbook provision; docs/proxmox.md has the steps"
        )
    # A driver runs every release of its own major version.
    needed = int((facts.torch_cuda or "0").partition(".")[0])
    if 0 < facts.driver_cuda < needed * 1000:
        served = "{}.{}".format(*divmod(facts.driver_cuda // 10, 100))
        branch = f"branch {LOWEST_DRIVER[needed]} or later" if needed in LOWEST_DRIVER else f"one for CUDA {needed}"
        raise Refused(
            f"the NVIDIA driver is too old: it serves CUDA {served}, and this SGLang is built for {facts.torch_cuda}. "
            f"Upgrade the driver to {branch}, on the node if this is a container, and reboot"
        )
    if facts.status:
        raise Refused(
            f"CUDA cannot be initialised (error {facts.status}). {CUDA_ERRORS.get(facts.status, _SEE_THE_DEVICES)}"
        )
