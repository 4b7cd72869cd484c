# SPDX-License-Identifier: GPL-3.0-or-later
"""Every SGLang service on a host: ours, and the others."""

from __future__ import annotations

from dataclasses import dataclass

from .._errors import Failure
from .._rollout import deployment
from .._rollout.deployment import Deployment
from .._rollout.slots import is_ours
from .._rollout.store import Store
from . import discovery
from .observation import Observation, observe


@dataclass(frozen=True)
class Census:
    ours: list[Deployment]
    adoptable: list[Observation]
    # Why not, by unit.
    declined: dict[str, str]
    # Servers that run outside any unit.
    loose: list[int]


def take() -> Census:
    stores = Store.load_all()
    ours = list(deployment.survey(stores).values())
    units, loose = discovery.find()
    adoptable, declined = [], {}
    for unit in (unit for unit in units if not is_ours(unit)):
        try:
            adoptable.append(observe(unit))
        except (Failure, OSError) as reason:
            declined[unit] = str(reason)
    return Census(ours, adoptable, declined, loose)
