# SPDX-License-Identifier: GPL-3.0-or-later
"""A server's flags tell which GPUs, files and memory it will take."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .._errors import Refused
from .._host.memory import GIB
from .._host.nvidia import Gpu
from . import command
from .flags import Flags, number

P2P_OFF = "NCCL_P2P_DISABLE"
# SGLang's own all-reduce does not read that variable.
OWN_P2P_OFF = "disable-custom-all-reduce"
SHARED_MEMORY, _TEMPORARY = Path("/dev/shm"), Path("/tmp")
# Without P2P, NCCL passes all its traffic through /dev/shm. Docker's 64 MiB are known not to do.
_SHM_NEEDED, _SHM_AMPLE = 128 << 20, 2 * GIB
# SGLang prefers them in this order.
_WEIGHT_PATTERNS = ("*.safetensors", "*.bin", "*.pt", "*.gguf")


def visible_gpus(env: Mapping[str, str]) -> list[str] | None:
    """Read the list as far as it makes sense, as CUDA does. None stands for all GPUs."""
    if "CUDA_VISIBLE_DEVICES" not in env:
        return None
    entries = (re.match(r"\d+|(GPU|MIG)-[\w/-]+", entry.strip()) for entry in env["CUDA_VISIBLE_DEVICES"].split(","))
    return [entry[0] for entry in itertools.takewhile(bool, entries) if entry]


def gpus_used(flags: Flags, visible: Sequence[str] | None, present: Sequence[Gpu]) -> list[str]:
    """Return the GPUs that a server will occupy, by index where the driver knows them. `visible` None means all."""
    if not present:
        return list(visible or ())
    if flags.get("device") == ["cpu"]:
        return []
    indices = [gpu.index for gpu in present] if visible is None else [_index(name, present) for name in visible]
    replicas = 1 if "enable-dp-attention" in flags else number(flags, "dp-size", 1)
    ranks = int(
        number(flags, "tp-size", 1) * number(flags, "pp-size", 1) * replicas // max(1, number(flags, "nnodes", 1))
    )
    first, step = int(number(flags, "base-gpu-id", 0)), max(1, int(number(flags, "gpu-id-step", 1)))
    used = indices[first::step][:ranks]
    if len(used) < ranks:
        raise Refused(f"its parallelism needs {ranks} GPUs, but it can use only {len(used)}")
    return used


def weight_files(flags: Flags) -> list[Path]:
    if flags.get("load-format") == ["dummy"]:
        return []
    files = []
    for model in map(Path, command.models(flags)):
        kinds = (sorted(filter(Path.is_file, model.glob(pattern))) for pattern in _WEIGHT_PATTERNS)
        files += [model] if model.is_file() else next(filter(None, kinds), [])
    return files


def pinned_pool(flags: Flags, gpu_sizes: Sequence[int], weights: int) -> int:
    """Return the host memory that HiCache pins. A ratio is applied to the most that the GPUs could hold."""
    if "enable-hierarchical-cache" not in flags:
        return 0
    if size := number(flags, "hicache-size", 0):
        return int(size * 1e9) * max(1, len(gpu_sizes))
    kv_pool = sum(gpu_sizes) * number(flags, "mem-fraction-static", 0.9) - weights
    return int(max(0, kv_pool) * number(flags, "hicache-ratio", 2))


def shared_memory(total: int, free: int) -> list[str]:
    if total < _SHM_NEEDED:
        raise Refused(f"/dev/shm holds {total >> 20} MiB, too little for NCCL between several GPUs: give it some GB")
    return [f"/dev/shm has only {free >> 20} MiB free, and NCCL may fail there"] if free < _SHM_AMPLE else []


def _index(name: str, present: Sequence[Gpu]) -> str:
    for gpu in present:
        if name == gpu.index or (name.startswith("GPU-") and gpu.uuid.startswith(name)):
            return gpu.index
    if name.startswith("MIG-"):
        return name
    raise Refused(f"this host has no GPU {name}; nvidia-smi shows {', '.join(gpu.index for gpu in present)}")


def scratch_files(uid: int) -> list[Path]:
    """List the sockets, semaphores and segments of this user's servers, which even a clean stop leaves behind."""
    found = []
    for path in (*_TEMPORARY.glob("tmp*"), *_TEMPORARY.glob("pymp-*"), *SHARED_MEMORY.glob("*")):
        with suppress(FileNotFoundError):
            found += [path] if path.lstat().st_uid == uid else []
    return found
