# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding the SGLang servers on a host, ours or not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .. import _paths
from .._host import processes
from .._systemd import control
from . import launch_line

_MENTION = re.compile(r"sglang\.launch_server|sglang\s+serve")
_LARGEST_SCRIPT = 1 << 20


def servers_among(pids: Iterable[int]) -> list[int]:
    """Without their forks, which have the same command line."""
    lines = {pid: launch_line.parse(processes.command_line(pid)) for pid in pids}
    found = [pid for pid, line in lines.items() if line and not line.launcher]
    return [pid for pid in found if int(processes.status(pid, "PPid") or 0) not in found]


def find() -> tuple[list[str], list[int]]:
    """The units that run SGLang or would, and the servers that run outside any unit."""
    running = {pid: processes.service_of(pid) for pid in servers_among(processes.all_pids())}
    # Units that are neither running nor enabled are not loaded, so they have to be asked for by name.
    on_disk = [path.name for path in _paths.UNITS.glob("*.service") if not path.name.endswith("@.service")]
    shown = control.systemctl("show", "--all", "--property=Id,ExecStart", "--", "*.service", *on_disk)
    units = set(filter(None, running.values()))
    for block in shown.split("\n\n"):
        name = re.search(r"^Id=(.+)$", block, re.MULTILINE)
        start = re.search(r"argv\[\]=(.*?) ; ignore_errors", block, re.DOTALL)
        if name and start and _MENTION.search(with_scripts(start[1].split())):
            units.add(name[1])
    return sorted(units), [pid for pid, unit in running.items() if unit is None]


def with_scripts(words: list[str]) -> str:
    """A command, followed by the text of the shell scripts that it names."""
    paths = [path for word in words for path in word.split() if path.startswith("/") and os.path.isfile(path)]
    texts = []
    for path in paths:
        with open(path, "rb") as file:
            head = file.readline(200)
            if re.match(rb"#!.*sh\b", head) or path.endswith(".sh"):
                texts.append(os.fsdecode(head + file.read(_LARGEST_SCRIPT)))
    return "\n".join([" ".join(words), *texts])
