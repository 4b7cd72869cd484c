# SPDX-License-Identifier: GPL-3.0-or-later
"""Read what the loaded NVIDIA driver says about itself and its GPUs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from .._commands import run
from .pci import parse_address
from .sysfs import ROOT, names, read

MAJOR = 195
# Each major version of CUDA needs at least this driver branch.
LOWEST_DRIVER = {11: 450, 12: 525, 13: 580}
_PROC = "proc/driver/nvidia"
_VERSION = r"\d+\.\d+(?:\.\d+)?"


@dataclass(frozen=True)
class Gpu:
    name: str | None
    minor: int | None
    uuid: str | None


@dataclass(frozen=True)
class Driver:
    version: str
    open_modules: bool
    used_by_modules: list[str]
    gpus: dict[str, Gpu]


def read_driver(root: Path) -> Driver | None:
    banner = read(root / _PROC / "version").partition("\n")[0]
    version = re.search(rf"\s({_VERSION})(?:\s|$)", banner)
    if not version:
        return None
    folder = root / _PROC / "gpus"
    return Driver(
        version=version[1],
        open_modules="Open Kernel Module" in banner,
        used_by_modules=names(root / "sys/module/nvidia/holders"),
        gpus={parse_address(name): _parse_information(read(folder / name / "information")) for name in names(folder)},
    )


def known_gpu(driver: Driver | None, address: str) -> Gpu:
    return (driver.gpus if driver else {}).get(address, Gpu(None, None, None))


def library_path(soname: str, root: Path = ROOT) -> Path | None:
    """Return where the dynamic loader finds one of the driver's libraries."""
    cache = run(["/sbin/ldconfig", "-p", "-C", str(root / "etc/ld.so.cache")], check=False).stdout
    entry = re.search(rf"^\s*{re.escape(soname)} \(libc6,.*\) => (.+)$", cache, re.MULTILINE)
    return Path(entry[1]) if entry else None


def driver_mismatch(root: Path = ROOT) -> str | None:
    """Say how the libraries that programs load differ from the kernel module. This works in a container too."""
    driver = read_driver(root)
    if not driver:
        return None
    for path in filter(None, (library_path(soname, root) for soname in ("libnvidia-ml.so.1", "libcuda.so.1"))):
        library = path.resolve()
        version = re.search(rf"\.so\.({_VERSION})$", library.name)
        # NVIDIA's forward-compatibility libcuda is meant to be newer than the module.
        if version and version[1] != driver.version and "compat" not in library.parts:
            return (
                f"{library} is version {version[1]}, but the loaded kernel module is {driver.version}. After a driver "
                "upgrade, reboot the node; in a container, remove its own driver packages and use the node's libraries"
            )
    return None


def _parse_information(text: str) -> Gpu:
    fields = {key: value.strip() for key, value in re.findall(r"^([^:\n]+):(.*)$", text, re.MULTILINE)}
    name, minor, uuid = (fields.get(key, "") for key in ("Model", "Device Minor", "GPU UUID"))
    # Until a GPU is initialised, its model reads "Unknown" and its UUID is question marks.
    return Gpu(
        name=None if name in ("", "Unknown") else name,
        minor=int(minor) if minor.isdigit() else None,
        uuid=uuid if uuid and "?" not in uuid else None,
    )
