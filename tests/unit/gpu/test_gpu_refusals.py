# SPDX-License-Identifier: GPL-3.0-or-later
"""Each refusal gives its reason, and leaves every file and binding as it was."""

from __future__ import annotations

import os
import shutil

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.binding import converge
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.plan import Request
from fake_node import KERNEL, NODE_0, NODE_1, OPEN_MODULE, audio

VM = "etc/pve/qemu-server/101.conf"
MODULE = f"lib/modules/{KERNEL}/nvidia"


def grub(parameters):
    return {"etc/default/grub.d/local.cfg": f'GRUB_CMDLINE_LINUX="{parameters}"'}


def assert_refused(node, reason, **options):
    request = Request(**{"nvidia": {"numa_node": 0}, "vfio": {"numa_node": 1}, **options})
    before = node.snapshot()
    with pytest.raises(Refused, match=reason):
        converge(request, allow_live=True, check_mode=False, root=node.root)
    assert node.snapshot() == before


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"vfio": ["01:00"]}, "both nvidia and vfio name 0000:01:00.0"),
        ({"vfio": ["02:00.0"]}, "no GPU at 0000:02:00.0"),
        ({"vfio": ["00:00.1"]}, "no GPU at 0000:00:00.1"),
        ({"vfio": [4860.0]}, "put addresses in quotes"),
        ({"vfio": {"numa_node": 2}}, "NUMA node 2 has no GPU"),
        ({"vfio": {"node": 1}}, "a selector has a numa_node"),
        ({"vfio": {"numa_node": 1, "vendor": 1002}}, "hexadecimal digits in quotes"),
        ({"kernel_parameters": ["a=$(reboot)"]}, "must be one word"),
        ({"kernel_parameters": ["iommu=pt"], "sev_snp": True}, "SEV-SNP is wanted.*iommu=pt.*0x177"),
    ],
)
def test_bad_options(node, options, reason):
    assert_refused(node, reason, **options)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({f"sys/bus/pci/devices/{NODE_1[0]}/boot_vga": "1"}, "console"),
        ({VM: "hostpci0: 0000:21:00,pcie=1"}, r"VM 101 names 0000:21:00 \(hostpci0\)"),
        ({VM: "hostpci0: mapping=m", "etc/pve/mapping/pci.cfg": "m\n\tmap node=pve1,path=0000:21:00\n"}, "mapping m"),
        ({"run/qemu-server/pci-id-reservations": "0000:81:00.0 101 time:99999999999"}, "in use by VM 101"),
        (
            {"etc/modprobe.d/vfio.conf": "options vfio_pci disable_vga=1 \\\n ids=10DE:2BB5"},
            "ids=10DE:2BB5 in .*vfio.conf",
        ),
        ({"etc/initramfs-tools/modules": "vfio-pci ids=10de:ffffffff"}, "takes every device"),
        (grub("vfio-pci.ids=15b3:101e,10de:22e8"), "ids=10de:22e8 in the kernel parameters"),
        ({f"etc/driverctl.d/pci-{NODE_0[0]}": "vfio-pci"}, "driverctl gives 0000:01:00.0 to vfio-pci"),
        ({f"etc/driverctl.d/pci-{audio(NODE_0[0])}": "vfio-pci"}, "driverctl gives 0000:01:00.1"),
        ({f"etc/driverctl.d/pci-{NODE_1[0]}": "pci-stub"}, "driverctl gives 0000:81:00.0 to pci-stub"),
        ({**grub("iommu=pt"), "sys/module/kvm_amd/parameters/sev_snp": "Y"}, "SEV-SNP is active.*iommu=pt.*0x177"),
        ({**grub("iommu.passthrough=1"), VM: "amd-sev: snp"}, "used by VM 101.*iommu.passthrough=1"),
        ({"sys/kernel/iommu_groups/2/type": "identity", VM: "amd-sev: type=snp"}, "group 2 is identity.*0x177"),
        (grub("amd_iommu=off"), "amd_iommu=off turns off"),
        ({"boot/vmlinuz-6.17.2-1-pve": ""}, "not built for 6.17.2-1-pve, the kernel that will boot"),
        ({"etc/kernel/proxmox-boot-pin": "6.8.12-1-pve"}, "not built for 6.8.12-1-pve"),
        ({MODULE: OPEN_MODULE.replace("Dual MIT/GPL", "NVIDIA")}, "needs NVIDIA's open kernel modules"),
        ({f"sys/bus/pci/devices/{NODE_0[0]}/device": "0x1db4"}, "older than Turing"),
        ({"var/lib/gpufleet-node/binding.json": '{"format": 2}'}, "has format 2"),
    ],
)
def test_states_of_the_host(node, files, reason):
    for path, text in files.items():
        node.write(path, text)
    assert_refused(node, reason)


@pytest.mark.parametrize("nvidia", [{"numa_node": 0}, None])
def test_a_split_group(node, nvidia):
    node.card(NODE_0[3], 0, 4, 3)
    assert_refused(node, "split IOMMU group 4", nvidia=nvidia)


def test_an_nvidia_card_beside_a_device_on_vfio(node):
    node.device("0000:02:00.0", "020000", "15b3:101e", 0, 0, "vfio-pci")
    assert_refused(node, "split IOMMU group 0")


def test_an_nvidia_card_beside_a_device_that_a_vm_names(node):
    node.device("0000:02:00.0", "020000", "15b3:101e", 0, 0, "mlx5_core")
    node.write(VM, "hostpci0: 02:00.0")
    assert_refused(node, "in the IOMMU group of 0000:01:00.0")


@pytest.mark.parametrize(("pci_class", "child"), [("010802", None), ("020000", None), ("0c0330", "block/sda")])
def test_a_group_with_the_hosts_disk_or_network(node, pci_class, child):
    node.device("0000:82:00.0", pci_class, "144d:a80a", 1, 4, "host_driver")
    if child:
        node.link(f"sys/class/{child}", f"../../devices/pci0000:80/0000:80:01.1/0000:82:00.0/usb1/1-1/{child}")
    assert_refused(node, "shares IOMMU group 4 with 0000:82:00.0, a disk or network controller")


@pytest.mark.parametrize("address", [NODE_1[2], audio(NODE_1[2])])
def test_a_busy_card(node, address):
    node.hold(address, cgroup="/lxc/300/ns")
    assert_refused(node, r"in use by python3 \(pid 4242\) in container 300")


def test_guests_that_cannot_be_read(node):
    (node.root / "etc/pve/local").unlink()
    assert_refused(node, "/etc/pve is not mounted")


def test_a_file_beyond_the_limit(node):
    node.write("etc/modprobe.d/huge.conf", "")
    os.truncate(node.root / "etc/modprobe.d/huge.conf", 17 << 20)
    assert_refused(node, "huge.conf is larger than the 16 MiB")


def test_no_iommu(bare_node):
    bare_node.eight_cards(iommu=False)
    assert_refused(bare_node, "in the firmware")


def test_another_vendors_card_for_the_nvidia_driver(node):
    node.device("0000:03:00.0", "030000", "1a03:2000", 0, 30, "ast")
    assert_refused(node, "not a card for the NVIDIA driver", nvidia=["03:00.0"])


def test_no_driver(node):
    shutil.rmtree(node.root / "proc/driver")
    (node.root / MODULE).unlink()
    assert_refused(node, "driver is not installed")


def test_a_key_that_secure_boot_does_not_know(node):
    shutil.rmtree(node.root / "proc/driver")
    node.write("sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", "\6\0\0\0\1")
    node.write("var/lib/dkms/mok.pub", "")
    node.program("mokutil", 'echo "$2 is not enrolled"', logged=False)
    assert_refused(node, "mokutil --import")


def test_no_initramfs_tools(node):
    shutil.rmtree(node.root / "etc/initramfs-tools")
    assert_refused(node, "needs initramfs-tools")


def test_a_command_line_that_would_not_boot(node):
    node.boot_tool("uefi")
    assert_refused(node, "has no root=", kernel_parameters=["iommu=pt"])


def test_no_known_boot_loader(node):
    (node.root / "etc/default/grub").unlink()
    assert_refused(node, "neither GRUB nor systemd-boot", kernel_parameters=["iommu=pt"])


@pytest.mark.parametrize("name", ["nvidia-current", "nvidia-current-open"])
def test_debians_own_driver_is_called_too_old(node, name):
    (node.root / MODULE).rename((node.root / MODULE).with_name(name))
    assert_refused(node, "Debian's own NVIDIA driver, which is too old")


def test_a_board_with_nvswitches_needs_fabric_manager_and_is_not_meant_to_be_split(node):
    node.device("0000:05:00.0", "068000", "10de:22a3", 0, 40, "nvidia-nvswitch")
    assert_refused(node, "Fabric Manager")
    node.write("usr/lib/systemd/system/nvidia-fabricmanager.service", "")
    request = Request(nvidia={"numa_node": 0}, vfio={"numa_node": 1})
    assert "NVLink partitions" in converge(request, allow_live=True, check_mode=True, root=node.root)["warnings"][0]
