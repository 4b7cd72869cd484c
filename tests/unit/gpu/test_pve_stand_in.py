# SPDX-License-Identifier: GPL-3.0-or-later
"""The stand-in pct against a transcript of Proxmox's own handler."""

from __future__ import annotations

import re
import subprocess

START = """\
# my note
arch: amd64
hostname: gpu
memory: 512
ostype: debian
rootfs: local:101/vm-101-disk-0.raw,size=8G
unprivileged: 1
lxc.prlimit.memlock: unlimited
"""


def test_pct_set_answers_as_proxmox_does(bare_node, samples):
    commands, final = (samples / "proxmox/pct-set-transcript.txt").read_text().split("--- ")[:2]
    bare_node.proxmox()
    (bare_node.root / "dev/nvidia7").unlink()
    for name in ("null", "zero", "full"):
        bare_node.link(f"dev/{name}", f"/dev/{name}")
    bare_node.write("etc/pve/lxc/101.conf", START)
    steps = re.findall(r"^\$ (.*)\n((?:.*\n)*?)  rc=(\d+)", commands, re.MULTILINE)
    assert len(steps) == 11
    for command, output, status in steps:
        result = subprocess.run(command.split(), capture_output=True, text=True, check=False)
        assert (result.stderr, result.returncode) == (output, int(status))
    assert bare_node.read("etc/pve/lxc/101.conf") == final.partition("\n")[2]
