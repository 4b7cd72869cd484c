# SPDX-License-Identifier: GPL-3.0-or-later
"""Move PCI functions between drivers, but only provably idle ones: unbinding a busy GPU never returns."""

from __future__ import annotations

from pathlib import Path

from .._commands import run
from .._errors import Failure, Refused
from .holders import Process
from .host import Host
from .pci import DEVICES, NVIDIA, VFIO, Device
from .plan import Plan
from .sysfs import link_name

# They hold every GPU without using it, and a reboot loses nothing of theirs. The kernel cuts names to 15 characters.
_MONITORS = ("nvidia-persiste", "nvidia-powerd", "nv-hostengine", "nv-fabricmanage", "dcgm-exporter")
_LET_GO_WHEN_IDLE = (None, NVIDIA, VFIO, "pci-stub")


def moves(host: Host, plan: Plan) -> dict[str, str | None]:
    """Map each function on the wrong driver to the right one. None lets the kernel pick."""
    return {
        **{address: driver for address, driver in plan.pinned.items() if host.devices[address].driver != driver},
        **{address: None for address in plan.released if host.devices[address].driver == VFIO},
    }


def overrides(host: Host, plan: Plan) -> dict[str, str | None]:
    wanted = {**dict.fromkeys(plan.released), **plan.pinned}
    return {address: driver for address, driver in wanted.items() if host.devices[address].override != driver}


def refuse_busy(host: Host, plan: Plan) -> None:
    for address in moves(host, plan):
        users = [str(process) for process in host.holders.by_address.get(address, ()) if not _is_monitor(process)]
        users += [f"VM {vm.vmid}" for vm in host.vms if host.devices[address].card in vm.reserved]
        if users:
            raise Refused(f"{address} must change its driver, but is in use by {', '.join(users)}. Stop that first")


def doubts(host: Host, plan: Plan) -> list[str]:
    """Say why the moves cannot be proved safe on the running host."""
    return [f"{address} {doubt}" for address in moves(host, plan) if (doubt := _doubt(host, host.devices[address]))]


def apply(root: Path, host: Host, plan: Plan) -> None:
    moving = moves(host, plan)
    if VFIO in moving.values():
        run(["modprobe", VFIO])
    # A driver that loads takes every free card that it knows, so all overrides come first.
    for address, driver in overrides(host, plan).items():
        _write(root / DEVICES / address / "driver_override", f"{driver or ''}\n")
    for address in moving:
        if host.devices[address].driver:
            _write(root / DEVICES / address / "driver/unbind", address)
    # The NVIDIA module refuses to load until it finds a free card.
    if NVIDIA in moving.values():
        run(["modprobe", NVIDIA])
    for address, driver in moving.items():
        _write(root / "sys/bus/pci/drivers_probe", address)
        found = link_name(root / DEVICES / address / "driver")
        if found != driver if driver else found == VFIO:
            raise Failure(
                f"{address} is on {found or 'no driver'} instead of {driver or 'a host driver'}; see `dmesg`. The boot "
                "files are in place, so a reboot applies the plan. A card that failed a reset needs a power cycle"
            )


def _doubt(host: Host, device: Device) -> str | None:
    if device.driver is None and not device.boot_vga:
        return None
    if processes := host.holders.by_address.get(device.address):
        return f"is held by {', '.join(map(str, processes))}"
    if not host.holders.complete:
        return "may be held by a process that could not be inspected"
    if device.driver == NVIDIA and host.minor(device.address) is None:
        return "has no known device minor, so its holders cannot be found"
    if containers := host.containers_with(device.address):
        return f"is given to container {', '.join(map(str, containers))}"
    if device.boot_vga and device.driver != VFIO:
        return "shows the console"
    modules = [name for name in host.driver.used_by_modules if name != "nvidia_uvm"] if host.driver else []
    if device.driver == NVIDIA and modules:
        return f"may be held by the kernel module {', '.join(modules)}"
    beside_a_gpu = not device.is_gpu and any(function.is_gpu for function in host.functions_of(device))
    if device.driver not in _LET_GO_WHEN_IDLE and not beside_a_gpu:
        return f"is on {device.driver}, whose use of it cannot be seen"
    return None


def _is_monitor(process: Process) -> bool:
    return process.command in _MONITORS and process.container is None


def _write(attribute: Path, value: str) -> None:
    try:
        attribute.write_text(value, encoding="ascii")
    except OSError as error:
        raise Failure(f"the kernel rejected {value.strip()!r} in {attribute}: {error.strerror}") from error
