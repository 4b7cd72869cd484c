# SPDX-License-Identifier: GPL-3.0-or-later
"""Turning a request into this node's device minors, CPUs, template and storage."""

from __future__ import annotations

import re
from pathlib import Path

from .._errors import Refused
from .._gpu.nvidia import known_gpu, read_driver
from .._gpu.pci import Device
from .._gpu.sysfs import read
from .changes import GUARD, Pinning, Wanted
from .config import format_properties
from .node import pvesh
from .request import DRIVER_MOUNT, Request, parse_network

_NODES = "sys/devices/system/node"
_NODE_KEYS = "root/.ssh/authorized_keys"
_MEMORY_SHARE = 0.8
_ROOTFS_GIB = 64
_NETWORK = {"name": "eth0", "bridge": "vmbr0", "ip": "dhcp"}


class NodeNotReady(Refused):
    """The role gpu_host has not done its part."""


def resolve(root: Path, request: Request, gpus: list[Device]) -> Wanted:
    driver = read_driver(root)
    minors = {}
    for gpu in gpus:
        minor = known_gpu(driver, gpu.address).minor
        if minor is None:
            raise NodeNotReady(f"{gpu.address} is on {gpu.driver or 'no driver'}, not on the NVIDIA driver")
        minors[gpu.address] = minor
    wanted = Wanted(
        minors=minors,
        mounts=[DRIVER_MOUNT, *request.mounts],
        pinning=_pinning(root, gpus) if request.pin_numa else None,
        memory=request.memory,
        network=parse_network(request.network),
        onboot=request.onboot,
    )
    for path in (GUARD, DRIVER_MOUNT.source, *wanted.nodes):
        if not (root / path.lstrip("/")).exists():
            raise NodeNotReady(f"the node has no {path}")
    return wanted


def creation_settings(root: Path, request: Request, gpus: list[Device]) -> tuple[str, dict[str, str]]:
    """The template and the options for `pct create`."""
    settings = {
        "unprivileged": "1",
        "features": "nesting=1",
        "rootfs": request.rootfs or f"{_only_storage()}:{_ROOTFS_GIB}",
        "memory": str(request.memory or int(_local_memory(root, gpus) * _MEMORY_SHARE)),
        "net0": format_properties({**_NETWORK, **parse_network(request.network)}),
        "onboot": str(int(request.onboot is not False)),
    }
    if request.hostname:
        settings["hostname"] = request.hostname
    # Whoever can log in to the node is root in its containers anyway.
    if not request.ssh_keys and read(root / _NODE_KEYS):
        settings["ssh-public-keys"] = str(root / _NODE_KEYS)
    return request.template or _newest_debian(), settings


def _pinning(root: Path, gpus: list[Device]) -> Pinning | None:
    nodes = {gpu.numa_node for gpu in gpus}
    cpus = [read(root / _NODES / f"node{node}/cpulist") for node in sorted(nodes, key=str)]
    memory = _node_memory(root)
    # Firmware can put a GPU on no node, or on one without memory or CPUs.
    if not all(cpus) or not all(memory.get(node) for node in nodes):
        return None
    return Pinning(",".join(cpus), ",".join(sorted(map(str, nodes))), everything=nodes == set(memory))


def _node_memory(root: Path) -> dict[int | None, int]:
    """MiB by NUMA node."""
    text = "\n".join(map(read, root.glob(f"{_NODES}/node[0-9]*/meminfo")))
    return {int(node): int(size) // 1024 for node, size in re.findall(r"Node (\d+) MemTotal:\s*(\d+)", text)}


def _local_memory(root: Path, gpus: list[Device]) -> int:
    memory = _node_memory(root)
    return sum(memory.get(node, 0) for node in {gpu.numa_node for gpu in gpus}) or sum(memory.values())


def _storages(content: str) -> list[str]:
    return sorted(entry["storage"] for entry in pvesh("storage", "--content", content) if entry.get("active"))


def _only_storage() -> str:
    storages = _storages("rootdir")
    if len(storages) != 1:
        raise Refused(f"set rootfs to STORAGE:GIB; the storages for containers are: {', '.join(storages) or 'none'}")
    return storages[0]


def _newest_debian() -> str:
    listed = [
        entry for name in _storages("vztmpl") for entry in pvesh(f"storage/{name}/content", "--content", "vztmpl")
    ]
    versions: dict[str, list[int]] = {
        entry["volid"]: [int(number) for number in re.findall(r"\d+", found[1])]
        for entry in listed
        if (found := re.search(r"/debian-(\d+-standard_.*)_amd64", entry["volid"]))
    }
    if not versions:
        raise Refused(
            "the node has no Debian template. Set template, or find one with `pveam available --section system` "
            "and fetch it with `pveam download local NAME`"
        )
    return max(versions, key=versions.__getitem__)
