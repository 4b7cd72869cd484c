# SPDX-License-Identifier: GPL-3.0-or-later
"""Every playbook and module that runs on a server's host, on a small host and on a large one.

The engine and nvidia-smi are stand-ins, so the times are the collection's own.
"""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from lab.deployment import Machine, Service, changed
from lab.fleet import GATEWAY
from lab.hosts import Host
from lab.playbooks import Run
from lab.processes import LabError

from .cases import STAND_IN

_PLAYBOOKS = Path(__file__).parent / "playbooks"
_JOURNALD = "[Journal]\nRateLimitBurst=0\nSystemMaxUse=1G\nRuntimeMaxUse=1G\n"


@dataclass(frozen=True)
class Size:
    services: int
    gpus: int
    journal_megabytes: int
    revisions: int


SIZES = {"small": Size(1, 1, 0, 1), "large": Size(20, 16, 200, 100)}


def measure(rounds: int) -> dict[str, dict[str, list[float]]]:
    """Seconds by case and size."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for label, size in SIZES.items():
        host = Host("scale").create()
        try:
            subject = Subject(Machine(host), size)
            subject.grow()
            for number in range(rounds):
                for name, step in subject.steps(number):
                    seconds = step().seconds
                    print(f"  {name}, round {number + 1}, {label}: {seconds:.2f} s", flush=True)
                    samples[name][label].append(round(seconds, 3))
        finally:
            host.remove()
    return samples


def table(samples: dict[str, dict[str, list[float]]]) -> str:
    rows = [f"{'median, in seconds':40}" + "".join(f"{label:>8}" for label in SIZES)]
    rows += [f"{name:40}" + "".join(f"{median(by[label]):8.2f}" for label in SIZES) for name, by in samples.items()]
    return "\n".join(rows)


class Subject:
    def __init__(self, machine: Machine, size: Size) -> None:
        self._machine, self._size = machine, size
        # As the lab's group_vars have it, which a bare module does not see.
        service = changed(STAND_IN, runtime={**STAND_IN["runtime"], "no_deps": True})
        self._services = [
            changed(service, name=f"s{number}", port=30000 + number, gpus=[number % size.gpus], share_gpus=True)
            for number in range(size.services)
        ]

    def grow(self) -> None:
        rows = "".join(
            f"{gpu}, GPU-{gpu:08x}, 00000000:{gpu + 1:02X}:00.0, 97887, 90000\n" for gpu in range(self._size.gpus)
        )
        self._install("usr/local/bin/nvidia-smi", f"#!/bin/sh\ncat <<END\n{rows}END\n")
        self._play("rollout", self._services)
        labels = [f"earlier-{number}" for number in range(self._size.revisions - 2)]
        entries = [self._first(args={"label": label})[0] for label in labels]
        self._modules("sglang_service", *entries)
        self._play("rollout", self._services)
        self._fill_journal()

    def steps(self, number: int) -> Iterator[tuple[str, Callable[[], Run]]]:
        services, other = self._services, self._first(args={"label": f"round-{number}"})
        dying = self._first(env={"LAB_FAULT": "die_loading", "ROUND": number})
        everywhere = [changed(each, args={"label": f"all-{number}"}) for each in services]
        comparing = {
            "sglang_compare_service": "s0",
            "sglang_compare_variants": {"same": {}, "other": {"args": {"label": "variant"}}},
            "sglang_compare_concurrency": [1, 4],
        }
        with tempfile.TemporaryDirectory() as folder:
            yield "rollout, nothing to do", partial(self._play, "rollout", services)
            yield "rollout --check, one change", partial(self._play, "rollout", other, "--check")
            yield "rollout, one change", partial(self._play, "rollout", other)
            yield "rollback", partial(self._play, "rollback", other, sglang_only="s0")
            yield "rollout, one server dies", partial(self._play, "rollout", dying, ok=False)
            yield "verify", partial(self._play, "verify", services)
            yield "status", partial(self._play, "status", services)
            yield "adopt", partial(self._play, "adopt", services, sglang_adopt_dest=folder)
            yield "compare", partial(self._play, "compare", services, sglang_compare_output=folder, **comparing)
            yield "rollout, all change", partial(self._play, "rollout", everywhere)
        self._services = everywhere
        for module, arguments in {
            "sglang_service": everywhere[0],
            "sglang_service_info": {},
            "sglang_runtime": {"version": STAND_IN["version"], "prune": False, **everywhere[0]["runtime"]},
            "sglang_health": {},
            "sglang_parser_check": {},
            "sglang_benchmark": {"concurrency": [1, 4]},
            "model_info": {"path": STAND_IN["model"]},
            "gpu_info": {},
        }.items():
            yield module, partial(self._modules, module, arguments)
        self._with_gateway()
        yield "rollout with a gateway, nothing to do", self._with_gateway

    def _first(self, **changes: Any) -> list[Service]:
        return [changed(self._services[0], **changes), *self._services[1:]]

    def _play(self, playbook: str, services: list[Service], *options: str, ok: bool = True, **variables: Any) -> Run:
        return self._run(f"gpufleet.inference.{playbook}", {"sglang_services": services, **variables}, options, ok)

    def _modules(self, module: str, *calls: dict[str, Any]) -> Run:
        return self._run(str(_PLAYBOOKS / "module.yml"), {"bench_module": module, "bench_calls": list(calls)}, (), True)

    def _with_gateway(self) -> Run:
        gateway = {**GATEWAY, "sglang_gateway_host": "127.0.0.1", "sglang_address": self._machine.host.address}
        return self._play("rollout", self._services, "-e", "sglang_gateway_group=sglang_servers", **gateway)

    def _run(self, playbook: str, variables: dict[str, Any], options: tuple[str, ...], ok: bool) -> Run:
        run = Run(playbook, {self._machine.host.name: variables}, options).wait()
        if run.ok != ok:
            raise LabError(f"a run did not end as expected: {run}")
        return run

    def _install(self, name: str, text: str) -> None:
        path = self._machine.host.root / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def _fill_journal(self) -> None:
        """As the first service's own log."""
        self._install("etc/systemd/journald.conf.d/unlimited.conf", _JOURNALD)
        cgroup = self._machine.unit(self._services[0], "ControlGroup")
        text = f"base64 --wrap=400 /dev/urandom | head --bytes={self._size.journal_megabytes}MB"
        writer = f"echo $$ > /sys/fs/cgroup{cgroup}/cgroup.procs; {text} | systemd-cat; sleep 1"
        self._machine.host.shell(f"systemctl restart systemd-journald; sh -c '{writer}'; journalctl --sync")
