# SPDX-License-Identifier: GPL-3.0-or-later
"""A new revision gets its user, environment and unit directives without asking."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from .. import _paths
from .._digest import digest, fingerprint
from .._host import accounts, nvidia
from .._runtime import toolkit
from .._runtime.recipe import RUNTIMES
from .._sglang import command as sglang
from .._sglang import resources
from .._sglang.validation import Installation
from .._systemd import syntax
from .._systemd.syntax import Directive, section
from .revision import Revision
from .service import Service
from .settings import ResolvedConfig
from .unit_text import GATE_VARIABLE

Snapshots = Mapping[tuple[str, "str | None"], str]


def new_revision(
    number: int, service: Service, config: ResolvedConfig, installation: Installation, snapshots: Snapshots
) -> Revision:
    """`snapshots` has the folder of each downloaded model, by its id and revision."""
    python = config.settings["python"]
    named = [model for model in sglang.models(config.flags) if model.startswith("/")]
    links = {model: target for model in named if (target := _link_target(model))}
    flags = sglang.with_model_folders(config.flags, folders_in(snapshots) | links, installation.grammar)
    own_models = [links.get(model, model) for model in named]
    own_software = [folder for folder in installation.folders if not folder.startswith(f"{RUNTIMES}/")]
    base_env = environment(service, python, cache(service, python))
    return Revision(
        number=number,
        settings=config.settings,
        python=python,
        version=installation.version,
        software=installation.folders,
        grammar=installation.grammar,
        flags=flags,
        key_names=sorted(config.keys),
        command=[*service.launcher, *sglang.launch(python, flags, installation.grammar)],
        user=user(service),
        cache=str(cache(service, python)),
        base_env=base_env,
        env=service.env,
        directives=_directives(service, cache(service, python)),
        gpus=resources.gpus_used(flags, resources.visible_gpus(base_env | service.env), nvidia.gpus()),
        share_gpus=service.share_gpus,
        downloads={download_key(*model): folder for model, folder in snapshots.items()},
        fingerprints={path: fingerprint(path) for path in (*own_models, *own_software)},
        entry=service.entry,
        links=links,
    )


def folders_in(snapshots: Snapshots) -> dict[str, str]:
    return {model: folder for (model, _revision), folder in snapshots.items()}


def download_key(model: str, revision: str | None) -> str:
    return f"{model}@{revision or 'main'}"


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
        **sglang.cache_variables(folder),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    if service.python and service.adopts:
        # It keeps the caches it has warmed, and the order in which it has counted its GPUs.
        env = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    elif service.python:
        env["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
    if service.gpus is not None:
        # nvidia-smi counts in this order.
        env |= {"CUDA_VISIBLE_DEVICES": ",".join(service.gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    names = {name.lower() for name in service.env}
    if names & {"http_proxy", "https_proxy", "all_proxy"} and "no_proxy" not in names:
        # The server warms up by calling itself, and exits if a proxy answers.
        env["no_proxy"] = f"localhost,127.0.0.1,::1,{service.host}"
    return {name: value for name, value in env.items() if name not in service.env}


def _link_target(model: str) -> str | None:
    """SGLang tells a single file's format by its name, so such a link is followed only to a file of the same kind."""
    target = os.path.realpath(model)
    is_alike = os.path.isdir(target) or Path(target).suffix == Path(model).suffix
    return target if target != model and is_alike else None


def _directives(service: Service, folder: Path) -> list[Directive]:
    # A standby shares the folder with the live server, so its locks are cleared after the drain instead.
    clear_locks = f'[ -n "${GATE_VARIABLE}" ] || {shlex.join(sglang.stale_lock_removal(str(folder)))}'
    unit = {
        "Wants": "network-online.target",
        "After": "network-online.target remote-fs.target nvidia-persistenced.service",
        "StartLimitIntervalSec": "0",
    }
    own = {
        "Type": "exec",
        "User": user(service),
        "SupplementaryGroups": " ".join(accounts.gpu_groups()),
        "CacheDirectory": str(folder.relative_to(_paths.CACHES.parent)),
        "CacheDirectoryMode": "0700",
        "WorkingDirectory": str(folder),
        "ExecStartPre": "-" + syntax.command(["/bin/sh", "-c", clear_locks]),
        **sglang.STOPPING,
        "TimeoutStopSec": str(service.policy.drain_timeout),
        "SuccessExitStatus": sglang.GOOD_EXITS,
        "Restart": "always",
        "RestartSec": "5",
        "SyslogIdentifier": f"sglang-{service.name}",
        "LimitMEMLOCK": "infinity",
        "TasksMax": "infinity",
    }
    if not service.user:
        # SGLang leaves shared memory behind. Another user's may belong to anything.
        own["RemoveIPC"] = "yes"
    if service.port < 1024 and user(service) != "root":
        own["AmbientCapabilities"] = "CAP_NET_BIND_SERVICE"
    if service.numa_node is not None:
        own |= {"NUMAPolicy": "bind", "NUMAMask": str(service.numa_node), "CPUAffinity": "numa"}
    ours = [*section("Unit", **unit), *section("Service", **own)]
    return [*(directive for directive in ours if directive.value), *service.directives]
