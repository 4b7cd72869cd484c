# SPDX-License-Identifier: GPL-3.0-or-later
"""The script that guards a container's start and follows its GPUs, with its paths moved into the fake node."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

import pytest
from fake_node import NODE_1

SCRIPT = Path(__file__).parents[3] / "roles/gpu_host/files/gpufleet-container-gpus"
CONFIG = f"""\
dev0: /dev/dri/card0
dev1: mode=0666,path=/dev/nvidia4
dev2: /dev/nvidia5,gid=44
dev3: /dev/nvidiactl
lxc.hook.pre-start: /usr/local/sbin/gpufleet-container-gpus check {NODE_1[0]} {NODE_1[1]}

[old]
dev4: /dev/nvidia7
"""


@pytest.fixture
def script(node):
    node.proxmox()
    node.write("etc/pve/lxc/200.conf", CONFIG)
    node.write("etc/pve/lxc/201.conf", "dev0: /dev/nvidia4\n")
    text = SCRIPT.read_text().replace("/etc/pve", f"{node.root}/etc/pve").replace("/proc/", f"{node.root}/proc/")

    def run(*arguments):
        command = ["sh", "-c", text, "script", *arguments]
        return subprocess.run(command, env={**os.environ, "LXC_NAME": "200"}, capture_output=True, check=False)

    return run


def starts(script):
    return script("check", *NODE_1[:2], "200", "lxc", "pre-start").returncode == 0


def test_nothing_happens_while_the_minors_stay(node, script):
    assert starts(script)
    assert script("follow").returncode == 0
    assert node.commands() == []


def test_shifted_minors_stop_the_start_until_they_are_followed(node, script):
    node.minor(NODE_1[0], 3)
    node.minor(NODE_1[1], 4)
    assert not starts(script)
    script("follow")
    assert node.commands() == ["pct set 200 --dev1 /dev/nvidia3,mode=0666 --dev2 /dev/nvidia4,gid=44"]
    assert starts(script)


def test_a_lost_card_is_not_replaced_by_another(node, script):
    (node.root / f"proc/driver/nvidia/gpus/{NODE_1[0]}/information").unlink()
    node.minor(NODE_1[1], 4)
    node.minor(NODE_1[2], 5)
    assert b"is not on the NVIDIA driver" in script("follow").stderr
    assert node.commands() == []
    assert not starts(script)
