# SPDX-License-Identifier: GPL-3.0-or-later
"""What a new revision gets without asking: its user, environment and unit directives."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from .. import _paths
from .._digest import digest
from .._runtime import toolkit
from .._systemd import syntax
from .service import Service
from .slots import GATE_VARIABLE

LOG_FILTER = ["Service", "LogFilterPatterns", "~server_args="]


def user(service: Service) -> str:
    return service.user or f"sglang-{service.name}"


def home(service: Service) -> Path:
    return _paths.CACHES / service.name / "home"


def cache(service: Service, python: str) -> Path:
    """Compiled kernels outlive a restart, but never meet another runtime or another user."""
    return _paths.CACHES / service.name / digest([python, user(service)])


def environment(service: Service, python: str, folder: Path) -> dict[str, str]:
    cuda = toolkit.environment(python, service.env)
    env = {
        **cuda,
        # The JIT finds ninja beside the interpreter.
        "PATH": f"{os.path.dirname(python)}:{cuda.get('CUDA_HOME', '/usr/local/cuda')}/bin:{_paths.SYSTEM_PATH}",
        "PYTHONUNBUFFERED": "1",
        "SGLANG_CACHE_DIR": f"{folder}/kernels",
        "SGLANG_JIT_CACHE_DIR": f"{folder}/kernels/jit",
        "TORCH_EXTENSIONS_DIR": f"{folder}/kernels/torch",
        "TVM_FFI_CACHE_DIR": f"{folder}/kernels/tvm",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    if service.python and service.adopts:
        # It keeps the caches it has warmed, and the order in which it has counted its GPUs.
        env = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    elif service.python:
        env["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
    if service.gpus is not None:
        # The order in which nvidia-smi counts.
        env |= {"CUDA_VISIBLE_DEVICES": ",".join(service.gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    names = {name.lower() for name in service.env}
    if names & {"http_proxy", "https_proxy", "all_proxy"} and "no_proxy" not in names:
        # The server warms up by calling itself, and exits if a proxy answers.
        env["no_proxy"] = f"localhost,127.0.0.1,::1,{service.host}"
    return {name: value for name, value in env.items() if name not in service.env}


def stale_lock_removal(folder: str) -> list[str]:
    """A build that was killed leaves a lock file, on which the next start would wait for ever."""
    return ["find", folder, "-type", "f", "(", "-name", "lock", "-o", "-name", "*.lock", ")", "-delete"]


def directives(service: Service, folder: Path, groups: list[str], *, hide_logged_keys: bool) -> list[list[str]]:
    # A standby shares the folder with the live server, so its locks are cleared after the drain instead.
    clear_locks = f'[ -n "${GATE_VARIABLE}" ] || {shlex.join(stale_lock_removal(str(folder)))}'
    unit = {
        "Wants": "network-online.target",
        "After": "network-online.target remote-fs.target nvidia-persistenced.service",
        "StartLimitIntervalSec": "0",
    }
    own = {
        "Type": "exec",
        "User": user(service),
        "SupplementaryGroups": " ".join(groups),
        "CacheDirectory": str(folder.relative_to("/var/cache")),
        "CacheDirectoryMode": "0700",
        "WorkingDirectory": str(folder),
        "ExecStartPre": "-" + syntax.command(["/bin/sh", "-c", clear_locks]),
        # Only SIGINT closes the listener, and only the main process may get it, or streams are cut.
        "KillSignal": "SIGINT",
        "KillMode": "mixed",
        "TimeoutStopSec": str(service.policy.drain_timeout),
        # SGLang exits with either after a requested stop.
        "SuccessExitStatus": "1 130",
        "Restart": "always",
        "RestartSec": "5",
        "SyslogIdentifier": f"sglang-{service.name}",
        "LimitMEMLOCK": "infinity",
        "TasksMax": "infinity",
    }
    if not service.user:
        # SGLang leaves shared memory behind. Another user's may belong to anything.
        own["RemoveIPC"] = "yes"
    if service.numa_node is not None:
        own |= {"NUMAPolicy": "bind", "NUMAMask": str(service.numa_node), "CPUAffinity": "numa"}
    ours = [[section, *entry] for section, entries in (("Unit", unit), ("Service", own)) for entry in entries.items()]
    return [*(triple for triple in ours if triple[2]), *([LOG_FILTER] if hide_logged_keys else []), *service.directives]
