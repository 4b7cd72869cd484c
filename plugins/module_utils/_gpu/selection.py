# SPDX-License-Identifier: GPL-3.0-or-later
"""Resolve the operator's choice of GPUs, which is a list of addresses or a selector by NUMA node."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._errors import Refused, about
from .pci import NVIDIA_VENDOR, Device, card_of, parse_address


def select(option: str, choice: object, devices: dict[str, Device]) -> list[Device]:
    """Return the chosen GPUs in address order. Any function of a card stands for the card."""
    gpus = [device for device in devices.values() if device.is_gpu]
    if choice is None:
        return []
    if isinstance(choice, str):
        choice = _from_text(option, choice)
    if isinstance(choice, Mapping):
        return _by_numa_node(option, choice, gpus)
    items = choice if isinstance(choice, list) else [choice]
    with about(option):
        addresses = [parse_address(item) for item in items]
    for address in addresses:
        if address not in devices or card_of(address) not in {gpu.card for gpu in gpus}:
            raise Refused(f"{option}: there is no GPU at {address}. {_inventory(gpus)}")
    return [gpu for gpu in gpus if gpu.card in map(card_of, addresses)]


def _from_text(option: str, text: str) -> list[str] | dict[str, str]:
    """Parse the text that INI inventories, extra vars and surveys deliver. YAML would misread the addresses."""
    bare = re.sub(r"""["']""", "", text).strip()
    if not re.match(r"\{|\w+\s*(=|:\s)", bare):
        return re.findall(r"[^\s,;]+", bare.removeprefix("[").removesuffix("]"))
    words = re.findall(r"[^\s,:=]+", bare.removeprefix("{").removesuffix("}"))
    selector = dict(zip(words[::2], words[1::2], strict=False))
    if len(words) != 2 * len(selector):
        raise Refused(f"{option}: a selector has one value for each key, unlike {text!r}")
    return selector


def _by_numa_node(option: str, selector: Mapping[str, object], gpus: list[Device]) -> list[Device]:
    node = str(selector.get("numa_node")).strip()
    if not node.isdecimal() or set(selector) - {"numa_node", "vendor"}:
        raise Refused(
            f"{option}: a selector has a numa_node of 0 or more and may have a vendor, unlike {dict(selector)}"
        )
    vendor = _parse_vendor(option, selector.get("vendor", NVIDIA_VENDOR))
    chosen = [gpu for gpu in gpus if gpu.numa_node == int(node) and gpu.vendor == vendor]
    if not chosen:
        raise Refused(f"{option}: NUMA node {node} has no GPU of vendor {vendor}. {_inventory(gpus)}")
    return chosen


def _parse_vendor(option: str, vendor: object) -> str:
    # A number is ambiguous: YAML gives one for both 0x1002 and 1002.
    found = re.fullmatch(r"(?:0x)?([0-9a-f]{4})|nvidia", vendor.strip().lower()) if isinstance(vendor, str) else None
    if not found:
        raise Refused(f'{option}: vendor must be four hexadecimal digits in quotes, such as "10de", not {vendor!r}')
    return found[1] or NVIDIA_VENDOR


def _inventory(gpus: list[Device]) -> str:
    listed = ", ".join(f"{gpu.address} ({gpu.pci_id}, NUMA node {gpu.numa_node})" for gpu in gpus)
    return f"This host's GPUs: {listed or 'none'}"
