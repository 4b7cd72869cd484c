# SPDX-License-Identifier: GPL-3.0-or-later
"""Fleets of 30 and of 3 hosts on the stand-in engine, without a gateway. Both sides change five hosts at a time."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from lab.deployment import Service, changed
from lab.fleet import Fleet, fresh_fleet
from lab.playbooks import Run
from lab.processes import LabError

from .cases import STAND_IN

_CONVENTIONAL = str(Path(__file__).parent / "conventional/playbook.yml")
_BATCH_SIZE = 5  # Ansible's default number of forks
_SIZES = (30, 3)
_SERVICE = {"name": "bench", **STAND_IN}


def measure(rounds: int) -> dict[str, dict[str, list[float]]]:
    """Seconds by case and side."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with fresh_fleet(max(_SIZES)) as whole:
        sides = {"ours": _ours, "baseline": _baseline}
        for deploy in sides.values():
            _require(deploy(whole, _SERVICE), changes=True)
        for number in range(rounds):
            for size in _SIZES:
                fleet = Fleet(whole.machines[:size])
                service = changed(_SERVICE, args={"label": f"round-{number}-of-{size}"})
                for side in reversed(sides) if number % 2 else sides:
                    for case in ("change", "noop"):
                        seconds = _require(sides[side](fleet, service), changes=case == "change").seconds
                        print(f"  fleet_{case}_{size}, round {number + 1}, {side}: {seconds:.2f} s", flush=True)
                        samples[f"fleet_{case}_{size}"][side].append(round(seconds, 3))
    for case in ("change", "noop"):
        for side in sides:
            for size in _SIZES:
                per_host = [round(seconds / size, 3) for seconds in samples[f"fleet_{case}_{size}"][side]]
                samples[f"per_host_{case}_{size}"][side] = per_host
    return samples


def _ours(fleet: Fleet, service: Service) -> Run:
    fleet.want(service)
    return Run("gpufleet.inference.rollout", fleet.hosts(), ["--extra-vars", f"sglang_batch_size={_BATCH_SIZE}"])


def _baseline(fleet: Fleet, service: Service) -> Run:
    variables = {
        "conventional_python": fleet.machines[0].argv(service)[0],
        "conventional_services": [changed(service, port=31000)],
    }
    hosts = dict.fromkeys(fleet.names, variables)
    return Run(_CONVENTIONAL, hosts, ["--extra-vars", f"conventional_serial={_BATCH_SIZE}"])


def _require(run: Run, *, changes: bool) -> Run:
    if not run.wait().ok or run.changed != changes:
        raise LabError(f"a run failed, or did not do what was to be measured: {run}")
    return run
