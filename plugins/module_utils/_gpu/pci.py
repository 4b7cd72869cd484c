# SPDX-License-Identifier: GPL-3.0-or-later
"""Parse PCI addresses, and read the devices that sysfs lists."""

from __future__ import annotations

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from .._errors import Refused
from .sysfs import link_name, names, read

NVIDIA_VENDOR = "10de"
NVIDIA = "nvidia"
VFIO = "vfio-pci"
DEVICES = "sys/bus/pci/devices"

_SPELLING = re.compile(
    r"(?:pci[-_@/])?(?:(?P<domain>[0-9a-f]{1,8})[:_](?=\w\w[:_]\w\w(?:[._]|$)))?"
    r"(?P<bus>[0-9a-f]{1,2})[:_](?P<slot>[01]?[0-9a-f])(?:[._](?P<function>[0-7]))?"
)
_CANONICAL = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_FIRST_EXTENDED_CAPABILITY = 0x100
_ACS = 0x000D
_REDIRECT_REQUESTS_OR_COMPLETIONS = 0x000C


@dataclass(frozen=True)
class Device:
    """A device is one PCI function, so a card can have several."""

    address: str
    vendor: str
    model: str
    pci_class: str
    numa_node: int | None = None
    group: int | None = None
    driver: str | None = None
    override: str | None = None
    boot_vga: bool = False
    # These block devices and network interfaces of the host depend on it.
    serves: tuple[str, ...] = ()

    @property
    def card(self) -> str:
        return card_of(self.address)

    @property
    def pci_id(self) -> str:
        return f"{self.vendor}:{self.model}"

    @property
    def is_gpu(self) -> bool:
        return self.pci_class.startswith("03")

    @property
    def is_nvswitch(self) -> bool:
        return self.vendor == NVIDIA_VENDOR and self.pci_class.startswith("0680")

    @property
    def is_bridge(self) -> bool:
        return self.pci_class.startswith(("0600", "0601", "0604", "0609"))


def parse_address(spelling: object) -> str:
    """Return the kernel's spelling of an address from lspci, nvidia-smi, Proxmox, udev, lshw or libvirt."""
    if isinstance(spelling, int | float) and not isinstance(spelling, bool):
        raise Refused(
            f"{spelling!r} is not a PCI address: put addresses in quotes, since YAML reads 41:00.0 as a number"
        )
    found = _SPELLING.fullmatch(str(spelling).strip().lower())
    if not found:
        raise Refused(f"{spelling!r} is not a PCI address such as 0000:41:00.0")
    domain, bus, slot, function = (int(part or "0", 16) for part in found.groups())
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


def card_of(address: str) -> str:
    return address.partition(".")[0]


def functions_on_path(link: Path) -> list[str]:
    """Return the functions from the root port down to the device that a sysfs link points to."""
    try:
        return _CANONICAL.findall(os.readlink(link))
    except OSError:
        return []


def parent_function(link: Path) -> str | None:
    return next(reversed(functions_on_path(link)), None)


def read_devices(root: Path) -> dict[str, Device]:
    served: dict[str | None, list[str]] = {}
    for link in sorted([*root.glob("sys/class/block/*"), *root.glob("sys/class/net/*")]):
        served.setdefault(parent_function(link), []).append(link.name)
    # Firmware often names no node on a machine that has only one.
    default_node = 0 if read(root / "sys/devices/system/node/online") == "0" else None
    return {
        address: _read_device(root / DEVICES / address, default_node, tuple(served.get(address, ())))
        for address in names(root / DEVICES)
    }


def read_link(root: Path, address: str) -> dict[str, str | int | None]:
    folder = root / DEVICES / address
    link: dict[str, str | int | None] = {}
    for prefix, key in (("current", ""), ("max", "max_")):
        width = read(folder / f"{prefix}_link_width")
        link[f"{key}speed"] = read(folder / f"{prefix}_link_speed") or None
        link[f"{key}width"] = int(width) if width.isdigit() else None
    return link


def redirecting_bridges(root: Path, address: str) -> list[str] | None:
    """Return the bridges whose ACS sends peer-to-peer traffic through the root complex. Only root can tell."""
    bridges = functions_on_path(root / DEVICES / address)[:-1]
    try:
        return [bridge for bridge in bridges if _redirects(root / DEVICES / bridge / "config")]
    except (OSError, struct.error):
        return None


def _redirects(config: Path) -> bool:
    # Read only the headers, unbuffered: some hardware does not survive a read of its whole configuration space.
    with config.open("rb", buffering=0) as file:
        unvisited = set(range(_FIRST_EXTENDED_CAPABILITY, os.fstat(file.fileno()).st_size, 4))
        offset = _FIRST_EXTENDED_CAPABILITY
        while offset in unvisited:
            unvisited.remove(offset)
            kind, following = struct.unpack("<HH", os.pread(file.fileno(), 4, offset))
            if kind == _ACS:
                (control,) = struct.unpack("<H", os.pread(file.fileno(), 2, offset + 6))
                return bool(control & _REDIRECT_REQUESTS_OR_COMPLETIONS)
            offset = following >> 4
    return False


def _read_device(folder: Path, default_node: int | None, serves: tuple[str, ...]) -> Device:
    node = read(folder / "numa_node")
    group = link_name(folder / "iommu_group")
    override = read(folder / "driver_override")
    return Device(
        address=folder.name,
        vendor=read(folder / "vendor")[2:],
        model=read(folder / "device")[2:],
        pci_class=read(folder / "class")[2:],
        numa_node=int(node) if node.isdigit() else default_node,
        group=int(group) if group else None,
        driver=link_name(folder / "driver"),
        override=None if override in ("", "(null)") else override,
        boot_vga=read(folder / "boot_vga") == "1",
        serves=serves,
    )
