# SPDX-License-Identifier: GPL-3.0-or-later
"""What the scenarios' tests see of the guest, read without any of the collection's code."""

from __future__ import annotations

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import testinfra

from .machine import SOURCE, SSH_CONFIG

# VFIO_GROUP_GET_STATUS; bit 0 of the flags says that the group is viable.
_GROUP_STATUS = """
import fcntl, os, struct, sys
for address in sys.argv[1:]:
    group = os.path.basename(os.readlink(f"/sys/bus/pci/devices/{address}/iommu_group"))
    with open(f"/dev/vfio/{group}", "rb") as file:
        if struct.unpack("II", fcntl.ioctl(file, 0x3B67, struct.pack("II", 8, 0)))[1] & 1:
            print(address)
"""


class Node:
    def __init__(self, inventory: Path) -> None:
        self._inventory = [f"--inventory={SOURCE}/molecule/connection.yml", f"--inventory={inventory}"]
        self.infra = testinfra.get_host("ssh://pve1", ssh_config=str(SSH_CONFIG), controlpersist=0, timeout=120)

    def shell(self, script: str, *arguments: str) -> str:
        return self.infra.check_output(script, *arguments)

    def drivers(self, addresses: list[str]) -> set[str]:
        listing = self.shell("ls -l /sys/bus/pci/devices/*/driver")
        bound = dict(re.findall(r"devices/(\S+)/driver -> \S+/(\S+)", listing))
        return {bound.get(address, "none") for address in addresses}

    def viable(self, addresses: list[str]) -> list[str]:
        return self.shell(f"python3 -c %s {' '.join(addresses)}", _GROUP_STATUS).split()

    def claimed_by_nvidia(self) -> list[str]:
        """Every card that the driver has taken since the boot."""
        return sorted(re.findall(r"stand-in nvidia claimed (\S+)", self.shell("dmesg")))

    def snapshot(self) -> str:
        """Differs once a file or a binding has changed."""
        files = "find /etc /boot /usr/local /var/lib/gpufleet-node -type f -printf '%p %s %T@\\n' | sort"
        return self.shell(f"{files}; cd /sys/bus/pci/devices; grep . */driver_override; readlink */driver")

    def boot_id(self) -> str:
        return self.shell("cat /proc/sys/kernel/random/boot_id")

    def reboot(self) -> None:
        self._ansible("ansible", "pve1", "-m", "reboot", "-a", "reboot_timeout=900").check_returncode()

    def module(self, name: str, **options: Any) -> dict[str, Any]:
        arguments = ["-a", json.dumps(options)] if options else []
        output = self._ansible("ansible", "pve1", "-m", f"gpufleet.inference.{name}", *arguments).stdout
        return json.JSONDecoder().raw_decode(output, re.search(r"pve1 \| \S+ => ", output).end())[0]

    def play(self, playbook: str, *options: str, **variables: Any) -> subprocess.CompletedProcess[str]:
        return self._ansible(
            "ansible-playbook", f"gpufleet.inference.{playbook}", "-e", json.dumps(variables), *options
        )

    def _ansible(self, *command: str) -> subprocess.CompletedProcess[str]:
        plain = {"ANSIBLE_CALLBACK_RESULT_FORMAT": "json", "ANSIBLE_FORCE_COLOR": "0", "ANSIBLE_NOCOLOR": "1"}
        result = subprocess.run(
            [*command, *self._inventory],
            env={**os.environ, **plain},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(result.stdout)
        return result
