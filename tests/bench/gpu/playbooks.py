# SPDX-License-Identifier: GPL-3.0-or-later
"""The collection's playbooks are run on the sandbox itself."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any

from lab.layout import CHECKOUT
from lab.processes import LabError

from .layout import INSIDE


def play(playbook: str, service: dict[str, Any], *options: str) -> str:
    """Show the output as it comes, and return it."""
    host = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "sglang_services": [service]}
    inventory = INSIDE / "hosts.json"
    inventory.write_text(json.dumps({"sglang_servers": {"hosts": {"gpu": host}}}))
    argv = [
        sys.executable,
        "-m",
        "ansible",
        "playbook",
        "-i",
        str(inventory),
        f"gpufleet.inference.{playbook}",
        *options,
    ]
    lines = []
    with subprocess.Popen(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        raise LabError(f"the playbook {playbook} failed")
    return "".join(lines)
