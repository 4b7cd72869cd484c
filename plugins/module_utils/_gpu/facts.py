# SPDX-License-Identifier: GPL-3.0-or-later
"""Build the report of gpu_info."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._errors import Failure
from .._host import nvidia as smi
from . import nvidia
from .host import Host, read_host
from .pci import Device, parse_address, read_link, redirecting_bridges
from .sysfs import ROOT, read


def gather(root: Path = ROOT) -> dict[str, Any]:
    host = read_host(root)
    # nvidia-smi opens every GPU, so it runs after the scan for holders. It must not load the driver.
    measured = _measure() if host.driver else {}
    catalogue = read(root / "usr/share/misc/pci.ids")
    gpus = [device for device in host.devices.values() if device.is_gpu]
    return {
        "gpus": [_describe(root, host, gpu, measured.get(gpu.address), catalogue) for gpu in gpus],
        "holders_complete": host.holders.complete,
        "iommu": {"enabled": host.iommu.enabled, "vendor": host.iommu.vendor},
        "sev_snp": {"active": host.iommu.snp_active, "vms": [vm.vmid for vm in host.vms if vm.snp]},
        "boot": {
            "loader": host.boot.loader,
            "running_parameters": host.boot.running,
            "configured_parameters": host.boot.configured,
            "kernel": host.boot.kernel,
            "next_kernel": host.boot.next_kernel,
            "secure_boot": host.boot.secure_boot,
        },
        "driver": {
            "loaded": host.driver is not None,
            "version": host.driver.version if host.driver else None,
            "open_modules": host.driver.open_modules if host.driver else None,
            "used_by": host.driver.used_by_modules if host.driver else [],
            "library_mismatch": nvidia.driver_mismatch(root),
        },
    }


def _measure() -> dict[str, smi.Gpu]:
    try:
        return {parse_address(gpu.address): gpu for gpu in smi.gpus() if gpu.uuid.startswith("GPU-")}
    except Failure:  # A wedged card stalls nvidia-smi, and that is when the rest of the report is wanted most.
        return {}


def _describe(root: Path, host: Host, gpu: Device, measured: smi.Gpu | None, catalogue: str) -> dict[str, Any]:
    known = nvidia.known_gpu(host.driver, gpu.address)
    functions = [function.address for function in host.functions_of(gpu)]
    processes = {process for address in functions for process in host.holders.by_address.get(address, ())}
    return {
        "address": gpu.address,
        "name": known.name or _catalogue_name(catalogue, gpu) or gpu.pci_id,
        "pci_id": gpu.pci_id,
        "functions": functions,
        "numa_node": gpu.numa_node,
        "iommu_group": _describe_group(host, gpu.group),
        "driver": gpu.driver,
        "driver_override": gpu.override,
        "boot_vga": gpu.boot_vga,
        "minor": known.minor,
        "uuid": measured.uuid if measured else known.uuid,
        "memory_mib": measured.total >> 20 if measured and measured.total else None,
        "link": read_link(root, gpu.address),
        "acs_redirect": redirecting_bridges(root, gpu.address),
        "processes": [asdict(process) for process in sorted(processes, key=lambda process: process.pid)],
        "containers": host.containers_with(gpu.address),
        "vms": [
            {"vmid": vm.vmid, "running": gpu.card in vm.reserved, "setting": vm.cards.get(gpu.card)}
            for vm in host.vms
            if vm.names(gpu.card)
        ],
    }


def _describe_group(host: Host, group: int | None) -> dict[str, Any] | None:
    if group is None:
        return None
    members = [
        {"address": device.address, "pci_class": device.pci_class, "driver": device.driver, "bridge": device.is_bridge}
        for device in host.devices.values()
        if device.group == group
    ]
    return {"id": group, "type": host.iommu.domains.get(group), "members": members}


def _catalogue_name(catalogue: str, gpu: Device) -> str | None:
    found = re.search(rf"\n{gpu.vendor}  .*\n(?:[\t#].*\n)*?\t{gpu.model}  (.*)", catalogue)
    return found[1] if found else None
