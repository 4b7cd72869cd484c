# SPDX-License-Identifier: GPL-3.0-or-later
"""Turn a request into this node's device minors, CPUs and memory."""

from __future__ import annotations

import re
from pathlib import Path

from .._errors import Refused
from .._gpu.nvidia import known_gpu, read_driver
from .._gpu.pci import Device
from .._gpu.sysfs import read
from .changes import GUARD, Pinning, Wanted
from .request import DRIVER_MOUNT, Request, parse_network

_NODES = "sys/devices/system/node"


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
        # Proxmox mounts in the order of the keys, so a folder must come before those inside it.
        mounts=[DRIVER_MOUNT, *sorted(request.mounts, key=lambda mount: len(Path(mount.path).parts))],
        pinning=_pinning(root, gpus) if request.pin_numa else None,
        memory=request.memory,
        network=parse_network(request.network),
        onboot=request.onboot,
    )
    for path in (GUARD, DRIVER_MOUNT.source, *wanted.nodes):
        if not (root / path.lstrip("/")).exists():
            raise NodeNotReady(f"the node has no {path}")
    return wanted


def _pinning(root: Path, gpus: list[Device]) -> Pinning | None:
    nodes = {gpu.numa_node for gpu in gpus}
    cpus = [read(root / _NODES / f"node{node}/cpulist") for node in sorted(nodes, key=str)]
    memory = _mib_by_node(root)
    # Firmware can put a GPU on no node, or on one without memory or CPUs.
    if not all(cpus) or not all(memory.get(node) for node in nodes):
        return None
    return Pinning(",".join(cpus), ",".join(sorted(map(str, nodes))), everything=nodes == set(memory))


def _mib_by_node(root: Path) -> dict[int | None, int]:
    text = "\n".join(map(read, root.glob(f"{_NODES}/node[0-9]*/meminfo")))
    return {int(node): int(size) // 1024 for node, size in re.findall(r"Node (\d+) MemTotal:\s*(\d+)", text)}


def local_memory(root: Path, gpus: list[Device]) -> int:
    memory = _mib_by_node(root)
    return sum(memory.get(node, 0) for node in {gpu.numa_node for gpu in gpus}) or sum(memory.values())
