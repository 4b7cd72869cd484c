# SPDX-License-Identifier: GPL-3.0-or-later
"""Checking that the NVIDIA driver on disk will drive the cards, now and after the next boot."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from .._commands import run
from .._errors import Refused
from .boot import Boot
from .pci import NVIDIA_VENDOR, Device

# Device ids rise with the generation. The open modules begin at Turing; from Blackwell on, and for GH200, they are all.
_FIRST_TURING = 0x1E00
_FIRST_BLACKWELL = 0x2900
_GRACE_HOPPER = (0x2342, 0x2348)
_DKMS_KEY = "var/lib/dkms/mok.pub"
_GUIDE = "docs/proxmox.md has the steps"


def check_driver(root: Path, boot: Boot, gpus: list[Device], loaded: bool) -> None:
    if not gpus:
        return
    # The running kernel does not matter if it has the driver loaded, or has none and is about to be replaced.
    found = run(["modinfo", "-k", boot.next_kernel, "nvidia"], check=False)
    if found.returncode and (loaded or has_module(boot.kernel)):
        raise Refused(
            f"the NVIDIA module is not built for {boot.next_kernel}, the kernel that will boot. Install "
            f"proxmox-headers-{boot.next_kernel} and run `dkms autoinstall -k {boot.next_kernel}`"
        )
    if found.returncode:
        raise Refused(f"the NVIDIA driver is not installed for kernel {boot.next_kernel}; {_GUIDE}")
    for gpu in gpus:
        _check_module(found.stdout, gpu)
    if not shutil.which("nvidia-modprobe"):
        raise Refused(f"nvidia-modprobe, which creates the device nodes, is not installed; {_GUIDE}")
    if boot.secure_boot and not loaded and (root / _DKMS_KEY).exists():
        enrolment = run(["mokutil", "--test-key", str(root / _DKMS_KEY)], check=False)
        if "not enrolled" in enrolment.stdout:
            raise Refused(
                f"Secure Boot will reject the NVIDIA module: run `mokutil --import /{_DKMS_KEY}`, reboot, "
                "and confirm the key at the console"
            )


def has_module(kernel: str) -> bool:
    return run(["modinfo", "-k", kernel, "nvidia"], check=False).returncode == 0


def _check_module(modinfo: str, gpu: Device) -> None:
    if not re.search(rf"^alias:\s+pci:v0000{gpu.vendor}", modinfo, re.MULTILINE | re.IGNORECASE):
        raise Refused(f"{gpu.address} ({gpu.pci_id}) is not a card for the NVIDIA driver")
    if gpu.vendor != NVIDIA_VENDOR:
        return
    is_open = bool(re.search(r"^license:.*GPL", modinfo, re.MULTILINE))
    model = int(gpu.model, 16)
    if not is_open and (model >= _FIRST_BLACKWELL or model in _GRACE_HOPPER):
        raise Refused(f"{gpu.address} ({gpu.pci_id}) needs NVIDIA's open kernel modules, not the closed ones; {_GUIDE}")
    if is_open and model < _FIRST_TURING:
        raise Refused(f"{gpu.address} ({gpu.pci_id}) is older than Turing and needs NVIDIA's closed kernel modules")
