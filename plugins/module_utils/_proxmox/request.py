# SPDX-License-Identifier: GPL-3.0-or-later
"""Check the options of pve_container for mistakes that pct would find too late or not at all."""

from __future__ import annotations

import ipaddress
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import Refused
from .._host.guest_config import format_switch, is_true, parse_properties
from .changes import Mount

DRIVER_MOUNT = Mount("/var/lib/gpufleet-node/driver", "/opt/nvidia-driver")

# Each address of an interface has a parser, words that may stand for it, and a hint.
_ADDRESSES: dict[str, tuple[Callable[[str], object], tuple[str, ...], str]] = {
    "ip": (ipaddress.IPv4Interface, ("dhcp", "manual"), "like 192.0.2.20/24, or dhcp; IPv6 goes in ip6"),
    "ip6": (ipaddress.IPv6Interface, ("auto", "dhcp", "manual"), "like 2001:db8::20/64, or auto or dhcp"),
    "gw": (ipaddress.IPv4Address, (), "like 192.0.2.1; IPv6 goes in gw6"),
    "gw6": (ipaddress.IPv6Address, (), "like 2001:db8::1"),
}
_SWITCHES = ("firewall", "link_down", "host-managed")
_RANGES = {"tag": (1, 4094), "mtu": (64, 65535)}
_NETWORK_KEYS = (*_ADDRESSES, *_SWITCHES, *_RANGES, "name", "bridge", "hwaddr", "type", "trunks", "rate")
_NEW_DISK = r"[\w.-]+:\d+(\.\d+)?"


@dataclass(frozen=True)
class Request:
    vmid: int
    gpus: object
    mounts: list[Mount] = field(default_factory=list)
    planned_folders: list[str] = field(default_factory=list)
    memory: int | None = None
    network: str | None = None
    onboot: bool | None = None
    pin_numa: bool = True
    hostname: str | None = None
    template: str | None = None
    rootfs: str | None = None
    models_disk: str | None = None
    ssh_keys: list[str] = field(default_factory=list)
    allow_restart: bool = False
    timeout: int = 600

    def will_exist(self, root: Path, path: str) -> bool:
        planned = any(Path(folder).is_relative_to(path) for folder in self.planned_folders)
        return planned or (root / path.lstrip("/")).exists()


def validate(root: Path, request: Request) -> None:
    if not 100 <= request.vmid <= 999_999_999:
        raise Refused("vmid must be from 100 to 999999999")
    if request.memory is not None and request.memory < 16:
        raise Refused("memory is in MiB and must be at least 16")
    if request.timeout < 1:
        raise Refused("timeout is in seconds and must be at least 1")
    # Given a volume or a folder instead of a size, pct would unpack the template over what is in it.
    if request.rootfs and not re.fullmatch(rf"{_NEW_DISK}(,\S+)?", request.rootfs):
        raise Refused(f"rootfs must be STORAGE:GIB, like local-lvm:64, not {request.rootfs!r}")
    if request.models_disk and not re.fullmatch(f"{_NEW_DISK}|none", request.models_disk):
        raise Refused(f"models_disk must be STORAGE:GIB, like local-lvm:1000, or none, not {request.models_disk!r}")
    if not all(map(is_public_key, request.ssh_keys)):
        raise Refused("each of ssh_keys must be one public key, as a line of authorized_keys")
    parse_network(request.network)
    _validate_mounts(root, request)


def is_public_key(line: str) -> bool:
    return bool(re.fullmatch(r"(?!#)(.*[ \t])?(ssh|ecdsa|sk)-\S+[ \t]+AAAA\S+.*", line.strip()))


def parse_network(text: str | None) -> dict[str, str]:
    """Return the properties of net0 as Proxmox stores them."""
    parts = [part.strip() for part in (text or "").split(",") if part.strip()]
    network = parse_properties(",".join(parts))
    if len(network) != len(parts) or not all(re.fullmatch(r"[\w-]+=\S+", part) for part in parts):
        raise Refused(f"network must be like bridge=vmbr0,ip=dhcp,ip6=auto, with each key once, not {text!r}")
    for key, value in network.items():
        if key not in _NETWORK_KEYS:
            raise Refused(f"network: Proxmox has no property {key}, only {', '.join(_NETWORK_KEYS)}; a VLAN is a tag")
        if key in _RANGES and not (value.isdecimal() and _RANGES[key][0] <= int(value) <= _RANGES[key][1]):
            raise Refused(f"network: {key}={value} must be a number from {_RANGES[key][0]} to {_RANGES[key][1]}")
        if key in _ADDRESSES and not _is_address(key, value):
            raise Refused(f"network: {key}={value} must be {_ADDRESSES[key][2]}")
        if key in _SWITCHES and (is_true(value) or value.lower() in ("off", "no", "false")):
            network[key] = format_switch(is_true(value))
    return network


def _is_address(key: str, value: str) -> bool:
    parse, words = _ADDRESSES[key][:2]
    try:
        parse(value)
    except ValueError:
        return value in words
    return key.startswith("gw") or value.partition("/")[2].isdecimal()


def _validate_mounts(root: Path, request: Request) -> None:
    paths = [posixpath.normpath(mount.path) for mount in [DRIVER_MOUNT, *request.mounts]]
    for mount in request.mounts:
        if not all(re.fullmatch(r"/[^,=\n]*[^,=\s]", path) for path in (mount.source, mount.path)):
            raise Refused(f"the mount of {mount.source!r} at {mount.path!r} needs absolute paths without `,` or `=`")
        if paths.count(posixpath.normpath(mount.path)) > 1:
            raise Refused(f"more than one mount is at {mount.path}")
        source = root / mount.source.lstrip("/")
        if source.is_file() or not request.will_exist(root, mount.source):
            raise Refused(f"the mount source {mount.source} is not a folder on the node")
        if source.resolve() != source:
            raise Refused(f"Proxmox mounts no path with a symbolic link: use {source.resolve()} for {mount.source}")
