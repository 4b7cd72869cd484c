# SPDX-License-Identifier: GPL-3.0-or-later
"""Check that the NVIDIA driver on disk will drive the cards, now and after the next boot."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from .._commands import run
from .._errors import Refused
from .host import Host
from .nvidia import LOWEST_DRIVER
from .pci import NVIDIA_VENDOR, VFIO, Device

# Device ids rise with the generation. The open modules begin at Turing; GH200, Blackwell and later need them.
_FIRST_TURING = 0x1E00
_FIRST_BLACKWELL = 0x2900
_GRACE_HOPPER = (0x2342, 0x2348)
_DEBIANS_MODULES = ("nvidia-current", "nvidia-current-open")
_UNIT_FOLDERS = ("etc/systemd/system", "usr/lib/systemd/system")
_DKMS_KEY = "var/lib/dkms/mok.pub"
_GUIDE = "docs/proxmox.md has the steps"


def require_driver(root: Path, host: Host, gpus: list[Device]) -> None:
    boot = host.boot
    # The running kernel does not matter if it has the driver loaded, or has none and is about to be replaced.
    found = run(["modinfo", "-k", boot.next_kernel, "nvidia"], check=False)
    if found.returncode and any(has_module(boot.kernel, name) for name in _DEBIANS_MODULES):
        raise Refused(
            f"this is Debian's own NVIDIA driver, which is too old for CUDA 13. Replace it with NVIDIA's packages of "
            f"branch {LOWEST_DRIVER[13]} or later; {_GUIDE}"
        )
    if found.returncode and (host.driver or has_module(boot.kernel)):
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
    if boot.secure_boot and not host.driver and (root / _DKMS_KEY).exists():
        enrolment = run(["mokutil", "--test-key", str(root / _DKMS_KEY)], check=False)
        if "not enrolled" in enrolment.stdout:
            raise Refused(
                f"Secure Boot will reject the NVIDIA module: run `mokutil --import /{_DKMS_KEY}`, reboot, "
                "and confirm the key at the console"
            )


def require_fabric_manager(root: Path, host: Host) -> None:
    """Refuse an HGX board whose GPUs nvidia-smi would list, but CUDA could not use."""
    installed = any((root / folder / "nvidia-fabricmanager.service").exists() for folder in _UNIT_FOLDERS)
    if not installed and any(device.is_nvswitch and device.driver != VFIO for device in host.devices.values()):
        raise Refused(
            "this board has NVSwitches, and its GPUs are unusable without Fabric Manager. Install "
            f"nvidia-fabricmanager in the driver's exact version, and enable it; {_GUIDE}"
        )


def has_module(kernel: str, name: str = "nvidia") -> bool:
    return run(["modinfo", "-k", kernel, name], check=False).returncode == 0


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
