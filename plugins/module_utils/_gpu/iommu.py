# SPDX-License-Identifier: GPL-3.0-or-later
"""Read the state of the IOMMU and of SEV-SNP."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .pci import DEVICES, parse_address
from .sysfs import ROOT, names, read

_GROUPS = "sys/kernel/iommu_groups"
_TRANSLATED = ("DMA", "DMA-FQ")


@dataclass(frozen=True)
class Iommu:
    # The firmware names the vendor even while the kernel leaves the IOMMU off.
    vendor: str | None
    # This maps each group to its default domain type.
    domains: dict[int, str]
    snp_active: bool = False

    @property
    def enabled(self) -> bool:
        return bool(self.domains)


def read_iommu(root: Path) -> Iommu:
    tables = names(root / "sys/firmware/acpi/tables")
    return Iommu(
        vendor="intel" if "DMAR" in tables else "amd" if "IVRS" in tables else None,
        domains={int(group): read(root / _GROUPS / group / "type") or "unknown" for group in names(root / _GROUPS)},
        snp_active=read(root / "sys/module/kvm_amd/parameters/sev_snp") in ("Y", "1"),
    )


def behind_translated_iommu(addresses: list[str], root: Path = ROOT) -> bool:
    """Tell whether the IOMMU translates the DMA of any of these devices. This works in a container too."""
    return any(
        read(root / DEVICES / parse_address(address) / "iommu_group/type") in _TRANSLATED for address in addresses
    )
