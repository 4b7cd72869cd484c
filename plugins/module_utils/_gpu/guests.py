# SPDX-License-Identifier: GPL-3.0-or-later
"""Find the GPUs that this node's VMs and containers name or have reserved."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from .._errors import Refused
from .._host import guest_config as config
from .pci import card_of, parse_address
from .sysfs import link_name, read

_ADDRESS = r"(?:[0-9a-fA-F]{4,}:)?[0-9a-fA-F]{2}:[01][0-9a-fA-F](?:\.[0-7])?"


@dataclass(frozen=True)
class Vm:
    vmid: int
    # This maps each card to the setting that names it.
    cards: dict[str, str]
    # The VM holds these cards while it runs or starts.
    reserved: list[str]
    snp: bool

    def names(self, card: str) -> bool:
        return card in self.cards or card in self.reserved


def require_readable(root: Path) -> None:
    """Refuse a node without its cluster file system, since it would seem to have no guests."""
    if "pve" in os.listdir(root / "etc") and not os.path.exists(root / "etc/pve/local"):
        raise Refused("/etc/pve is not mounted, so the guests' settings cannot be checked. Start pve-cluster.service")


def read_vms(root: Path) -> list[Vm]:
    mappings = _parse_mappings(read(root / "etc/pve/mapping/pci.cfg"), link_name(root / "etc/pve/local"))
    reservations = _read_reservations(root)
    configs = _read_configs(root / "etc/pve/qemu-server")
    vms = []
    for vmid in sorted({*configs, *reservations}):
        found = configs.get(vmid, config.Config())
        cards: dict[str, str] = {}
        for key, value in [*found.current.items(), *found.upcoming.items()]:
            cards |= _named_cards(key, value, mappings)
        snp = config.parse_properties(found.upcoming.get("amd-sev", ""), "type").get("type") == "snp"
        vms.append(Vm(vmid, cards, reservations.get(vmid, []), snp))
    return vms


def read_container_minors(root: Path) -> dict[int, set[int]]:
    """Return each N of a /dev/nvidiaN that a container gets, by `devN` or by a raw mount entry."""
    minors = {}
    for vmid, found in sorted(_read_configs(root / "etc/pve/lxc").items()):
        values = " ".join(value for key, value in [*found.current.items(), *found.upcoming.items(), *found.raw])
        minors[vmid] = {int(minor) for minor in re.findall(r"\bdev/nvidia(\d+)", values)}
    return minors


def _read_configs(folder: Path) -> dict[int, config.Config]:
    return {int(path.stem): config.parse(read(path)) for path in folder.glob("*.conf") if path.stem.isdigit()}


def _cards(text: str) -> list[str]:
    return [card_of(parse_address(address)) for address in re.findall(_ADDRESS, text)]


def _named_cards(key: str, value: str, mappings: dict[str, list[str]]) -> dict[str, str]:
    if key == "args":
        return dict.fromkeys(_cards(" ".join(re.findall(r'\b(?:host|sysfsdev)"?[=:]\s*([^,\s]+)', value))), key)
    if not key.startswith("hostpci"):
        return {}
    properties = config.parse_properties(value, "host")
    if mapping := properties.get("mapping"):
        return dict.fromkeys(mappings.get(mapping, ()), f"{key}, mapping {mapping}")
    return dict.fromkeys(_cards(properties.get("host", "")), key)


def _parse_mappings(text: str, node: str | None) -> dict[str, list[str]]:
    """Return the cards that each resource mapping may pick on this node."""
    mappings: dict[str, list[str]] = {}
    for name, body in re.findall(r"^([^\s#]+)[ \t]*\n((?:[ \t]+.*\n?)*)", text, re.MULTILINE):
        entries = map(config.parse_properties, re.findall(r"^\s+map\s+(.*)", body, re.MULTILINE))
        mappings[name] = [
            card for entry in entries if entry.get("node") == node for card in _cards(entry.get("path", ""))
        ]
    return mappings


def _read_reservations(root: Path) -> dict[int, list[str]]:
    reservations: dict[int, list[str]] = {}
    text = read(root / "run/qemu-server/pci-id-reservations")
    for address, vmid, kind, number in re.findall(r"^(\S+) (\d+) (pid|time):(\d+)", text, re.MULTILINE):
        if (root / "proc" / number).exists() if kind == "pid" else int(number) > time.time():
            reservations.setdefault(int(vmid), []).extend(_cards(address))
    return reservations
