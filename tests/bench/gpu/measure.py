# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs in the sandbox: deploys one service, then changes it with the playbook and restarts it by hand, in turn."""

from __future__ import annotations

import json
import sys
import time
from collections import defaultdict
from typing import Any

from lab.clients import Client, SteadyLoad
from lab.processes import LabError, run, wait_for

from ..summary import summary
from . import predictions
from .layout import INSIDE
from .playbooks import play

_START_SECONDS = 1800


def _facts(client: Client) -> dict[str, Any]:
    info = client.request("/server_info").json()
    graphs = [line for line in _journal().splitlines() if "graph end" in line.lower()]
    if not graphs:
        raise LabError("the server captured no CUDA graph")
    return {
        "gpu": run("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").splitlines()[0],
        "sglang": info["version"],
        "attention": info["attention_backend"],
        "kv_tokens": info["max_total_num_tokens"],
        "last_graphs": graphs[-2:],
    }


def _journal() -> str:
    return run("journalctl", "--identifier=sglang-bench", "--output=cat")


def _measure(service: dict[str, Any], rounds: int, *, with_predictions: bool) -> None:
    client = Client(f"http://127.0.0.1:{service['port']}")

    def change(number: int) -> None:
        play("rollout", {**service, "args": {**service["args"], "decode-log-interval": 50 + number}})

    def restart(_number: int) -> None:
        run("systemctl", "restart", "sglang-bench")
        wait_for(client.generates, "the restarted server", _START_SECONDS)
        # It answers before its own warm-up, and a server that is stopped in between takes two minutes to end.
        wait_for(lambda: client.request("/ready").ok, "the restarted server's warm-up", _START_SECONDS)

    began = time.monotonic()
    play("rollout", service)
    results: dict[str, Any] = {"first_deployment": round(time.monotonic() - began, 1)}
    play("verify", service)
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        sides = [("ours", change), ("baseline", restart)]
        for side, act in reversed(sides) if number % 2 else sides:
            with SteadyLoad(client) as load:
                began = time.monotonic()
                act(number)
                samples["whole_run"][side].append(round(time.monotonic() - began, 2))
            samples["outage"][side].append(round(load.outage, 2))
            print(f"Round {number + 1}, {side}: an outage of {load.outage:.1f} s", flush=True)
            if "Paris" not in client.message()["content"]:
                raise LabError("the server's answer has changed")
        results |= {"figures": {name: summary(sides) for name, sides in samples.items()}, **_facts(client)}
        (INSIDE / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    cases = predictions.compare(service, client) if with_predictions else ()
    for name, found in cases:
        print(f"{name}: {found}", flush=True)
        results.setdefault("pools", {})[name] = found
        (INSIDE / "results.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    try:
        _measure(json.loads(sys.argv[1]), int(sys.argv[2]), with_predictions="--predictions" in sys.argv)
    except LabError as error:
        sys.exit(f"bench-gpu: {error}")
    finally:
        (INSIDE / "journal.log").write_text(_journal())
