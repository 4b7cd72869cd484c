# SPDX-License-Identifier: GPL-3.0-or-later
"""Decide which driver each PCI function gets, or refuse, before anything is touched."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._errors import Refused
from . import parameters
from .host import Host
from .parameters import Parameters
from .pci import NVIDIA, VFIO, Device, card_of
from .record import Record
from .selection import select

_STORAGE_OR_NETWORK = ("01", "02")


@dataclass(frozen=True)
class Request:
    nvidia: object = None
    vfio: object = None
    sev_snp: bool = False
    allow_console: bool = False
    kernel_parameters: object = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    # This maps each function to its planned driver.
    devices: dict[str, str]
    # This leaves out the vfio cards until there are IOMMU groups to check them against.
    pinned: dict[str, str]
    # These functions go back to whichever driver wants them.
    released: list[str]
    parameters: Parameters
    reboot_reasons: list[str]


def plan_binding(host: Host, request: Request, record: Record, withdrawn: Record) -> Plan:
    gpus = _choose(host, request, record)
    devices: dict[str, str] = {}
    released: set[str] = set()
    for address, driver in gpus.items():
        gpu = host.devices[address]
        if driver == VFIO:
            devices.update(dict.fromkeys(_vfio_functions(host, gpu, gpus, request, record), VFIO))
        else:
            devices[address] = NVIDIA
            released.update(_functions_to_release(host, gpu, gpus, {*record.drivers, *withdrawn.drivers}))
    devices = dict(sorted(devices.items()))
    requested = parameters.parse(request.kernel_parameters)
    kernel = parameters.plan(host, requested, record.parameters, withdrawn.parameters, VFIO in devices.values())
    reasons = kernel.reboot_reasons
    pinned = devices
    if VFIO in devices.values() and not host.iommu.enabled:
        pinned = {address: driver for address, driver in devices.items() if driver != VFIO}
        reasons.append("the IOMMU is not on yet; the vfio cards are bound by the first run after the reboot")
    reasons += parameters.check_snp(host, request.sev_snp, kernel.upcoming)
    return Plan(devices, pinned, sorted(released), kernel, reasons)


def plan_removal(host: Host, record: Record, withdrawn: Record) -> Plan:
    kernel = parameters.plan_removal(host, [*withdrawn.parameters, *record.parameters])
    released = {*_still_present(host, withdrawn), *_still_present(host, record)}
    return Plan({}, {}, sorted(released), kernel, kernel.reboot_reasons)


def _still_present(host: Host, record: Record) -> dict[str, str]:
    """Return the recorded drivers, except where other hardware has taken the address."""
    return {
        address: driver
        for address, driver in record.drivers.items()
        if address in host.devices and host.devices[address].pci_id == record.pci_ids[address]
    }


def _choose(host: Host, request: Request, record: Record) -> dict[str, str]:
    nvidia = [gpu.address for gpu in select("nvidia", request.nvidia, host.devices)]
    vfio = [gpu.address for gpu in select("vfio", request.vfio, host.devices)]
    if both := sorted(set(nvidia) & set(vfio)):
        raise Refused(f"both nvidia and vfio name {', '.join(both)}")
    kept = {address: driver for address, driver in _still_present(host, record).items() if host.devices[address].is_gpu}
    return {**kept, **dict.fromkeys(nvidia, NVIDIA), **dict.fromkeys(vfio, VFIO)}


def _vfio_functions(host: Host, gpu: Device, gpus: dict[str, str], request: Request, record: Record) -> list[str]:
    if gpu.boot_vga and not request.allow_console and record.drivers.get(gpu.address) != VFIO:
        raise Refused(
            f"{gpu.address} shows this host's console, which goes dark on vfio-pci. "
            "To accept that, set allow_console (gpu_host_allow_console in the role)"
        )
    if host.iommu.enabled and gpu.group is None:
        raise Refused(f"{gpu.address} is in no IOMMU group, so vfio-pci cannot take it")
    tied = host.tied_to(gpu)
    for device in tied:
        if device.is_gpu and gpus.get(device.address) != VFIO:
            raise Refused(
                f"this would split IOMMU group {device.group}: {gpu.address} is to go to vfio-pci, but "
                f"{device.address} is not. List both under vfio, or neither"
            )
        if device.serves or (device.pci_class.startswith(_STORAGE_OR_NETWORK) and device.driver != VFIO):
            raise Refused(
                f"{gpu.address} shares IOMMU group {device.group} with {device.address}, a disk or network controller "
                f"of this host ({', '.join(device.serves) or device.pci_id}), which would go to vfio-pci with it. "
                "Move the card to another slot"
            )
    return [device.address for device in tied]


def _functions_to_release(host: Host, gpu: Device, gpus: dict[str, str], once_pinned: set[str]) -> list[str]:
    """Return what must leave vfio-pci along with a GPU that is to be on nvidia."""
    released = []
    for device in host.tied_to(gpu):
        for vm in host.vms:
            if vm.names(device.card):
                relation = "" if device.card == gpu.card else f", in the IOMMU group of {gpu.address}"
                raise Refused(
                    f"VM {vm.vmid} names {device.card} ({vm.cards.get(device.card, 'in use')}){relation}. Starting it "
                    f"would take {gpu.address} from the NVIDIA driver, which can hang the host. "
                    "Remove the card from the VM, or list it under vfio"
                )
        if VFIO not in (device.driver, device.override) or device.address in gpus:
            continue
        if device.card not in map(card_of, gpus) and device.address not in once_pinned:
            raise Refused(
                f"this would split IOMMU group {device.group}: {gpu.address} is to be on nvidia, but "
                f"{device.address} is on vfio-pci"
            )
        released.append(device.address)
    return released
