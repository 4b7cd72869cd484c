# SPDX-License-Identifier: GPL-3.0-or-later
"""Find the boot loader, and the kernel and parameters of the next boot."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from .._commands import run
from . import cmdline
from .sysfs import read

GRUB = "grub"
MANAGED_GRUB = "proxmox-boot-tool-grub"
SYSTEMD_BOOT = "systemd-boot"

KERNEL_CMDLINE = "etc/kernel/cmdline"
GRUB_DROP_IN = "etc/default/grub.d/zz-gpufleet.cfg"
_SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


@dataclass(frozen=True)
class Boot:
    loader: str | None
    running: list[str]
    configured: list[str]
    kernel: str
    next_kernel: str
    secure_boot: bool = False


def read_boot(root: Path) -> Boot:
    loader = _find_loader(root)
    kernel = read(root / "proc/sys/kernel/osrelease")
    return Boot(
        loader=loader,
        running=cmdline.split(read(root / "proc/cmdline")),
        configured=cmdline.split(_configured_line(root, loader)),
        kernel=kernel,
        next_kernel=_next_kernel(root) or kernel,
        secure_boot=read(root / _SECURE_BOOT).endswith("\x01"),
    )


def _find_loader(root: Path) -> str | None:
    if not (root / "etc/kernel/proxmox-boot-uuids").exists():
        return GRUB if (root / "etc/default/grub").exists() else None
    status = run(["proxmox-boot-tool", "status"], check=False).stdout
    partitions = " ".join(re.findall(r"is configured with: (.*)", status))
    # A node that has changed its firmware mode keeps both. Only GRUB tells the kernel BOOT_IMAGE.
    if "grub" in partitions and "uefi" in partitions:
        return MANAGED_GRUB if "BOOT_IMAGE=" in read(root / "proc/cmdline") else SYSTEMD_BOOT
    if "grub" in partitions:
        return MANAGED_GRUB
    return SYSTEMD_BOOT if "uefi" in partitions else None


def _configured_line(root: Path, loader: str | None) -> str:
    if loader == SYSTEMD_BOOT:
        return read(root / KERNEL_CMDLINE).partition("\n")[0]
    if loader is None:
        return ""
    # These files are shell, and grub-mkconfig reads them in the same way.
    files = [*root.glob("etc/default/grub"), *sorted(root.glob("etc/default/grub.d/*.cfg"))]
    script = 'for file; do . "$file" >&2; done; printf %s "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"'
    return run(["sh", "-c", script, "sh", *map(str, files)]).stdout


def _next_kernel(root: Path) -> str | None:
    pinned = read(root / "etc/kernel/next-boot-pin") or read(root / "etc/kernel/proxmox-boot-pin")
    installed = [image.name.removeprefix("vmlinuz-") for image in root.glob("boot/vmlinuz-*")]
    return pinned or max(installed, key=lambda name: [int(part) for part in re.findall(r"\d+", name)], default=None)
