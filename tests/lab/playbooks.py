# SPDX-License-Identifier: GPL-3.0-or-later
"""Running the collection's playbooks against lab hosts, as a user would, and reading what they print."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .layout import CHECKOUT, STATE
from .processes import run

LAB_INVENTORY = CHECKOUT / "inventories/lab"
_TIME_LIMIT = 900


class Run:
    """One ansible-playbook process. `hosts` maps the names of sglang_servers to their variables."""

    def __init__(self, playbook: str, hosts: Mapping[str, Mapping[str, Any]], options: Sequence[str] = ()) -> None:
        (STATE / "runs").mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%H%M%S-"), dir=STATE / "runs"))
        shutil.copytree(LAB_INVENTORY / "group_vars", folder / "group_vars")
        inventory = {"sglang_servers": {"hosts": _literal(hosts)}}
        (folder / "hosts.json").write_text(json.dumps(inventory, ensure_ascii=False), encoding="utf-8")
        self.log = folder / "output.log"
        self.began = time.time()
        self.seconds = 0.0
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                ["ansible-playbook", "--inventory", str(folder / "hosts.json"), playbook, *options],
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self) -> Run:
        # Popen's own timeout polls, which would round the time up.
        limit = threading.Timer(_TIME_LIMIT, self.kill)
        limit.daemon = True
        limit.start()
        self._process.wait()
        limit.cancel()
        self.seconds = self.seconds or time.time() - self.began
        return self

    def kill(self) -> None:
        """End ansible-playbook and its workers, which have sessions of their own."""
        victims = [self._process.pid]
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
            victims.extend(map(int, _children(pid)))
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait()

    @property
    def finished(self) -> bool:
        return self._process.poll() is not None

    @property
    def ok(self) -> bool:
        return self._process.wait() == 0

    @property
    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    @property
    def changed(self) -> bool:
        return bool(re.search(r" changed=[1-9]", self.output.rpartition("PLAY RECAP")[2]))

    @property
    def error(self) -> str:
        """The messages of the failed tasks, without the arguments that a verbose run echoes."""
        output = self.output
        starts = [found.end() for found in re.finditer(r"^(?:fatal|failed): \[.* => (?=\{)", output, re.MULTILINE)]
        return "\n".join(str(json.JSONDecoder().raw_decode(output, start)[0].get("msg")) for start in starts)

    @property
    def diff(self) -> list[str]:
        return re.findall(r"^[+-](?![+-]{2} ).*", self.output, re.MULTILINE)

    def __repr__(self) -> str:
        return f"<{self.log}: {self.error or self.output[-1500:]}>"


def host_variable(name: str, host: str, inventory: Path = LAB_INVENTORY) -> Any:
    """A variable's templated value. Contacts no host."""
    output = run("ansible", host, "--inventory", inventory, "-m", "debug", "-a", f"var={name}", env=_environment())
    return json.loads(output.partition("=>")[2])[name]


def _environment() -> dict[str, str]:
    return {
        **os.environ,
        "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"),
        "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
        "ANSIBLE_FORCE_COLOR": "0",
    }


def _children(pid: int) -> list[str]:
    listing = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, text=True, check=False)
    return listing.stdout.split()


def _literal(value: Any) -> Any:
    """Marks text that looks like a template as plain text, as !unsafe does in YAML."""
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) and "{" in value else value
