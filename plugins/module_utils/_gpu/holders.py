# SPDX-License-Identifier: GPL-3.0-or-later
"""Find the processes that have a PCI function open, by device number so that containers' own nodes count too."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import stat
import struct
from dataclasses import dataclass
from pathlib import Path

from .nvidia import MAJOR, Driver
from .pci import Device, parent_function
from .sysfs import read

# Python lacks statx(2), and a plain stat of a file on a dead NFS or Ceph mount never returns.
_LIBC = ctypes.CDLL(None, use_errno=True)
_AT_FDCWD, _AT_STATX_DONT_SYNC, _STATX_TYPE = -100, 0x4000, 1
_MODE_MAJOR_MINOR = struct.Struct("=28xH98xII120x")


@dataclass(frozen=True)
class Process:
    pid: int
    command: str
    container: int | None
    vm: int | None

    def __str__(self) -> str:
        place = f" in container {self.container}" if self.container else f" of VM {self.vm}" if self.vm else ""
        return f"{self.command} (pid {self.pid}){place}"


@dataclass(frozen=True)
class Holders:
    by_address: dict[str, list[Process]]
    # If some process could not be inspected, an empty list proves nothing.
    complete: bool = True


def find_holders(root: Path, devices: dict[str, Device], driver: Driver | None) -> Holders:
    numbers = _device_numbers(root, devices, driver)
    by_address: dict[str, list[Process]] = {}
    complete = True
    for pid in sorted(int(name) for name in os.listdir(root / "proc") if name.isdigit()):
        try:
            opened = _open_devices(f"{root}/proc/{pid}")
        except PermissionError:
            complete = False
            continue
        if held := {address for number in opened for address in numbers.get(number, ())}:
            process = _describe(root, pid)
            for address in held:
                by_address.setdefault(address, []).append(process)
    return Holders(by_address, complete)


def _device_numbers(root: Path, devices: dict[str, Device], driver: Driver | None) -> dict[str, list[str]]:
    """Map each character device's `major:minor` to the PCI functions behind it."""
    # Sound, DRM, USB and per-device VFIO nodes hang below their function in sysfs.
    numbers = {link.name: [address] for link in root.glob("sys/dev/char/*") if (address := parent_function(link))}
    for group in root.glob("sys/class/vfio/[0-9]*"):
        numbers[read(group / "dev")] = [
            device.address for device in devices.values() if str(device.group) == group.name
        ]
    if driver:
        numbers.update({f"{MAJOR}:{gpu.minor}": [address] for address, gpu in driver.gpus.items()})
    return numbers


def _open_devices(process: str) -> set[str]:
    # Once the first thread has exited, only the others show the descriptors.
    descriptors = _entries(f"{process}/fd") or [
        path for thread in _entries(f"{process}/task") for path in _entries(f"{thread}/fd")
    ]
    numbers = set()
    status = ctypes.create_string_buffer(_MODE_MAJOR_MINOR.size)
    for path in descriptors:
        if _LIBC.statx(_AT_FDCWD, path.encode(), _AT_STATX_DONT_SYNC, _STATX_TYPE, status) == 0:
            mode, major, minor = _MODE_MAJOR_MINOR.unpack(status)
            if stat.S_ISCHR(mode):
                numbers.add(f"{major}:{minor}")
        # Any other error is a descriptor closed meanwhile, or a file on a mount that has gone away.
        elif ctypes.get_errno() in (errno.EACCES, errno.EPERM, errno.ENOSYS, errno.EINVAL):
            raise PermissionError(path)
    return numbers


def _entries(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except (FileNotFoundError, ProcessLookupError):
        return []


def _describe(root: Path, pid: int) -> Process:
    cgroup = read(root / f"proc/{pid}/cgroup")
    container = re.search(r":/lxc/(\d+)\b", cgroup)
    vm = re.search(r":/qemu\.slice/(\d+)\.scope", cgroup)
    command = read(root / f"proc/{pid}/comm")
    return Process(pid, command, int(container[1]) if container else None, int(vm[1]) if vm else None)
