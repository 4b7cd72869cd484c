# SPDX-License-Identifier: GPL-3.0-or-later
"""Take one reading of everything that decides who may have a GPU."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .boot import Boot, read_boot
from .guests import Vm, read_container_minors, read_vms
from .holders import Holders, find_holders
from .iommu import Iommu, read_iommu
from .nvidia import Driver, known_gpu, read_driver
from .pci import Device, read_devices


@dataclass(frozen=True)
class Host:
    devices: dict[str, Device]
    iommu: Iommu
    boot: Boot
    driver: Driver | None
    holders: Holders
    vms: list[Vm]
    container_minors: dict[int, set[int]]

    def minor(self, address: str) -> int | None:
        return known_gpu(self.driver, address).minor

    def containers_with(self, address: str) -> list[int]:
        """Return the containers whose settings give them this GPU's device node."""
        return [vmid for vmid, minors in self.container_minors.items() if self.minor(address) in minors]

    def functions_of(self, gpu: Device) -> list[Device]:
        return [device for device in self.devices.values() if device.card == gpu.card and not device.is_bridge]

    def tied_to(self, gpu: Device) -> list[Device]:
        """Return all that must change hands with a GPU: whole cards and whole groups, without the bridges."""
        gpu_cards = {device.card for device in self.devices.values() if device.is_gpu}
        tied = {gpu.address: gpu}
        while True:
            cards = {device.card for device in tied.values()} & gpu_cards
            groups = {device.group for device in tied.values()} - {None}
            reached = {
                address: device
                for address, device in self.devices.items()
                if not device.is_bridge and (device.card in cards or device.group in groups)
            }
            if len(reached) == len(tied):
                return list(reached.values())
            tied = reached


def read_host(root: Path) -> Host:
    devices = read_devices(root)
    driver = read_driver(root)
    return Host(
        devices=devices,
        iommu=read_iommu(root),
        boot=read_boot(root),
        driver=driver,
        holders=find_holders(root, devices, driver),
        vms=read_vms(root),
        container_minors=read_container_minors(root),
    )
