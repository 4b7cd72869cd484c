# SPDX-License-Identifier: GPL-3.0-or-later
"""Find other people's settings that would take a card from its planned driver."""

from __future__ import annotations

import re
from pathlib import Path

from .._errors import Refused
from . import cmdline
from .host import Host
from .nvidia import LOWEST_DRIVER
from .pci import NVIDIA, VFIO
from .plan import Plan
from .sysfs import read

_MODULE_OPTION_FILES = ("etc/modprobe.d/*.conf", "usr/lib/modprobe.d/*.conf", "etc/initramfs-tools/modules")


def refuse_conflicts(root: Path, host: Host, plan: Plan) -> None:
    for_the_host = {
        function.address: function
        for address, driver in plan.devices.items()
        if driver == NVIDIA
        for function in host.functions_of(host.devices[address])
    }
    for source, entry in _id_claims(root, plan.parameters.upcoming):
        for address, device in for_the_host.items():
            if _matches(entry, device.pci_id, device.pci_class):
                raise Refused(
                    f"ids={entry} in {source} takes every device of that model, including {address}, whose card is "
                    "to be on nvidia. Remove it: binding by address replaces it"
                )
    for address in [*plan.devices, *for_the_host]:
        path = root / f"etc/driverctl.d/pci-{address}"
        driver = read(path)
        if driver and (driver != plan.devices[address] if address in plan.devices else driver == VFIO):
            raise Refused(
                f"driverctl gives {address} to {driver} at every boot ({path}). "
                f"Run `driverctl --noprobe unset-override {address}`"
            )


def warnings(host: Host, plan: Plan) -> list[str]:
    parameters = [*host.boot.running, *plan.parameters.upcoming]
    drivers, found = set(plan.devices.values()), []
    if VFIO in drivers and cmdline.values(parameters, "pcie_acs_override"):
        found.append(
            "pcie_acs_override splits IOMMU groups without isolating them: a VM may reach its card's neighbours"
        )
    if {NVIDIA, VFIO} <= drivers and any(device.is_nvswitch for device in host.devices.values()):
        found.append("splitting an NVSwitch board needs NVLink partitions, which this collection does not set up")
    # Only a rollout knows which CUDA a service needs, so that is where it is refused.
    if NVIDIA in drivers and host.driver and int(host.driver.version.partition(".")[0]) < LOWEST_DRIVER[13]:
        found.append(
            f"driver {host.driver.version} cannot run the default SGLang, which needs {LOWEST_DRIVER[13]} or later"
        )
    return found


def _id_claims(root: Path, parameters: list[str]) -> list[tuple[str, str]]:
    sources = {"the kernel parameters": parameters}
    files = [path for pattern in _MODULE_OPTION_FILES for path in sorted(root.glob(pattern))]
    for path in files:
        lines = re.findall(r"^\s*(?:options\s+)?([\w-]+)[ \t]+(.*)", read(path).replace("\\\n", ""), re.MULTILINE)
        sources[str(path)] = [f"{module}.{option}" for module, options in lines for option in cmdline.split(options)]
    return [
        (source, entry)
        for source, settings in sources.items()
        for name in ("vfio-pci.ids", "pci-stub.ids")
        for entry in cmdline.values(settings, name)
    ]


def _matches(entry: str, pci_id: str, pci_class: str) -> bool:
    """Tell whether `vendor:device[:subvendor:subdevice:class:mask]` may match, whatever its subsystem ids."""
    try:
        numbers = [int(part, 16) for part in entry.split(":")]
    except ValueError:
        return False
    wanted_class, mask = [*numbers[4:], 0, 0][:2]
    ids_match = all(given in (int(own, 16), 0xFFFFFFFF) for given, own in zip(numbers, pci_id.split(":"), strict=False))
    return len(numbers) > 1 and ids_match and not (wanted_class ^ int(pci_class, 16)) & mask
