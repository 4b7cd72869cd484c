# SPDX-License-Identifier: GPL-3.0-or-later
"""What is measured. A case takes a contender through one round and returns seconds by name."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from lab import cgroups
from lab.clients import SteadyLoad
from lab.deployment import Service, changed
from lab.playbooks import host_variable
from lab.processes import LabError

from . import cold_model
from .contenders import Contender

DISK_BYTES_PER_SECOND = 240_000_000
# The conventional playbook learns of a typo only by running out of retries. This is about twice a good start.
_RETRIES_AFTER_TYPO = 30
_COMMON = {"host": "0.0.0.0", "allow_unauthenticated": True, "reasoning_parser": "none", "tool_call_parser": "none"}
STAND_IN = {
    "model": "/lab/models/tiny-plain",
    "version": "99.0.1",
    "runtime": {"wheelhouse": "/lab/stand-in/wheels", "packages": []},
    "args": {},
    "env": {},
    **_COMMON,
}


@dataclass(frozen=True)
class Case:
    services: Callable[[], list[Service]]
    measure: Callable[[Contender, list[Service], int], dict[str, float]]


def _real(model: str) -> list[Service]:
    cpu = {name: host_variable(f"lab_cpu_{name}", "all") for name in ("args", "env")}
    return [{"name": "bench", "model": f"/lab/models/{model}", "version": "1.0.1", **_COMMON, **cpu}]


def _small() -> list[Service]:
    return _real("tiny-plain")


def _cold() -> list[Service]:
    cold_model.ensure()
    return _real(cold_model.NAME)


def _eight_stand_ins() -> list[Service]:
    return [{"name": f"bench{number}", **STAND_IN} for number in range(8)]


def _change_a_flag(size: str, contender: Contender, services: list[Service], number: int) -> dict[str, float]:
    cold = size == "cold"
    if cold:
        cold_model.evict()
    with cgroups.capped_disk(DISK_BYTES_PER_SECOND) if cold else nullcontext(), SteadyLoad(contender.client) as load:
        run = contender.deploy([changed(services[0], args={"max-running-requests": 16 + number})])
    return {f"outage_{size}": load.outage, f"rollout_{size}": run.seconds}


def _change_nothing(contender: Contender, services: list[Service], _number: int) -> dict[str, float]:
    run = contender.deploy(services)
    if run.changed:
        raise LabError(f"{contender.name} changed something: {run}")
    return {f"noop_{len(services)}": run.seconds}


def _mistype_a_flag(contender: Contender, services: list[Service], number: int) -> dict[str, float]:
    """The outage lasts until the corrected inventory, run the moment the typo is reported, has been deployed."""
    with SteadyLoad(contender.client) as load:
        typo = changed(services[0], args={"max-runing-requests": 16 + number})
        run = contender.attempt([typo], conventional_retries=_RETRIES_AFTER_TYPO)
        contender.deploy(services)
    if run.ok:
        raise LabError(f"{contender.name} accepted a typo: {run}")
    return {"typo_reported": run.seconds, "typo_outage": load.outage}


CASES = {
    "outage_small": Case(_small, partial(_change_a_flag, "small")),
    "outage_cold": Case(_cold, partial(_change_a_flag, "cold")),
    "noop_1": Case(_small, _change_nothing),
    "noop_8": Case(_eight_stand_ins, _change_nothing),
    "typo": Case(_small, _mistype_a_flag),
}
