# SPDX-License-Identifier: GPL-3.0-or-later
"""The raw `lxc.*` lines with which older guides give a container its GPUs. Pure.

Proxmox makes the node of each `devN` key last, and fails the start if that path exists by then.
"""

from __future__ import annotations

import posixpath
import re

from .._errors import Refused
from .._gpu.nvidia import MAJOR
from .._host.guest_config import Config, RawKey, is_true

# Every GPU counts, not only the chosen ones, because a card's number can change at a boot.
_OUR_NODES = r"dev/nvidia(\d+|ctl|-uvm|-uvm-tools)"


def superseded(config: Config) -> list[RawKey]:
    """The lines whose work the `devN` keys take over, and beside which the container would not start."""
    return [line for line in config.raw if _is_nvidia_hook(line) or re.search(f"/{_OUR_NODES}$", _mount_target(line))]


def refuse_inconvertible(config: Config) -> None:
    """These lines may do more than make our nodes, so removing them is the operator's decision."""
    for line in config.raw:
        key, value = line
        if _is_nvidia_hook(line) and not is_true(config.current.get("unprivileged")):
            raise Refused(
                "LXC's nvidia mount hook fails in a privileged container; remove that line, which is not needed"
            )
        is_early_hook = key in ("lxc.hook.autodev", "lxc.hook.mount")
        makes_nodes = is_early_hook and re.search(rf"\b(mknod|touch|mount)\b.*{_OUR_NODES}", value)
        if makes_nodes or _mount_target(line) == "/dev":
            raise Refused(
                f"`{key}: {value}` makes NVIDIA's device nodes, and Proxmox fails where they exist; remove it"
            )


def too_generous(config: Config) -> list[RawKey]:
    """The lines that open more devices than the chosen GPUs."""
    return [
        (key, value)
        for key, value in config.raw
        if key.endswith(".devices.allow") and re.match(rf"a\b|c ({MAJOR}|\*):", value)
    ]


def _is_nvidia_hook(line: RawKey) -> bool:
    return line[0] == "lxc.hook.mount" and line[1].endswith("/hooks/nvidia")


def _mount_target(line: RawKey) -> str:
    key, fields = line[0], line[1].split()
    return posixpath.normpath(f"/{fields[1].lstrip('/')}") if key == "lxc.mount.entry" and len(fields) > 1 else ""
