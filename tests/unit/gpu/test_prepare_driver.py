# SPDX-License-Identifier: GPL-3.0-or-later
"""The script that readies the driver for containers at boot, with its paths moved into the fake node."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "roles/gpu_host/files/gpufleet-prepare-driver"
VERSION = "580.95.05"
LIBRARIES = {
    "libcuda.so.1": f"libcuda.so.{VERSION}",
    "libnvidia-ml.so.1": f"libnvidia-ml.so.{VERSION}",
    "libnvcuvid.so.1": f"libnvcuvid.so.{VERSION}",
    "libnvidia-nvvm70.so.4": "libnvidia-nvvm70.so.4",
    "libnvidia-nvvm.so.4": "libnvidia-nvvm.so.550.1.01",
}


@pytest.fixture
def boot(node, proxmox):
    node.write("sys/module/nvidia/version", f"{VERSION}\n")
    for file in LIBRARIES.values():
        node.write(f"usr/lib/{file}", file)
    listing = "".join(f"\t{name} (libc6,x86-64) => {node.root}/usr/lib/{file}\n" for name, file in LIBRARIES.items())
    node.program("ldconfig", f"echo '{listing}'", logged=False)
    text = re.sub(r"(?<=[ =<])(/(?:etc|proc|sys|var)/)", rf"{node.root}\1", SCRIPT.read_text())
    text = text.replace('-c "/dev/', f'-c "{node.root}/dev/')
    return lambda: subprocess.run(["sh", "-c", text], check=True, capture_output=True, text=True)


def test_the_other_nodes_that_containers_name_are_made_at_boot(node, boot):
    mig = "proc/driver/nvidia/capabilities/mig"
    node.write(f"{mig}/config", "DeviceFileMinor: 1\nDeviceFileMode: 256\n")
    node.write(f"{mig}/monitor", "DeviceFileMinor: 2\nDeviceFileMode: 292\n")
    boot()
    assert not [command for command in node.commands() if re.search(" -[mf]", command)]
    node.write("etc/pve/lxc/200.conf", "dev3: /dev/nvidia-modeset,gid=44\ndev4: /dev/nvidia-caps/nvidia-cap2\n")
    boot()
    assert node.commands()[-2:] == [f"nvidia-modprobe -f {node.root}/{mig}/monitor", "nvidia-modprobe -m"]


def test_a_node_that_cannot_be_made_does_not_stop_the_other_containers(node, boot):
    node.program("nvidia-modprobe", '[ "$1" != -m ]')
    node.write("etc/pve/lxc/200.conf", "dev3: /dev/nvidia-modeset\n")
    assert "Cannot create /dev/nvidia-modeset" in boot().stderr
    assert (node.root / "var/lib/gpufleet-node/driver/lib/libcuda.so").exists()


def test_containers_get_the_libraries_of_the_loaded_driver_alone(node, boot):
    boot()
    folder = node.root / "var/lib/gpufleet-node/driver/lib"
    published = {path.name for path in folder.iterdir() if not path.is_symlink()}
    assert published == set(LIBRARIES.values()) - {"libnvidia-nvvm.so.550.1.01"}
