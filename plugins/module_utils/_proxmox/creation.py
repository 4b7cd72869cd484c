# SPDX-License-Identifier: GPL-3.0-or-later
"""Choose a new container's template, disks, memory, network and keys, and create it."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from .. import _paths
from .._commands import run
from .._errors import Failure, Refused
from .._gpu.pci import Device
from .._gpu.sysfs import read
from .._host.guest_config import format_properties, format_switch
from .node import Container, as_options, pvesh, storages
from .request import Request, is_public_key, parse_network
from .resources import local_memory

_MEMORY_SHARE = 0.8
_ROOTFS_GIB = 64
_NETWORK = {"name": "eth0", "bridge": "vmbr0", "ip": "dhcp"}
# On these kinds of storage a volume takes only the space that is written.
_THIN = ("lvmthin", "zfspool", "dir", "btrfs", "rbd", "nfs", "cifs")
_LARGEST_MODELS_DISK_GIB = 2048
_DEBIAN = re.compile(r"debian-(\d+)-standard_(.*)_amd64")
# In each major version of pve-container, this release is the first to set up Debian 13's point releases.
_KNOWS_DEBIAN_13 = {5: [5, 3, 1], 6: [6, 0, 10]}


def settings(root: Path, request: Request, gpus: list[Device]) -> dict[str, str]:
    rootfs = request.rootfs or f"{_only_storage()}:{_ROOTFS_GIB}"
    chosen = {
        "unprivileged": "1",
        "features": "nesting=1",
        "rootfs": rootfs,
        "memory": str(request.memory or int(local_memory(root, gpus) * _MEMORY_SHARE)),
        "net0": format_properties({**_NETWORK, **parse_network(request.network)}),
        "onboot": format_switch(request.onboot is not False),
    }
    if request.hostname:
        chosen["hostname"] = request.hostname
    if disk := _models_disk(request, rootfs.partition(":")[0]):
        # Models can be downloaded again, so neither backups nor replication copy them.
        chosen["mp0"] = f"{disk},mp={_paths.MODELS},backup=0,replicate=0"
    return chosen


def create(container: Container, template: str, chosen: dict[str, str], request: Request) -> None:
    # Whoever can log in to the node is root in its containers anyway.
    keys = "" if request.ssh_keys else _node_keys(container.root)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(keys)
        file.flush()
        key_option = ["--ssh-public-keys", file.name] if keys else []
        container.pct("create", template, *as_options(chosen), *key_option)


def _node_keys(root: Path) -> str:
    # Proxmox refuses any line that is no key.
    lines = read(root / "root/.ssh/authorized_keys").splitlines()
    return "".join(f"{line.strip()}\n" for line in lines if is_public_key(line))


def _models_disk(request: Request, storage: str) -> str | None:
    """Give downloads a volume of their own, so that a large model neither fills the root disk nor is refused."""
    mounted = any(_paths.MODELS.is_relative_to(mount.path) for mount in request.mounts)
    if mounted or request.models_disk == "none":
        return None
    if request.models_disk:
        return request.models_disk
    found = storages("rootdir").get(storage, {})
    # Take half, so that a full volume leaves room for the storage's other guests.
    size = min(int(found.get("avail", 0)) // 2 >> 30, _LARGEST_MODELS_DISK_GIB)
    return f"{storage}:{size}" if found.get("type") in _THIN and size > _ROOTFS_GIB else None


def _only_storage() -> str:
    names = sorted(storages("rootdir"))
    if len(names) != 1:
        raise Refused(f"set rootfs to STORAGE:GIB; the storages for containers are: {', '.join(names) or 'none'}")
    return names[0]


def find_template(root: Path, wanted: str | None) -> str | None:
    """Return the template to use, or None if it must be downloaded first."""
    if wanted and ":vztmpl/" not in wanted:
        return wanted
    names = [wanted.partition(":")[0]] if wanted else storages("vztmpl")
    volumes = [entry["volid"] for name in names for entry in pvesh(f"storage/{name}/content", "--content", "vztmpl")]
    if wanted:
        return wanted if wanted in volumes else None
    return _newest_debian(root, volumes)


def download_template(root: Path, wanted: str | None) -> str:
    # pveam exits with 0 even when it fails, and the index that came with Proxmox may then still do.
    run(["pveam", "update"])
    offered = [entry["template"] for entry in pvesh("aplinfo")]
    if wanted:
        storage, _folder, name = wanted.partition(":vztmpl/")
        if name not in offered:
            raise Refused(f"neither the node nor `pveam available` has the template {wanted}")
    else:
        storage, name = _template_storage(), _newest_debian(root, offered) or ""
        if not name:
            raise Refused("neither the node nor `pveam available` has a Debian 12 or 13 template: set template")
    try:
        run(["pveam", "download", storage, name])
    except Failure as failure:
        raise Failure(f"cannot download {name}; upload a template to the node instead. {failure}") from failure
    return f"{storage}:vztmpl/{name}"


def _template_storage() -> str:
    names = storages("vztmpl")
    if not names:
        raise Refused("no storage of the node takes container templates: allow the content vztmpl on one")
    return "local" if "local" in names else min(names)


def _newest_debian(root: Path, names: list[str]) -> str | None:
    releases = (12, 13) if _sets_up_debian_13(root) else (12,)
    versions = {
        name: _numbers(f"{found[1]} {found[2]}")
        for name in names
        if (found := _DEBIAN.match(name.rpartition("/")[2])) and int(found[1]) in releases
    }
    return max(versions, key=versions.__getitem__, default=None)


def _sets_up_debian_13(root: Path) -> bool:
    query = ["dpkg-query", f"--admindir={root}/var/lib/dpkg", "--show", "--showformat=${Version}", "pve-container"]
    version = _numbers(run(query, check=False).stdout)
    return not version or version >= _KNOWS_DEBIAN_13.get(version[0], version)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
