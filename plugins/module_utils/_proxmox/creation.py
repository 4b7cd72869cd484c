# SPDX-License-Identifier: GPL-3.0-or-later
"""A new container's disks, memory, network and keys."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .. import _paths
from .._errors import Refused
from .._gpu.pci import Device
from .._gpu.sysfs import read
from .._host.guest_config import format_properties
from .node import Container, as_options, storages
from .request import Request, is_public_key, parse_network
from .resources import local_memory

_NODE_KEYS = "root/.ssh/authorized_keys"
_MEMORY_SHARE = 0.8
_ROOTFS_GIB = 64
_NETWORK = {"name": "eth0", "bridge": "vmbr0", "ip": "dhcp"}
# On these kinds of storage a volume takes only the space that is written.
_THIN = ("lvmthin", "zfspool", "dir", "btrfs", "rbd", "nfs", "cifs")
_LARGEST_MODELS_DISK_GIB = 2048


def settings(root: Path, request: Request, gpus: list[Device]) -> dict[str, str]:
    rootfs = request.rootfs or f"{_only_storage()}:{_ROOTFS_GIB}"
    chosen = {
        "unprivileged": "1",
        "features": "nesting=1",
        "rootfs": rootfs,
        "memory": str(request.memory or int(local_memory(root, gpus) * _MEMORY_SHARE)),
        "net0": format_properties({**_NETWORK, **parse_network(request.network)}),
        "onboot": str(int(request.onboot is not False)),
    }
    if request.hostname:
        chosen["hostname"] = request.hostname
    if disk := _models_disk(request, rootfs.partition(":")[0]):
        # Models can be downloaded again, so neither backups nor replication copy them.
        chosen["mp0"] = f"{disk},mp={_paths.MODELS},backup=0,replicate=0"
    return chosen


def create(container: Container, template: str, chosen: dict[str, str], request: Request) -> None:
    # Whoever can log in to the node is root in its containers anyway. Proxmox refuses any line that is no key.
    lines = [] if request.ssh_keys else read(container.root / _NODE_KEYS).splitlines()
    keys = "".join(f"{line.strip()}\n" for line in lines if is_public_key(line))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(keys)
        file.flush()
        container.pct("create", template, *as_options({**chosen, **({"ssh-public-keys": file.name} if keys else {})}))


def _models_disk(request: Request, storage: str) -> str | None:
    """Downloads get a volume of their own, so that a large model neither fills the root disk nor is refused."""
    mounted = any(_paths.MODELS.is_relative_to(mount.path) for mount in request.mounts)
    if mounted or request.models_disk == "none":
        return None
    if request.models_disk:
        return request.models_disk
    found = storages("rootdir").get(storage, {})
    # Half, so that a full volume leaves room for the storage's other guests.
    size = min(int(found.get("avail", 0)) // 2 >> 30, _LARGEST_MODELS_DISK_GIB)
    return f"{storage}:{size}" if found.get("type") in _THIN and size > _ROOTFS_GIB else None


def _only_storage() -> str:
    names = sorted(storages("rootdir"))
    if len(names) != 1:
        raise Refused(f"set rootfs to STORAGE:GIB; the storages for containers are: {', '.join(names) or 'none'}")
    return names[0]
