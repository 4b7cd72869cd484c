# SPDX-License-Identifier: GPL-3.0-or-later
"""Decide the kernel parameters of the next boot, without touching the host."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._errors import Refused
from . import cmdline
from .host import Host

_INTEL_IOMMU = "intel_iommu=on"


@dataclass(frozen=True)
class Parameters:
    # This collection adds these.
    ours: list[str]
    # The next boot has this whole command line.
    upcoming: list[str]
    # These have left the boot loader, but not yet the running kernel.
    lingering: list[str]
    inactive: list[str]

    @property
    def reboot_reasons(self) -> list[str]:
        return [
            *(f"the kernel parameter {parameter} is not active yet" for parameter in self.inactive),
            *(f"the kernel parameter {parameter} is still active" for parameter in self.lingering),
        ]


def parse(given: object) -> list[str]:
    """Accept a list, or text as on a command line. A comma never separates, since many values have one."""
    if isinstance(given, str) and re.search(r"^\s*\[|,\s|,[\w.-]+=", given):
        raise Refused(
            f"kernel_parameters: {given!r} is text, not a list. Separate parameters by spaces, "
            "or give a real list (as JSON in extra vars)"
        )
    words = given.split() if isinstance(given, str) else given if isinstance(given, list) else [given]
    for word in words:
        # The word ends up in a shell file that GRUB's tools run.
        if not isinstance(word, str) or not re.fullmatch(r"\w[\w.,:=/@+-]*", word.strip(), re.ASCII):
            raise Refused(
                f"kernel_parameters: {word!r} must be one word of letters, digits and _.,:=/@+-. "
                "In a YAML list, quote a parameter that has a comma"
            )
    return [str(word).strip() for word in words]


def plan(host: Host, requested: list[str], recorded: list[str], withdrawn: list[str], needs_iommu: bool) -> Parameters:
    wanted = [*requested, _INTEL_IOMMU] if needs_iommu and host.iommu.vendor == "intel" else requested
    named = [parameter for parameter in recorded if cmdline.name(parameter) in map(cmdline.name, wanted)]
    # A new value replaces ours. Its neighbours are written again too, since hugepages= counts for the size before it.
    replaced = named if cmdline.missing(wanted, named) else []
    configured = cmdline.missing(replaced, host.boot.configured)
    ours = list(dict.fromkeys([*cmdline.missing(replaced, recorded), *cmdline.missing(configured, wanted)]))
    upcoming = [*configured, *cmdline.missing(configured, ours)]
    if needs_iommu:
        _require_iommu(host, upcoming)
    if ours and host.boot.loader is None:
        raise Refused(f"found neither GRUB nor systemd-boot: add {' '.join(ours)} to the boot loader yourself")
    return Parameters(
        ours=ours,
        upcoming=upcoming,
        lingering=_running(host, cmdline.missing(upcoming, [*withdrawn, *replaced])),
        inactive=cmdline.missing([*host.boot.running, _INTEL_IOMMU], dict.fromkeys([*ours, *requested])),
    )


def plan_removal(host: Host, recorded: list[str]) -> Parameters:
    return Parameters([], cmdline.missing(recorded, host.boot.configured), _running(host, recorded), [])


def check_snp(host: Host, wanted: bool, upcoming: list[str]) -> list[str]:
    """Refuse identity mapping on an SEV-SNP host, and return what only a reboot will cure."""
    vms = [str(vm.vmid) for vm in host.vms if vm.snp]
    if not (wanted or host.iommu.snp_active or vms):
        return []
    why = "active" if host.iommu.snp_active else "wanted" if wanted else f"used by VM {', '.join(vms)}"
    identity = [str(group) for group, kind in sorted(host.iommu.domains.items()) if kind == "identity"]
    if parameter := cmdline.identity_request(upcoming) or cmdline.iommu_off_request(upcoming):
        cause = f"the kernel parameter {parameter} is set. Remove it"
    elif (parameter := cmdline.identity_request(host.boot.running)) and host.boot.loader:
        return [f"the running kernel still has {parameter}, which turns SEV-SNP off"]
    elif identity:
        cause = f"the domain type of IOMMU group {', '.join(identity)} is identity. Remove what sets it, and reboot"
    else:
        return []
    raise Refused(
        f"SEV-SNP is {why}, but {cause}. SEV-SNP needs translated domains: without them the kernel either turns it "
        "off or blocks the device's DMA, and a GPU that cannot read its firmware fails to start with FSP error 0x177"
    )


def _require_iommu(host: Host, upcoming: list[str]) -> None:
    if off := cmdline.iommu_off_request(upcoming):
        raise Refused(f"vfio-pci needs the IOMMU, which the kernel parameter {off} turns off. Remove it")
    switched_off = cmdline.iommu_off_request(host.boot.running)
    not_switched_on = host.iommu.vendor == "intel" and cmdline.missing(host.boot.running, [_INTEL_IOMMU])
    if not (host.iommu.enabled or switched_off or not_switched_on):
        raise Refused("vfio-pci needs an IOMMU, and this host has none: turn on VT-d or AMD-Vi in the firmware")


def _running(host: Host, parameters: list[str]) -> list[str]:
    """Return those that are still active, except the IOMMU's switch, which is not worth a reboot."""
    return [each for each in dict.fromkeys(parameters) if each in host.boot.running and each != _INTEL_IOMMU]
