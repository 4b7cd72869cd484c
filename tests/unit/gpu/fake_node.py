# SPDX-License-Identifier: GPL-3.0-or-later
"""A Proxmox node as a folder: sysfs, procfs and /etc, with stand-ins for every program that would change a host."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

STAND_IN = Path(__file__).parents[2] / "guest/overlay/usr/lib/pve-stand-in"
KERNEL = "6.14.8-2-pve"
NODE_0 = [f"0000:{bus}:00.0" for bus in ("01", "21", "41", "61")]
NODE_1 = [f"0000:{bus}:00.0" for bus in ("81", "a1", "c1", "e1")]
OPEN_MODULE = "license:        Dual MIT/GPL\nalias:          pci:v000010DEd*sv*sd*bc03sc02i00*\n"


def audio(gpu):
    return gpu[:-1] + "1"


class FakeNode:
    def __init__(self, folder):
        self.root = folder / "root"
        self.bin = folder / "bin"
        self.log = folder / "commands"
        self.bin.mkdir()
        self.log.touch()
        self.write("proc/sys/kernel/osrelease", KERNEL)
        self.write("proc/cmdline", "BOOT_IMAGE=/boot/vmlinuz root=/dev/mapper/pve-root ro quiet")
        self.write("etc/default/grub", 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"\n')
        self.write(f"boot/vmlinuz-{KERNEL}", "")
        self.write("sys/firmware/acpi/tables/IVRS", "")
        self.write(f"lib/modules/{KERNEL}/nvidia", OPEN_MODULE)
        self.write(
            "proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  R"
        )
        for folder in ("etc/initramfs-tools/hooks", "etc/pve/nodes/pve1/lxc", "etc/pve/nodes/pve1/qemu-server"):
            (self.root / folder).mkdir(parents=True)
        self.link("etc/pve/local", "nodes/pve1")
        for name in ("lxc", "qemu-server"):
            self.link(f"etc/pve/{name}", f"local/{name}")
        for node in (0, 1):
            self.write(f"sys/devices/system/node/node{node}/cpulist", f"{node * 96}-{node * 96 + 95}")
            self.write(f"sys/devices/system/node/node{node}/meminfo", f"Node {node} MemTotal:  1024000 kB")
        for name in ("modprobe", "update-initramfs", "update-grub", "proxmox-boot-tool", "nvidia-modprobe"):
            self.program(name)
        self.program("nvidia-smi", logged=False)
        self.program("modinfo", f'cat {self.root}/lib/modules/"$2"/"$3"', logged=False)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def read(self, path):
        return (self.root / path).read_text()

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).unlink(missing_ok=True)
        (self.root / path).symlink_to(target)

    def program(self, name, script="", logged=True):
        log = f'echo {name} "$@" >>{self.log}' if logged else ""
        (self.bin / name).write_text(f"#!/bin/sh\n{log}\n{script}\n")
        (self.bin / name).chmod(0o755)

    def commands(self):
        return self.log.read_text().splitlines()

    def device(self, address, pci_class, pci_id, node, group, driver):
        folder = f"sys/bus/pci/devices/{address}"
        vendor, model = pci_id.split(":")
        attributes = {"class": f"0x{pci_class}", "vendor": f"0x{vendor}", "device": f"0x{model}", "numa_node": node}
        for name, value in {**attributes, "driver_override": "(null)"}.items():
            self.write(f"{folder}/{name}", f"{value}\n")
        if group is not None:
            self.write(f"sys/kernel/iommu_groups/{group}/type", "DMA-FQ\n")
            self.link(f"{folder}/iommu_group", f"../../../../kernel/iommu_groups/{group}")
        self.bind(address, driver)

    def card(self, address, node, group, minor):
        self.device(address, "030200", "10de:2bb5", node, group, "nvidia")
        self.device(audio(address), "040300", "10de:22e8", node, group, "snd_hda_intel")
        self.minor(address, minor)

    def minor(self, address, minor):
        text = f"Model: \t\t RTX PRO 6000\nGPU UUID: \t GPU-{address[5:7]}\nDevice Minor: \t {minor}\n"
        self.write(f"proc/driver/nvidia/gpus/{address}/information", text)

    def eight_cards(self, iommu=True):
        """Card N has minor N and, with its root port, IOMMU group N."""
        for number, address in enumerate(NODE_0 + NODE_1):
            group = number if iommu else None
            self.card(address, number // 4, group, number)
            self.device(f"0000:00:0{number}.1", "060400", "1022:153e", number // 4, group, "pcieport")

    def bind(self, address, driver):
        path = f"sys/bus/pci/devices/{address}/driver"
        (self.root / path).unlink(missing_ok=True)
        if driver:
            self.link(path, f"../../drivers/{driver}")

    def driver(self, address):
        path = self.root / f"sys/bus/pci/devices/{address}/driver"
        return os.path.basename(os.readlink(path)) if path.is_symlink() else None

    def kernel_write(self, attribute, value):
        """What the kernel does on a write to one of the attributes that rebind a device."""
        if attribute.name == "unbind":
            self.bind(value, None)
        elif attribute.name != "drivers_probe":
            attribute.write_text(value)
        elif not self.driver(value):
            override = self.read(f"sys/bus/pci/devices/{value}/driver_override").strip().replace("(null)", "")
            self.bind(value, override or ("nvidia" if value.endswith(".0") else "snd_hda_intel"))

    def hold(self, address, command="python3", cgroup="/system.slice/x.service", pid=4242):
        """Only root can make device nodes, so /dev/null plays a node of the function."""
        self.link("sys/dev/char/1:3", f"../../devices/pci0000:00/0000:00:00.1/{address}/drm/card0")
        self.link(f"proc/{pid}/fd/7", "/dev/null")
        self.write(f"proc/{pid}/comm", f"{command}\n")
        self.write(f"proc/{pid}/cgroup", f"0::{cgroup}\n")

    def boot_tool(self, configured_with):
        self.write("etc/kernel/proxmox-boot-uuids", "AB12-CD34\n")
        status = f"System currently booted with uefi\nAB12-CD34 is configured with: {configured_with}"
        script = f'[ "$1" = status ] && echo "{status}" || echo proxmox-boot-tool "$@" >>{self.log}'
        self.program("proxmox-boot-tool", script, logged=False)

    def proxmox(self):
        """What gpu_host leaves, and the guest's stand-in pct and pvesh over an LXC that only notes what runs."""
        for name in (*range(8), "ctl", "-uvm", "-uvm-tools"):
            self.link(f"dev/nvidia{name}", "/dev/null")
        for path in ("usr/local/sbin/gpufleet-container-gpus", "var/lib/gpufleet-node/driver/lib/x", "tank/models/x"):
            self.write(path, "")
        for version in ("9-standard_9.7-1", "13-standard_13.1-2", "12-standard_12.7-1"):
            self.write(f"var/lib/vz/template/cache/debian-{version}_amd64.tar.zst", "")
        python = f"PVE_STAND_IN_ROOT={self.root} exec {shlex.quote(sys.executable)} -BS"
        note = f'case $1 in exec | status) ;; *) echo pct "$@" >>{self.log} ;; esac'
        shortcut = f'[ "$1" != exec ] || exec cat {self.root}/inside'
        self.write("inside", "")
        self.program("pct", f'{note}\n{shortcut}\n{python} {shlex.quote(str(STAND_IN))}/pct.py "$@"', logged=False)
        self.program("pvesh", f'{python} {shlex.quote(str(STAND_IN))}/pvesh.py "$@"', logged=False)
        self.program("pveam", f'{python} {shlex.quote(str(STAND_IN))}/pveam.py "$@"')
        self.program("tar", logged=False)
        self.program("lxc-info", f"cat {self.root}/pid-$2", logged=False)
        self.program("lxc-start", f"echo $$ >{self.root}/pid-$2", logged=False)
        self.program("lxc-stop", f"rm {self.root}/pid-$2", logged=False)

    def snapshot(self):
        """Every file and link, and every command that changes something."""
        state = {"commands": self.commands()}
        for folder, folders, files in os.walk(self.root):
            for path in (f"{folder}/{name}" for name in [*folders, *files]):
                status = os.lstat(path)
                state[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return state
