# SPDX-License-Identifier: GPL-3.0-or-later
"""The split on the running guest, with the kernel's own vfio-pci."""

from __future__ import annotations

from pathlib import Path

import pytest

from guest.machine import NODE_0_GPUS, NODE_1_GPUS, SECOND_FUNCTIONS
from guest.node import Node


@pytest.fixture(scope="module")
def node():
    return Node(Path(__file__).parents[1] / "hosts.yml")


def test_identical_cards_are_split_by_numa_node(node):
    assert node.drivers(NODE_1_GPUS) == {"nvidia"}
    assert node.drivers([*NODE_0_GPUS, SECOND_FUNCTIONS[0]]) == {"vfio-pci"}
    assert node.drivers([SECOND_FUNCTIONS[1]]) == {"virtio-pci"}
    assert node.drivers(["0000:80:00.0", "0000:84:00.0", "0000:84:00.1"]) == {"pcieport"}


def test_every_vfio_group_is_viable(node):
    assert node.viable(NODE_0_GPUS) == NODE_0_GPUS


def test_the_boot_unit_made_the_nodes_and_the_driver_folder(node):
    assert node.infra.service("gpufleet-gpus").is_enabled
    assert "pve-guests.service" in node.shell("systemctl show -p Before gpufleet-gpus")
    assert set(node.shell("cd /dev; ls nvidia*").split()) == {
        f"nvidia{suffix}" for suffix in (0, 1, 2, 3, "ctl", "-uvm", "-uvm-tools")
    }
    assert node.shell("readlink /var/lib/gpufleet-node/driver/lib/libcuda.so.1") == "libcuda.so.580.95.05"


def test_a_group_is_not_split(node):
    before = node.snapshot()
    result = node.module("gpu_binding", vfio=[NODE_1_GPUS[3]])
    assert "would split IOMMU group" in result["msg"]
    assert node.snapshot() == before


def test_holders_are_found_by_device_number_and_keep_their_cards(node):
    group = f"/dev/vfio/$(basename $(readlink /sys/bus/pci/devices/{NODE_0_GPUS[1]}/iommu_group))"
    node.shell("mknod /root/private-node c 195 1")
    hold = f"systemd-run --unit=holder -p Type=exec -p OpenFile=/root/private-node -p OpenFile={group} sleep infinity"
    node.shell(hold)
    before = node.snapshot()
    gpus = {gpu["address"]: gpu for gpu in node.module("gpu_info")["gpus"]}
    result = node.module("gpu_binding", vfio=[NODE_1_GPUS[1]])
    node.shell("systemctl stop holder")

    assert [address for address, gpu in gpus.items() if gpu["processes"]] == [NODE_0_GPUS[1], NODE_1_GPUS[1]]
    assert [gpu["numa_node"] for gpu in gpus.values()] == [0] * 4 + [1] * 4
    assert [gpu["minor"] for gpu in gpus.values()] == [None] * 4 + [0, 1, 2, 3]
    assert "in use by sleep" in result["msg"]
    assert node.snapshot() == before
