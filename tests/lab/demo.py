# SPDX-License-Identifier: GPL-3.0-or-later
"""`make demo`: deploy inventories/lab, ask the model a question, then try to deploy a typo."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys

from .clients import QUESTION, Client, SteadyLoad
from .hosts import DEMO_HOST, Host
from .layout import CHECKOUT

_ROLLOUT = ["ansible-playbook", "-i", "inventories/lab", "gpufleet.inference.rollout"]
_TYPO = ["-e", json.dumps({"demo_args": {"max-runing-requests": 8}})]


def main() -> None:
    host = Host(DEMO_HOST)
    client = Client(f"http://{host.address}:30000")
    show_pid = "systemctl show --value --property MainPID sglang-demo"

    _heading("1. Deploy SmolLM2-135M-Instruct on SGLang")
    if not _play(_ROLLOUT):
        sys.exit("The rollout failed.")

    _heading(f"2. Ask it, at {client.url}")
    print(f"> {QUESTION}\n{client.message(max_tokens=40)['content']}")

    _heading("3. Mistype a flag, while a client keeps asking")
    pid = int(host.shell(show_pid))
    with SteadyLoad(client, pause=1) as load:
        accepted = _play(_ROLLOUT + _TYPO)
    if accepted or load.failures or int(host.shell(show_pid)) != pid:
        sys.exit("The typo was not refused without harm to the server.")
    print(f"Refused, as it should be. The same process ({pid}) answered all {len(load.answers)} requests meanwhile.")
    print(f"\nThe server is still up: tests/lab/run curl {client.url}/v1/models\nRemove everything: make clean")


def _heading(text: str) -> None:
    print(f"\n=== {text}\n", flush=True)


def _play(command: list[str]) -> bool:
    print(f"$ tests/lab/run {shlex.join(command)}", flush=True)
    return subprocess.run(command, stdin=subprocess.DEVNULL, cwd=CHECKOUT, check=False).returncode == 0


if __name__ == "__main__":
    main()
